"""urllib3, also under requests: a pool for each host. Only a blocking one has a hard limit."""

import socket
import weakref
from functools import partial
from types import ModuleType
from typing import Any

from stallwatch._adapters import _urllib3_retries
from stallwatch._adapters._connections import (
    LEASE,
    call_failed,
    calling,
    client_origin,
    closed,
    heard,
    is_a,
    is_exporting,
    read_tokens,
    timeouts,
)
from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import Lease
from stallwatch._ledger.pools import Pool, PoolState, pools
from stallwatch._origins import Origin

# A manager makes its pools as calls arrive, long after the application made the manager.
_ORIGIN = "_stallwatch_origin"


def install(hooks: Hooks, urllib3: ModuleType) -> None:
    def track(pool: Any) -> Pool:
        origin, target = get_origin(pool), f"{pool.host}:{pool.port or _default_port(pool)}"
        detail = target if origin else ""
        origin = origin or Origin(f"urllib3:{target}")
        tracked = hooks.pool(pool, "http", _read, origin=origin, detail=detail)
        tracked.target = target
        return tracked

    def ask(pool: Any, timeout: float | None) -> tuple[Lease, Any] | None:
        # Not before its first call, since an exporter's pool looks like any other until then.
        tracked = pools.by_id.get(id(pool)) or (None if is_exporting() else track(pool))
        queue = pool.pool
        if tracked is None or queue is None:
            return None
        lease = tracked.ask(tracked.target)
        lease.timeouts = {"pool": timeout if pool.block else 0}
        if pool.block and not queue.queue:
            lease.queue()
        return lease, pool.block

    def granted(asked: tuple[Lease, Any], connection: Any) -> None:
        lease, blocks = asked
        if connection.sock is None:
            lease.connect()
        else:
            lease.grant()
        setattr(connection, LEASE, lease)
        if blocks:
            lease.kept_by(connection)
        else:
            # A dropped connection costs such a pool nothing, so that ends the lease.
            lease.handle = weakref.ref(connection, partial(dropped, weakref.ref(lease)))

    dropped = hooks.guard(_dropped)

    pool_class, response = urllib3.HTTPConnectionPool, urllib3.HTTPResponse
    hooks.after(urllib3.PoolManager, "__init__", _made)
    hooks.after(pool_class, "__init__", _made)
    hooks.around(urllib3.PoolManager, "_new_pool", _manager, _inherit)
    hooks.around(pool_class, "_get_conn", ask, granted, _refused)
    hooks.around(pool_class, "_make_request", _requesting, _answered, _request_failed)
    hooks.before(pool_class, "_put_conn", _release)
    hooks.before(pool_class, "close", closed)
    for connection in (urllib3.connection.HTTPConnection, urllib3.connection.HTTPSConnection):
        if hasattr(connection, "connect"):  # Without the ssl module, the second is a dummy.
            hooks.after(connection, "connect", _connected)
    for read in ("_fp_read", "_update_chunk_length", "_handle_chunk"):
        hooks.around(response, read, _reading, heard, call_failed)
    for cls in (urllib3.PoolManager, pool_class):
        hooks.watchable(cls, lambda obj, name: set_origin(obj, Origin(name)))
    _urllib3_retries.install(hooks, urllib3)


def get_origin(obj: object) -> Origin | None:
    origin = getattr(obj, _ORIGIN, None)
    return origin if isinstance(origin, Origin) else None


def set_origin(obj: Any, origin: Origin) -> None:
    """Name a session, a pool, or a manager with all the pools that it has and will have."""
    setattr(obj, _ORIGIN, origin)
    if tracked := pools.by_id.get(id(obj)):
        tracked.rename(origin.name, tracked.target)
    elif is_a(obj, "PoolManager"):
        for pool in list(obj.pools._container.values()):
            set_origin(pool, origin)


def _default_port(pool: Any) -> int:
    return 443 if pool.scheme == "https" else 80


def _made(obj: Any) -> None:
    setattr(obj, _ORIGIN, client_origin(obj, "urllib3"))


def _manager(manager: Any) -> Any:
    return manager


def _inherit(manager: Any, pool: Any) -> None:
    setattr(pool, _ORIGIN, get_origin(manager))


def _read(pool: Any) -> PoolState:
    queue = pool.pool
    if queue is None:
        return PoolState(None)
    state = read_tokens(queue, lambda connection: connection.sock is not None)
    return state if pool.block else PoolState(None, idle=state.idle)


def _dropped(reference: "weakref.ref[Lease]", _connection: object) -> None:
    if lease := reference():
        lease.release()


def _refused(asked: tuple[Lease, Any], error: BaseException) -> None:
    asked[0].fail(error, "timeout" if is_a(error, "EmptyPoolError") else None)


def _connected(connection: Any) -> None:
    if lease := getattr(connection, LEASE, None):
        lease.grant()


def _requesting(pool: Any, conn: Any, *, timeout: Any) -> Lease | None:
    lease = calling(conn)
    if lease is not None:
        timeout = timeout if hasattr(timeout, "_read") else pool.timeout
        connect = _seconds(timeout._connect, timeout.total)
        read = _seconds(timeout._read, timeout.total)
        lease.has_timeouts(timeouts(connect, read, (lease.timeouts or {}).get("pool")))
    return lease


def _seconds(timeout: object, total: float | None) -> float | None:
    if isinstance(timeout, int | float):
        return timeout
    # Anything else but None stands for the default of all sockets.
    return total or (None if timeout is None else socket.getdefaulttimeout())


def _answered(lease: Lease, response: Any) -> None:
    lease.grant()
    heard(lease)
    lease.answer = (response.status, lease.heard)
    if response.status >= 500:
        lease.outcome = "error"


def _request_failed(lease: Lease, error: BaseException) -> None:
    if lease.connecting:
        # Its error for a refused connection inherits from the one for a timeout.
        lease.fail(OSError() if is_a(error, "NewConnectionError") else error)
    else:
        call_failed(lease, error)


def _reading(response: Any) -> Lease | None:
    return calling(response._connection)


def _release(pool: Any, conn: Any) -> None:
    tracked = pools.by_id.get(id(pool))
    if tracked is None:
        return
    if conn is None:
        # After an error the pool gets None in place of the connection, from the caller's thread.
        if lease := tracked.asked():
            lease.release("error" if lease.outcome == "ok" else None)
        return
    if lease := getattr(conn, LEASE, None):
        setattr(conn, LEASE, None)
        lease.release()
    queue = pool.pool
    if queue is not None and len(queue.queue) >= queue.maxsize:
        tracked.account.discarded += 1
