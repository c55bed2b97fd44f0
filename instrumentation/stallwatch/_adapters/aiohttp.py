"""aiohttp: a connector's total limit, and its limit per host as a pool for each host."""

from functools import partial
from time import monotonic
from types import ModuleType
from typing import Any

from stallwatch._adapters._connections import (
    LEASE,
    call_failed,
    client_origin,
    heard,
    is_exporting,
    timeouts,
)
from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import HELD, WAITING, Lease
from stallwatch._ledger.meters import outcome_of
from stallwatch._ledger.pools import Pool, PoolState, pools
from stallwatch._origins import Origin
from stallwatch._watch import rename

_MAX_UNUSED_HOSTS = 32

# A call's lease on its host, if there is a limit per host, and then the one on the connector.
Leases = tuple[Lease, ...]


def install(hooks: Hooks, aiohttp: ModuleType) -> None:
    def made(connector: Any) -> None:
        if not is_exporting():
            hooks.pool(connector, "http", _read, origin=client_origin(connector, "aiohttp"))

    def watch(connector: Any, name: str) -> None:
        hooks.pool(connector, "http", _read, origin=Origin(name))

    def ask(connector: Any, req: Any, _traces: Any, timeout: Any) -> tuple[Leases, Any] | None:
        key = req.connection_key
        target = f"{key.host}:{key.port}"
        pool = pools.by_id.get(id(connector))
        if pool is None:
            if is_exporting():
                return None
            pool = hooks.pool(connector, "http", _read, origin=Origin(f"aiohttp:{target}"))
        leases: Leases = ()
        if connector._limit_per_host:
            host = pool.children.get(key) or _track_host(hooks, pool, connector, key, target)
            leases = (host.ask(target),)
        leases += (pool.ask(target),)
        to_get_one = timeout.connect or timeout.total or None
        read = timeout.sock_read or timeout.total or None
        for lease in leases:
            lease.timeouts = timeouts(timeout.sock_connect or to_get_one, read, to_get_one)
        return leases, req._timer

    connector, handler = aiohttp.BaseConnector, aiohttp.client_proto.ResponseHandler
    hooks.after(connector, "__init__", made)
    hooks.around(connector, "connect", ask, _granted, _failed)
    hooks.before(connector, "_wait_for_available_connection", _wait)
    for subclass in (aiohttp.TCPConnector, aiohttp.UnixConnector):
        hooks.before(subclass, "_create_connection", _connect)
    hooks.before(connector, "_release_acquired", _release)
    hooks.before(connector, "close", _closed)
    hooks.before(handler, "data_received", _received)
    hooks.before(handler, "feed_data", _answered)
    hooks.around(aiohttp.ClientResponse, "start", _awaiting_answer, raised=_read_failed)
    hooks.around(aiohttp.StreamReader, "_wait", _awaiting_body, _heard, _read_failed)
    hooks.watchable(connector, watch)
    hooks.watchable(aiohttp.ClientSession, lambda session, name: rename(session.connector, name))


def _track_host(hooks: Hooks, pool: Pool, connector: Any, key: Any, target: str) -> Pool:
    # A crawler meets hosts without end. Doing this now and then keeps the cost per host constant.
    if len(pool.children) % _MAX_UNUSED_HOSTS == 0:
        for old in list(pool.children.values()):
            if not (old.held or old.waiting):
                old.forget()
    host = hooks.child(pool, key, connector, partial(_read_host, key), target)
    host.is_cap = True
    return host


def _read(connector: Any) -> PoolState:
    idle = sum(map(len, list(connector._conns.values())))
    return PoolState(connector._limit or None, len(connector._acquired), idle)


def _read_host(key: Any, connector: Any) -> PoolState:
    leased = 0 if connector._closed else len(connector._acquired_per_host.get(key, ()))
    # Its idle connections are the connector's, and are counted there.
    return PoolState(connector._limit_per_host, leased, 0)


def _asking(connector: Any) -> Leases:
    pool = pools.by_id.get(id(connector))
    total = pool.asked() if pool else None
    if total is None:
        return ()
    return (total.outer, total) if connector._limit_per_host and total.outer else (total,)


def _wait(connector: Any, key: Any) -> None:
    """The caller queues for the limit that is in its way, and not for both."""
    if leases := _asking(connector):
        on_host = len(connector._acquired_per_host.get(key, ()))
        leases[0 if on_host >= connector._limit_per_host else -1].queue()


def _connect(connector: Any) -> None:
    for lease in _asking(connector):
        lease.connect()


def _granted(asked: tuple[Leases, Any], connection: Any) -> None:
    for lease in asked[0]:
        lease.grant()
        lease.calling = True
    setattr(connection.protocol, LEASE, asked[0])


def _failed(asked: tuple[Leases, Any], error: BaseException) -> None:
    leases, timer = asked
    # The total timeout arrives here as a cancellation.
    if outcome_of(error) == "cancelled" and getattr(timer, "_cancelled", False):
        error = TimeoutError()
    involved = [lease for lease in leases if lease.state in (WAITING, HELD)] or leases[-1:]
    for lease in leases:
        if lease in involved:
            lease.fail(error)
        else:
            lease.abandon()


def _release(_connector: Any, _key: Any, protocol: Any) -> None:
    if leases := getattr(protocol, LEASE, ()):
        setattr(protocol, LEASE, ())
        for lease in reversed(leases):
            lease.release()


def _closed(connector: Any) -> None:
    if pool := pools.by_id.get(id(connector)):
        for each in (pool, *pool.children.values()):
            each.abandon_leases()
        pool.close()


def _received(protocol: Any) -> None:
    for lease in getattr(protocol, LEASE, ()):
        lease.heard = monotonic()


def _answered(protocol: Any, data: Any) -> None:
    """A short answer gives its connection back before the response object has a status."""
    status = data[0].code
    for lease in getattr(protocol, LEASE, ()):
        lease.calling = status < 200 and status != 101
        lease.answer, lease.standing = (status, monotonic()), status == 101
        if status >= 500:
            lease.outcome = "error"


def _awaiting_answer(_response: Any, connection: Any) -> Leases | None:
    return getattr(connection.protocol, LEASE, None)


def _awaiting_body(reader: Any) -> Leases | None:
    leases: Leases = getattr(reader._protocol, LEASE, ())
    for lease in leases:
        lease.calling = True
    return leases or None


def _heard(leases: Leases, _result: object) -> None:
    for lease in leases:
        heard(lease)


def _read_failed(leases: Leases, error: BaseException) -> None:
    for lease in leases:
        call_failed(lease, error)
