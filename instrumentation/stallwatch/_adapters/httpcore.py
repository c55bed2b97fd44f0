"""httpcore, the connection pool under httpx. httpcore2 has the same layout."""

import sys
from functools import lru_cache
from types import ModuleType
from typing import Any

from stallwatch._adapters import _http2
from stallwatch._adapters._connections import (
    answered,
    call_failed,
    calling,
    client_methods,
    client_origin,
    closed,
    heard,
    is_exporting,
    stream_closed,
    timeouts,
)
from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import HELD, Lease, get_last_lease
from stallwatch._ledger.pools import ABOVE_HOOK, Pool, PoolState, pools
from stallwatch._origins import Origin

_NO_TIMEOUTS = timeouts(None, None, None)
_DEFAULT_PORTS = {b"http": 80, b"https": 443, b"ws": 80, b"wss": 443}
_CLIENTS_DEPTH = 8


def install(hooks: Hooks, httpcore: ModuleType) -> None:
    _install(hooks, httpcore._sync, "", "handle_request", "close")
    _install(hooks, httpcore._async, "Async", "handle_async_request", "aclose")


def _install(hooks: Hooks, side: ModuleType, prefix: str, handle: str, close: str) -> None:
    def made(pool: Any) -> None:
        if not is_exporting():
            track(hooks, pool, client_origin(pool, hooks.name))

    def ask(pool: Any, request: Any) -> Lease | None:
        tracked = pools.by_id.get(id(pool))
        if request is None or (tracked is None and is_exporting()):
            return None
        url = request.url
        target = _target(url.scheme, url.host, url.port)
        tracked = tracked or track(hooks, pool, Origin(f"{hooks.name}:{target}"))
        lease = tracked.ask(target, depth=_callers_depth())
        lease.timeouts = request.extensions.get("timeout") or _NO_TIMEOUTS
        return lease

    pool_class = getattr(side.connection_pool, f"{prefix}ConnectionPool")
    http11 = getattr(side.http11, f"{prefix}HTTP11Connection")
    hooks.after(pool_class, "__init__", made)
    hooks.around(pool_class, handle, ask, answered, _failed)
    hooks.around(pool_class, close, closed)
    hooks.before(getattr(side.connection_pool, f"{prefix}Event"), "wait", _wait)
    hooks.before(getattr(side.connection, f"{prefix}HTTPConnection"), "_connect", _connect)
    # Being assigned a connection is no grant: httpcore 1.0 offers an idle one to every waiter.
    hooks.before(http11, "_send_request_headers", _send)
    hooks.around(http11, "_receive_event", calling, heard, call_failed)
    hooks.before(side.connection_pool.PoolByteStream, close, stream_closed)
    hooks.watchable(pool_class, lambda pool, name: track(hooks, pool, Origin(name)))

    # These two are there only if h2 and socksio are installed.
    def install_http2(hooks: Hooks, http2: ModuleType) -> None:
        _http2.install(hooks, http2, prefix, handle, close, _lease_in_progress)

    def install_socks(hooks: Hooks, socks: ModuleType) -> None:
        hooks.before(getattr(socks, f"{prefix}Socks5Connection"), handle, _connect_if_new)

    hooks.on_import(f"{side.__name__}.http2", install_http2)
    hooks.on_import(f"{side.__name__}.socks_proxy", install_socks)


def track(hooks: Hooks, pool: Any, origin: Origin) -> Pool:
    is_proxy = "Proxy" in type(pool).__name__
    return hooks.pool(pool, "http", _read, origin=origin, detail="proxy" if is_proxy else "")


@lru_cache(maxsize=256)
def _target(scheme: bytes, host: bytes, port: int | None) -> str:
    return f"{host.decode('ascii', 'replace')}:{port or _DEFAULT_PORTS.get(scheme)}"


def _callers_depth() -> int:
    """Above httpx's own frames, if they are where they usually are. That halves the walk."""
    try:
        is_usual = id(sys._getframe(_CLIENTS_DEPTH).f_code) in client_methods
    except ValueError:
        is_usual = False
    return _CLIENTS_DEPTH + 1 if is_usual else ABOVE_HOOK


def _read(pool: Any) -> PoolState:
    connections = [each for each in list(pool._connections) if not each.is_closed()]
    busy = [each for each in connections if not each.is_idle()]
    requests = list(pool._requests)
    assigned = {request.connection for request in requests}
    nobody_waits = len(requests) <= len(busy) and None not in assigned
    # A second look, since a request that was being given a connection just now is no orphan.
    orphans = [each for each in busy if each not in assigned and not each.is_idle()]
    assigned = {request.connection for request in list(pool._requests)} if orphans else assigned
    return PoolState(
        limit=None if pool._max_connections == sys.maxsize else pool._max_connections,
        leased=len(busy),
        idle=len(connections) - len(busy),
        pending=0 if nobody_waits else None,
        orphaned=sum(each not in assigned and not each.is_closed() for each in orphans),
    )


def _lease_in_progress() -> Lease | None:
    lease = get_last_lease()
    return lease if lease is not None and lease.pool.read is _read and not lease.ended else None


def _wait() -> None:
    if lease := _lease_in_progress():
        lease.queue()


def _connect() -> None:
    if lease := _lease_in_progress():
        lease.connect()


def _connect_if_new(connection: Any) -> None:
    if connection._connection is None:
        _connect()


def _send(connection: Any) -> None:
    if lease := _lease_in_progress():
        lease.grant()
        connection._stallwatch_lease = lease


def _failed(lease: Lease, error: BaseException) -> None:
    if lease.state < HELD and type(error).__name__ == "UnsupportedProtocol":
        lease.abandon()
    else:
        lease.fail(error)
