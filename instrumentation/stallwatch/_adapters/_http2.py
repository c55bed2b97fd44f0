"""httpcore's HTTP/2 connections. Each is a pool of streams, with no timeout on its queue."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from stallwatch._adapters._connections import answered, call_failed, heard, is_a, stream_closed
from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import Lease
from stallwatch._ledger.pools import Pool, PoolState

_STREAMS = "_stallwatch_streams"


def install(
    hooks: Hooks,
    http2: ModuleType,
    prefix: str,
    handle: str,
    close: str,
    connection_lease: Callable[[], Lease | None],
) -> None:
    def ask(connection: Any) -> Lease | None:
        call = connection_lease()
        if call is None:
            return None
        pool, target = _streams(connection), call.target
        if pool is None or pool.part is not hooks:
            pool = hooks.child(call.pool, id(connection), connection, _read, f"streams/{target}")
            setattr(connection, _STREAMS, pool)
        # Calls share the connection, so none of them holds it. The stream stands for the call.
        call.grant()
        trace, call.trace, call.target = call.trace, None, ""
        call.release()
        lease = pool.ask(target)
        lease.trace, lease.timeouts = trace, call.timeouts
        if len(pool.held) + len(pool.waiting) + len(pool.starting) >= _limit(connection):
            lease.queue()
        else:
            pool.starting[lease] = None
        return lease

    connection_class = getattr(http2, f"{prefix}HTTP2Connection")
    hooks.around(connection_class, handle, ask, answered, _failed)
    hooks.before(connection_class, "_send_request_headers", _send)
    hooks.around(connection_class, "_receive_stream_event", _reading, heard, call_failed)
    hooks.before(connection_class, close, _closed)
    hooks.before(http2.HTTP2ConnectionByteStream, close, stream_closed)


def _streams(connection: Any) -> Pool | None:
    return getattr(connection, _STREAMS, None)


def _limit(connection: Any) -> int:
    """One stream, until the server has said how many it allows."""
    return getattr(connection, "_max_streams", 1)


def _read(connection: Any) -> PoolState:
    return PoolState(_limit(connection))


def _send(connection: Any, request: Any) -> None:
    if (pool := _streams(connection)) and (lease := pool.asked()):
        pool.starting.pop(lease, None)
        lease.grant(request)


def _reading(connection: Any, request: Any) -> Lease | None:
    pool = _streams(connection)
    lease = pool.slots.get(id(request)) if pool else None
    if lease is not None:
        lease.calling = True
    return lease


def _failed(lease: Lease, error: BaseException) -> None:
    lease.pool.starting.pop(lease, None)
    if is_a(error, "ConnectionNotAvailable"):
        lease.abandon()  # The pool tries another connection.
    else:
        lease.fail(error)


def _closed(connection: Any) -> None:
    if pool := _streams(connection):
        pool.close()
