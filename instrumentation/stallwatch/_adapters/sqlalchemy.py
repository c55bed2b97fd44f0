"""SQLAlchemy: an engine's queue pool or null pool, sync or async."""

from types import ModuleType
from typing import Any

from stallwatch._adapters._connections import (
    blocked_getters,
    connecting,
    is_a,
    queried,
    query_failed,
    querying,
    store_origin,
)
from stallwatch._adapters._loops import still_waiting
from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import Lease, last_lease
from stallwatch._ledger.pools import Pool, PoolState, pools
from stallwatch._origins import Origin
from stallwatch._watch import rename

_DEFAULT_PORTS = {"postgresql": 5432, "mysql": 3306, "mariadb": 3306, "mssql": 1433, "oracle": 1521}


def install(hooks: Hooks, sqlalchemy: ModuleType) -> None:
    # The other kinds hand one connection to everybody, so nobody can wait for it.
    kinds = (sqlalchemy.pool.QueuePool, sqlalchemy.pool.NullPool)

    def track(pool: Any, origin: Origin, target: str = "") -> Pool | None:
        if not isinstance(pool, kinds):
            return None
        tracked = hooks.pool(pool, "db", _read, origin=origin)
        tracked.target = tracked.target or target
        if hasattr(pool, "_timeout"):
            tracked.timeouts = {"pool": pool._timeout}
        return tracked

    def made(engine: Any) -> None:
        target = _target(engine.url)
        track(engine.pool, store_origin(engine, "sqlalchemy", f"sqlalchemy:{target}"), target)

    def used(engine: Any) -> None:
        if id(engine.pool) not in pools.by_id and isinstance(engine.pool, kinds):
            target = _target(engine.url)
            track(engine.pool, Origin(f"sqlalchemy:{target}"), target)

    def recreated(old: Pool, pool: Any) -> None:
        """`dispose()` swaps in a new pool, which carries on the old one's name and counts."""
        old.close()
        track(pool, Origin(old.family, old.site, kept=not old.short_lived), old.target)

    def ask(pool: Any) -> Lease | None:
        tracked = pools.by_id.get(id(pool)) or track(pool, Origin("sqlalchemy"))
        return tracked.ask(tracked.target, queue=_is_full(pool)) if tracked else None

    def watch_engine(engine: Any, name: str) -> None:
        track(engine.pool, Origin(name), _target(engine.url))
        rename(engine.pool, name)

    engine, connection = sqlalchemy.engine.Engine, sqlalchemy.engine.Connection
    hooks.after(engine, "__init__", made)
    hooks.before(engine, "raw_connection", used)
    hooks.around(sqlalchemy.pool.Pool, "connect", ask, _granted, Lease.fail)
    hooks.before(sqlalchemy.pool.Pool, "_create_connection", connecting)
    hooks.before(sqlalchemy.pool.base._ConnectionRecord, "get_connection", _checking)
    for kind in kinds:
        # Unlike the checkin event, this also sees a connection that is detached.
        hooks.before(kind, "_do_return_conn", _release)
        hooks.around(kind, "recreate", lambda pool: pools.by_id.get(id(pool)), recreated)
    for step in ("_execute_context", "_commit_impl"):
        hooks.around(connection, step, _executing, _executed, query_failed)
    hooks.watchable(engine, watch_engine)
    hooks.watchable(sqlalchemy.pool.Pool, lambda pool, name: track(pool, Origin(name)))


def _target(url: Any) -> str:
    backend = url.get_backend_name()
    # An unescaped @ in a password puts the rest of the password in front of the host.
    host = (url.host or "").rpartition("@")[2]
    port = url.port or _DEFAULT_PORTS.get(backend)
    return f"{host}:{port}" if host and port else host or backend


def _idle(pool: Any) -> int:
    """The pool's own methods take a lock, or make its asyncio queue on whichever thread we are."""
    if not pool._is_asyncio:
        return len(pool._pool.queue)
    inner = vars(pool._pool).get("_queue")
    return 0 if inner is None else int(inner.qsize())


def _is_full(pool: Any) -> bool:
    return 0 <= getattr(pool, "_max_overflow", -1) <= pool._overflow and not _idle(pool)


def _read(pool: Any) -> PoolState:
    if not is_a(pool, "QueuePool"):
        return PoolState(None)
    size, idle, pending = pool._pool.maxsize, _idle(pool), blocked_getters(pool._pool)
    # A disposed pool forgets the connections that are still out.
    tracked = pools.by_id.get(id(pool))
    leased = max(size + pool._overflow - idle, len(tracked.held) if tracked else 0)
    limit = None if pool._max_overflow < 0 else size + pool._max_overflow
    if pool._is_asyncio and (inner := vars(pool._pool).get("_queue")) is not None:
        pending = still_waiting(inner._getters)
    return PoolState(limit, leased, idle, pending)


def _checking(_record: Any) -> None:
    """The caller has left the queue. It may still have to ping or reconnect."""
    lease = last_lease.get()
    if lease is not None and lease.pool.read is _read:
        lease.connect()


def _granted(lease: Lease, fairy: Any) -> None:
    lease.grant(fairy._connection_record)
    lease.query_seconds = 0.0


def _release(pool: Any, record: Any) -> None:
    if tracked := pools.by_id.get(id(pool)):
        tracked.release(record)


def _executing(connection: Any) -> Lease | None:
    fairy = connection._dbapi_connection
    # The dialect's own first queries run on a connection that belongs to no pool.
    tracked = pools.by_id.get(id(getattr(fairy, "_pool", None)))
    return querying(tracked.slots.get(id(fairy._connection_record))) if tracked else None


def _executed(lease: Lease, result: Any) -> None:
    queried(lease)
    if getattr(getattr(result, "context", None), "_is_server_side", False):
        lease.calling = None  # Each fetch goes to the server, unseen.
