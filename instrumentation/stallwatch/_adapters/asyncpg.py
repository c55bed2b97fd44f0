"""asyncpg: its pool has one holder for each slot, and a queue of the free ones."""

from types import ModuleType
from typing import Any

from stallwatch._adapters._connections import (
    closed,
    queried,
    query_failed,
    querying,
    store_origin,
    timeouts,
)
from stallwatch._adapters._loops import still_waiting
from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import Lease
from stallwatch._ledger.pools import Pool, PoolState, pools
from stallwatch._origins import Origin
from stallwatch._records import Timeouts


def install(hooks: Hooks, asyncpg: ModuleType) -> None:
    # By id, for pools that are named before they are awaited, and have no holders yet.
    names: dict[int, str] = {}

    def track(pool: Any, origin: Origin) -> Pool:
        # The pool takes no weak reference, but its queue does. Its holders already refer back to
        # it, so one more such reference changes nothing about when it is collected.
        pool._queue._stallwatch_pool = pool
        name = names.pop(id(pool), None)
        return hooks.pool(pool, "db", _read, name=name, anchor=pool._queue, origin=origin)

    def made(holder: Any) -> None:
        if id(pool := holder._pool) not in pools.by_id:
            track(pool, store_origin(pool, "asyncpg", _by_address(pool)))

    def watch(pool: Any, name: str) -> None:
        if pool._holders:
            track(pool, Origin(name))
        else:
            names[id(pool)] = name

    def ask(pool: Any, timeout: float | None) -> Lease | None:
        if not pool._initialized or pool._closing or pool._closed:
            return None
        tracked = pools.by_id.get(id(pool))
        tracked = tracked or track(pool, Origin(_by_address(pool)))
        tracked.target = tracked.target or _target(pool)
        lease = tracked.ask(tracked.target)
        lease.timeouts = _timeouts(pool, timeout)
        # With a timeout it takes its slot in another task, so a burst of callers all see one free.
        if len(tracked.starting) + len(tracked.waiting) >= pool._queue.qsize():
            lease.queue()
        else:
            tracked.starting[lease] = None
        return lease

    pool_class, holder_class = asyncpg.Pool, asyncpg.pool.PoolConnectionHolder
    hooks.before(pool_class, "__init__", lambda pool: names.pop(id(pool), None))
    hooks.after(holder_class, "__init__", made)
    hooks.around(pool_class, "_acquire", ask, _granted, _failed)
    hooks.before(holder_class, "acquire", _connect)
    hooks.before(holder_class, "_release", _release)
    for step in ("close", "terminate"):
        hooks.around(pool_class, step, closed)
    for step in ("execute", "_do_execute"):
        hooks.around(asyncpg.Connection, step, _calling, _heard, _query_failed)
    hooks.around(asyncpg.Connection, "add_listener", _lease_of, _listening)
    hooks.watchable(pool_class, watch)


def _target(pool: Any) -> str:
    """From a connection if there is one. A DSN is never parsed, since it holds the password."""
    address = next((each._con._addr for each in pool._holders if each._con is not None), None)
    settings = pool._connect_kwargs
    if address is None and isinstance(settings.get("host"), str):
        address = (settings["host"], settings.get("port") or 5432)
    return f"{address[0]}:{address[1]}" if isinstance(address, tuple) else str(address or "")


def _by_address(pool: Any) -> str:
    return f"asyncpg:{_target(pool)}".rstrip(":")


def _timeouts(pool: Any, to_acquire: float | None) -> Timeouts:
    settings = pool._connect_kwargs
    return timeouts(settings.get("timeout", 60), settings.get("command_timeout"), to_acquire)


def _read(queue: Any) -> PoolState:
    pool = queue._stallwatch_pool
    holders = list(pool._holders)
    idle = sum(each._con is not None and not each._in_use for each in holders)
    pending = still_waiting(queue._getters)
    leased = len(holders) - queue.qsize() if pool._initialized else 0
    return PoolState(pool._maxsize, leased, idle, pending)


def _connect(holder: Any) -> None:
    if (pool := pools.by_id.get(id(holder._pool))) and (lease := pool.asked()):
        pool.starting.pop(lease, None)
        lease.connect()


def _granted(lease: Lease, proxy: Any) -> None:
    lease.grant(proxy._holder)
    lease.query_seconds = 0.0


def _failed(lease: Lease, error: BaseException) -> None:
    lease.pool.starting.pop(lease, None)
    lease.fail(error)


def _release(holder: Any) -> None:
    if pool := pools.by_id.get(id(holder._pool)):
        pool.release(holder)


def _lease_of(connection: Any) -> Lease | None:
    proxy = connection._proxy
    pool = None if proxy is None else pools.by_id.get(id(proxy._holder._pool))
    return pool.slots.get(id(proxy._holder)) if pool else None


def _calling(connection: Any) -> Lease | None:
    return querying(_lease_of(connection))


def _heard(lease: Lease, _result: object) -> None:
    # Cursors, COPY and prepared statements are not hooked, so between queries the stack tells.
    queried(lease)
    lease.calling = None


def _query_failed(lease: Lease, error: BaseException) -> None:
    query_failed(lease, error)
    lease.calling = None


def _listening(lease: Lease, _result: object) -> None:
    lease.standing = True
