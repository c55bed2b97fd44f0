"""redis-py: the default and blocking pools, sync and asyncio, also under Sentinel and Cluster."""

import sys
import traceback
from functools import partial
from types import ModuleType
from typing import Any

from stallwatch._adapters import _connections
from stallwatch._adapters._connections import LEASE, calling, heard, is_a, read_tokens, timeouts
from stallwatch._adapters._loops import errands
from stallwatch._guard import Part
from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import HELD, Lease, last_lease
from stallwatch._ledger.pools import Pool, PoolState, pools
from stallwatch._origins import Origin
from stallwatch._watch import rename

_NO_LIMIT = 2**31
_STANDING = {
    *("SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "MONITOR", "BLPOP", "BRPOP", "BLMOVE", "BLMPOP"),
    *("BRPOPLPUSH", "BZPOPMIN", "BZPOPMAX", "BZMPOP"),
}
_STANDING_IF_BLOCK = {"XREAD", "XREADGROUP"}
# Where a client with `single_connection_client` takes the connection that it keeps.
_TAKES_FOR_GOOD = {"__init__", "initialize"}


def install(hooks: Hooks, redis: ModuleType) -> None:
    _install(hooks, redis)
    hooks.on_import("redis.asyncio", _install)
    hooks.on_import("redis.asyncio.cluster", _install_async_cluster)
    hooks.watchable(redis.RedisCluster, _watch_cluster)


def _install(hooks: Hooks, side: ModuleType) -> None:
    def track(pool: Any, origin: Origin) -> Pool:
        return hooks.pool(pool, "redis", _read_queue if _has_queue(pool) else _read, origin=origin)

    def made(pool: Any, *_args: Any, **_kwargs: Any) -> None:
        # A cluster's nodes come and go, so their addresses name them.
        if not _is_for_cluster():
            track(pool, _connections.store_origin(pool, "redis", _by_address(pool)))

    def ask(pool: Any, *_args: Any, **_kwargs: Any) -> Lease:
        tracked = pools.by_id.get(id(pool))
        if tracked is None:
            # A cluster replaces a node's pool at start-up, and the old one may linger.
            tracked = track(pool, Origin(_by_address(pool), kept=not _is_for_cluster()))
        tracked.target = tracked.target or _target(pool)
        lease = tracked.ask(tracked.target)
        lease.standing = sys._getframe(2).f_code.co_name in _TAKES_FOR_GOOD
        if tracked.read is _read_queue and not pool.pool.queue:
            lease.queue()
        return lease

    default, blocking = side.ConnectionPool, side.BlockingConnectionPool
    connection = side.connection.AbstractConnection
    hooks.after(default, "__init__", made)
    for pool_class in (default, blocking):
        hooks.around(pool_class, "get_connection", ask, _granted, _failed)
        hooks.around(pool_class, "release", _release)
    if side.__name__ == "redis.asyncio":
        hooks.around(blocking, "can_get_connection", _asked, _queue_unless)
        if write := getattr(connection, "_send_packed_command", None):
            errands.add(id(write.__code__))
    if hasattr(default, "ensure_connection"):
        hooks.before(default, "ensure_connection", _connect)
    else:
        hooks.before(connection, "connect", _connect_alone)
    hooks.around(default, "aclose" if hasattr(default, "aclose") else "close", _connections.closed)
    hooks.around(connection, "send_command", _send)
    hooks.around(connection, "read_response", calling, _answered, _read_failed)
    hooks.around(side.client.PubSub, "execute_command", _same, _subscribed)
    hooks.watchable(default, lambda pool, name: track(pool, Origin(name)))
    hooks.watchable(side.Redis, lambda client, name: rename(client.connection_pool, name))


def _install_async_cluster(hooks: Hooks, cluster: ModuleType) -> None:
    def track(node: Any) -> Pool:
        read = partial(_read_node, node.max_connections)
        # A node takes no weak reference.
        origin = Origin(f"redis:{node.name}")
        return hooks.pool(node, "redis", read, anchor=node._free, origin=origin)

    def ask(node: Any) -> Lease | None:
        if node.server_type is None:
            return None  # A seed, which is only asked for the list of nodes.
        return (pools.by_id.get(id(node)) or track(node)).ask(node.name)

    def watch(client: Any, name: str) -> None:
        for node in client.get_nodes():
            track(node).rename(name, node.name)

    if not hasattr(cluster.ClusterNode, "release"):
        # Say so only if it is used, and leave the other pools watched.
        part, why = Part("redis-async-cluster"), "this redis-py has no ClusterNode.release"
        hooks.before(cluster.ClusterNode, "acquire_connection", lambda _node: part.give_up(why))
        return
    hooks.around(cluster.ClusterNode, "acquire_connection", ask, _granted, _failed)
    hooks.before(cluster.ClusterNode, "release", _release)
    hooks.watchable(cluster.RedisCluster, watch)


def _watch_cluster(client: Any, name: str) -> None:
    for node in client.get_nodes():
        if node.redis_connection is not None:
            rename(node.redis_connection, f"{name}/{node.name}")


def _is_for_cluster() -> bool:
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_globals.get("__name__") == "redis.cluster" for frame, _ in frames)


