"""psycopg_pool, sync and async, which is also Django's pool. It connects in the background."""

import contextlib
import re
import sys
from types import ModuleType
from typing import Any

from stallwatch._adapters._connections import (
    LEASE,
    calling,
    closed,
    is_a,
    queried,
    query_failed,
    querying,
    store_origin,
)
from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import ASKED, Lease, last_lease
from stallwatch._ledger.meters import outcome_of
from stallwatch._ledger.pools import Pool, PoolState, pools
from stallwatch._origins import Origin

_UNNAMED = re.compile(r"pool-\d+")


def install(hooks: Hooks, psycopg_pool: ModuleType) -> None:
    def track(pool: Any, origin: Origin | None = None) -> Pool:
        target = _target(pool)
        name = None if _UNNAMED.fullmatch(str(pool.name)) else str(pool.name)
        origin = origin or store_origin(pool, "psycopg_pool", _by_address(pool))
        tracked = hooks.pool(pool, "db", _read, name=name, origin=origin)
        tracked.target = tracked.target or target
        return tracked

    def made(pool: Any) -> None:
        track(pool)

    def ask(pool: Any, timeout: float | None) -> Lease:
        tracked = pools.by_id.get(id(pool)) or track(pool, Origin(_by_address(pool)))
        tracked.timeouts = tracked.timeouts or {"pool": pool.timeout}
        lease = tracked.ask(tracked.target)
        if timeout is not None:
            lease.timeouts = {"pool": timeout}
        return lease

    psycopg = sys.modules["psycopg"]
    for pool_class in (psycopg_pool.ConnectionPool, psycopg_pool.AsyncConnectionPool):
        hooks.after(pool_class, "__init__", made)
        hooks.around(pool_class, "getconn", ask, _granted, _failed)
        hooks.around(pool_class, "putconn", _release)
        hooks.around(pool_class, "_connect", _connect, raised=_connect_failed)
        hooks.around(pool_class, "close", closed)
        hooks.watchable(pool_class, lambda pool, name: track(pool, Origin(name)))
    for module in (psycopg_pool.pool, psycopg_pool.pool_async):
        hooks.before(module.WaitingClient, "wait", _wait)
    for connection in (psycopg.Connection, psycopg.AsyncConnection):
        hooks.around(connection, "wait", _querying, queried, query_failed)
        hooks.before(connection, "notifies", _listen)


def _settings(pool: Any) -> dict[str, Any]:
    """Empty if they come from functions, which we never call."""
    if callable(pool.conninfo) or callable(pool.kwargs):
        return {}
    psycopg, settings = sys.modules["psycopg"], {}
    with contextlib.suppress(psycopg.Error):
        settings = psycopg.conninfo.conninfo_to_dict(pool.conninfo or "")
    return {**settings, **(pool.kwargs or {})}


def _by_address(pool: Any) -> str:
    """Only a database given by keyword is named. One from a mistyped URL could be a password."""
    database = "" if callable(pool.kwargs) else (pool.kwargs or {}).get("dbname") or ""
    return f"psycopg:{_target(pool)}/{database}".rstrip(":/")


def _target(pool: Any) -> str:
    """Empty if only a connection can tell."""
    settings = _settings(pool)
    # An unescaped @ in a password puts the rest of the password in front of the host.
    host = str(settings.get("host") or "").rpartition("@")[2]
    port = str(settings.get("port") or 5432)
    return f"{host}:{port}" if host and port.replace(",", "").isdigit() else ""


def _read(pool: Any) -> PoolState:
    # Its size includes connections that it has yet to make, and its queue callers who have left.
    # So the counts are the ledger's, unless idle connections show them to be zero.
    idle = len(pool._pool)
    leased, pending = 0 if 0 < pool._nconns <= idle else None, 0 if idle else None
    return PoolState(pool.max_size or None, leased, idle, pending)


def _wait() -> None:
    lease = last_lease.get()
    if lease is not None and lease.pool.read is _read:
        lease.queue()


def _connect(pool: Any) -> Pool | None:
    """Only a null pool connects in the caller, whose lease then counts the failure."""
    tracked = pools.by_id.get(id(pool))
    if tracked and (lease := tracked.asked()) and lease.state == ASKED:
        lease.connect()
        return None
    return tracked


def _connect_failed(pool: Pool, error: BaseException) -> None:
    pool.account.connect_failures += outcome_of(error) != "cancelled"


def _granted(lease: Lease, connection: Any) -> None:
    if not lease.target:
        lease.target = lease.pool.target = f"{connection.info.host}:{connection.info.port}"
    lease.grant()
    lease.kept_by(connection)
    lease.calling, lease.query_seconds = False, 0.0
    setattr(connection, LEASE, lease)


def _querying(connection: Any) -> Lease | None:
    return querying(calling(connection))


def _failed(lease: Lease, error: BaseException) -> None:
    lease.fail(error, "rejected" if is_a(error, "TooManyRequests") else None)


def _release(pool: Any, conn: Any) -> None:
    lease = getattr(conn, LEASE, None)
    if lease is not None and lease.pool.key == id(pool):
        setattr(conn, LEASE, None)
        lease.release()


def _listen(connection: Any) -> None:
    if lease := getattr(connection, LEASE, None):
        lease.standing = True
