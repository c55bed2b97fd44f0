"""httpcore, the connection pool under httpx. httpcore2 has the same layout."""

import sys
import weakref
from time import monotonic
from types import ModuleType
from typing import Any

from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import HELD, Lease, last_lease
from stallwatch._ledger.meters import outcome_of
from stallwatch._ledger.pools import Pool, PoolState, pools

_NO_TIMEOUTS = {"connect": None, "read": None, "pool": None}
_DEFAULT_PORTS = {b"http": 80, b"https": 443, b"ws": 80, b"wss": 443}
_LEASE = "_stallwatch_lease"


def install(hooks: Hooks, httpcore: ModuleType) -> None:
    _install(hooks, httpcore._sync, "", "handle_request", "close")
    _install(hooks, httpcore._async, "Async", "handle_async_request", "aclose")


def _install(hooks: Hooks, side: ModuleType, prefix: str, handle: str, close: str) -> None:
    def made(pool: Any, *_args: Any, **_kwargs: Any) -> None:
        track(hooks, pool)

    def ask(pool: Any, request: Any = None, *_args: Any) -> Lease | None:
        if request is None:
            return None
        target = _target(request.url)
        tracked = pools.by_id.get(id(pool)) or track(hooks, pool, name=f"{hooks.name}:{target}")
        lease = tracked.ask(target)
        lease.timeouts = request.extensions.get("timeout") or _NO_TIMEOUTS
        return lease

    pool_class = getattr(side.connection_pool, f"{prefix}ConnectionPool")
    http11 = getattr(side.http11, f"{prefix}HTTP11Connection")
    hooks.after(pool_class, "__init__", made)
    hooks.around(pool_class, handle, ask, _answered, _failed)
    hooks.before(pool_class, close, _closed)
    hooks.before(
        getattr(side.connection_pool, f"{prefix}PoolRequest"), "wait_for_connection", _wait
    )
    hooks.before(getattr(side.connection, f"{prefix}HTTPConnection"), "_connect", _connect)
    # Being assigned a connection is no grant: httpcore 1.0 offers an idle one to every waiter.
    hooks.before(http11, "_send_request_headers", _send)
    hooks.around(http11, "_receive_event", _reading, _heard, _read_failed)
    hooks.before(side.connection_pool.PoolByteStream, close, _release)


def track(hooks: Hooks, pool: Any, name: str | None = None) -> Pool:
    is_proxy = "Proxy" in type(pool).__name__
    return hooks.pool(pool, "http", _read, name=name, detail="proxy" if is_proxy else "")


def _target(url: Any) -> str:
    return f"{url.host.decode('ascii', 'replace')}:{url.port or _DEFAULT_PORTS.get(url.scheme)}"


def _read(pool: Any) -> PoolState:
    connections = [each for each in list(pool._connections) if not each.is_closed()]
    busy = [each for each in connections if not each.is_idle()]
    assigned = {request.connection for request in list(pool._requests)}
    # A second look, since a request that was being given a connection just now is no orphan.
    orphans = [each for each in busy if each not in assigned and not each.is_idle()]
    assigned = {request.connection for request in list(pool._requests)} if orphans else assigned
    return PoolState(
        limit=None if pool._max_connections == sys.maxsize else pool._max_connections,
        leased=len(busy),
        idle=len(connections) - len(busy),
        orphaned=sum(each not in assigned and not each.is_closed() for each in orphans),
    )


def _lease_in_progress() -> Lease | None:
    lease = last_lease.get()
    return lease if lease is not None and lease.pool.read is _read else None


def _wait(pool_request: Any, *_args: Any, **_kwargs: Any) -> None:
    if pool_request.connection is None and (lease := _lease_in_progress()):
        lease.queue()


def _connect(*_args: Any, **_kwargs: Any) -> None:
    if lease := _lease_in_progress():
        lease.connect()


def _send(connection: Any, *_args: Any, **_kwargs: Any) -> None:
    if lease := _lease_in_progress():
        lease.grant()
        setattr(connection, _LEASE, weakref.ref(lease))


def _reading(connection: Any, *_args: Any, **_kwargs: Any) -> Lease | None:
    reference = getattr(connection, _LEASE, None)
    lease: Lease | None = reference and reference()
    if lease is not None:
        lease.calling = True
    return lease


def _heard(lease: Lease, _event: object) -> None:
    lease.heard, lease.calling = monotonic(), False


def _read_failed(lease: Lease, error: BaseException) -> None:
    lease.outcome = outcome_of(error)


def _answered(lease: Lease, response: Any) -> None:
    lease.grant()
    lease.kept_by(response.stream)
    if response.status >= 500:
        lease.outcome = "error"
    setattr(response.stream, _LEASE, lease)


def _failed(lease: Lease, error: BaseException) -> None:
    if lease.state < HELD and type(error).__name__ == "UnsupportedProtocol":
        lease.abandon()
    else:
        lease.fail(error)


def _release(stream: Any) -> None:
    if lease := getattr(stream, _LEASE, None):
        lease.release()


def _closed(pool: Any) -> None:
    if tracked := pools.by_id.get(id(pool)):
        tracked.close()