def _target(pool: Any) -> str:
    settings = pool.connection_kwargs
    named = getattr(pool, "service_name", None) or settings.get("path")
    return str(named or f"{settings.get('host', 'localhost')}:{settings.get('port', 6379)}")


def _by_address(pool: Any) -> str:
    database = pool.connection_kwargs.get("db")
    return f"redis:{_target(pool)}/{database}" if database else f"redis:{_target(pool)}"


def _has_queue(pool: Any) -> bool:
    return hasattr(getattr(pool, "pool", None), "queue")


def _limit(size: int) -> int | None:
    return None if size >= _NO_LIMIT else size


def _read(pool: Any) -> PoolState:
    leased, idle = len(pool._in_use_connections), len(pool._available_connections)
    return PoolState(_limit(pool.max_connections), leased, idle)


def _read_queue(pool: Any) -> PoolState:
    return read_tokens(pool.pool)


def _read_node(size: int, free: Any) -> PoolState:
    return PoolState(_limit(size), idle=len(free))


def _same(subscriber: Any, *_args: Any, **_kwargs: Any) -> Any:
    return subscriber


def _asked(pool: Any) -> Lease | None:
    tracked = pools.by_id.get(id(pool))
    return tracked.asked() if tracked else None


def _queue_unless(lease: Lease, can_get_one: object) -> None:
    if not can_get_one:
        lease.queue()


def _connect(pool: Any, connection: Any = None, *_args: Any, **_kwargs: Any) -> None:
    if lease := _asked(pool):
        if lease.timeouts is None and hasattr(connection, "socket_timeout"):
            read, wait = connection.socket_timeout, getattr(pool, "timeout", 0)
            connect = connection.socket_connect_timeout or read
            lease.timeouts = lease.pool.timeouts = timeouts(connect, read, wait)
        lease.connect()


def _connect_alone(connection: Any, *_args: Any, **_kwargs: Any) -> None:
    """Older pools have no step of their own between taking a slot and connecting."""
    lease = last_lease.get()
    if lease is not None and lease.state < HELD and lease.pool.kind == "redis":
        _connect(lease.pool.ref(), connection)


def _granted(lease: Lease, connection: Any) -> None:
    lease.grant()
    setattr(connection, LEASE, lease)


def _failed(lease: Lease, error: BaseException) -> None:
    # A full pool raises a ConnectionError, like a server that is down.
    is_full = lease.state < HELD and is_a(error, "ConnectionError")
    waited = lease.queued or lease.pool.read is _read_queue
    lease.fail(error, ("timeout" if waited else "rejected") if is_full else None)


def _release(_pool: Any, connection: Any = None, *_args: Any, **_kwargs: Any) -> None:
    if lease := getattr(connection, LEASE, None):
        setattr(connection, LEASE, None)
        lease.release()


def _send(connection: Any, command: Any = None, *args: Any, **_kwargs: Any) -> None:
    if type(command) is not str:
        return
    blocks = command in _STANDING or (command in _STANDING_IF_BLOCK and _has_block(args))
    if blocks and (lease := getattr(connection, LEASE, None)):
        lease.standing = True


def _has_block(args: tuple[Any, ...]) -> bool:
    return any(type(each) in (bytes, str) and each in (b"BLOCK", "BLOCK") for each in args[:8])


def _answered(lease: Lease, _answer: object) -> None:
    heard(lease)
    lease.outcome = "ok"  # The client retries on one connection, and the last attempt decides.


def _read_failed(lease: Lease, error: BaseException) -> None:
    if is_a(error, "ResponseError"):
        _answered(lease, None)
    else:
        _connections.call_failed(lease, error)


def _subscribed(subscriber: Any, _result: object) -> None:
    if lease := getattr(subscriber.connection, LEASE, None):
        lease.standing = True
        lease.kept_by(subscriber)
