"""redis-py: the default and blocking pools, sync and asyncio, also under Sentinel and Cluster."""

import traceback
from functools import partial
from sys import _getframe, exception
from time import monotonic
from types import ModuleType
from typing import Any

from stallwatch._adapters import _connections
from stallwatch._adapters._connections import LEASE, is_a, read_tokens, timeouts
from stallwatch._adapters._loops import errands
from stallwatch._guard import Part
from stallwatch._hooks import Function, Hooks
from stallwatch._ledger.leases import HELD, Lease
from stallwatch._ledger.meters import outcome_of
from stallwatch._ledger.pools import ABOVE_HOOK, Pool, PoolState, pools
from stallwatch._origins import Origin
from stallwatch._watch import rename
from stallwatch._wrappers import state_under

_NO_LIMIT = 2**31
_STANDING = {
    *("SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "MONITOR", "BLPOP", "BRPOP", "BLMOVE", "BLMPOP"),
    *("BRPOPLPUSH", "BZPOPMIN", "BZPOPMAX", "BZMPOP"),
}
_MAY_BLOCK = {*_STANDING, "XREAD", "XREADGROUP"}
# These keep a connection for one round trip. The number is the depth at which a client is called.
_ONE_COMMAND = {"Redis.execute_command": ABOVE_HOOK + 1, "Redis._execute_command": ABOVE_HOOK + 2}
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

    def made(pool: Any) -> None:
        # A cluster's nodes come and go, so their addresses name them.
        if not _is_for_cluster():
            track(pool, _connections.store_origin(pool, "redis", _by_address(pool)))

    def ask(pool: Any) -> Lease:
        try:
            tracked: Pool = pool._stallwatch_pool
        except AttributeError:
            tracked = meet(pool)
        if tracked.part is not hooks:
            tracked = meet(pool)
        taker = _getframe(2).f_code
        # The timeouts are on the connections, which only `_sending` and `_connecting` look at.
        if tracked.timeouts and (depth := _ONE_COMMAND.get(taker.co_qualname)):
            lease = tracked.ask(tracked.target, False, False, depth)  # By name would cost more.
            lease.calling = True
        else:
            lease = tracked.ask(tracked.target)
            lease.standing = taker.co_name in _TAKES_FOR_GOOD
        if tracked.read is _read_queue and not pool.pool.queue:
            lease.queue()
        return lease

    def meet(pool: Any) -> Pool:
        # A cluster replaces a node's pool at start-up, and the old one may linger.
        tracked = track(pool, Origin(_by_address(pool), kept=not _is_for_cluster()))
        tracked.target, tracked.marks_slots = _target(pool), True
        pool._stallwatch_pool = tracked  # Quicker to find than by its id.
        return tracked

    def wrap_send(original: Function) -> Function:
        # Most commands need no hook, and to call one would cost more than this check.
        def send(*args: Any, **kwargs: Any) -> Any:
            try:
                lease = args[0]._stallwatch_lease
                is_ordinary = lease.calling and args[1] not in _MAY_BLOCK
            except (AttributeError, IndexError, TypeError):
                is_ordinary = True  # A handshake, which has no lease yet.
            if not is_ordinary:
                sending(lease, *args)
            return original(*args, **kwargs) if kwargs else original(*args)

        return send

    sending = hooks.hot_guard(_sending)
    default, blocking = side.ConnectionPool, side.BlockingConnectionPool
    connection = side.connection.AbstractConnection
    hooks.after(default, "__init__", made)
    for pool_class in (default, blocking):
        hooks.around(pool_class, "get_connection", ask, Lease.grant, _failed)
        hooks.around(pool_class, "release", _release)
    for connection_class in (side.Connection, side.UnixDomainSocketConnection):
        hooks.before(connection_class, "_connect", _connecting)
    hooks.around(connection, "disconnect", _disconnecting)
    hooks.on_import(f"{side.__name__}.sentinel", _install_sentinel)
    if side.__name__ == "redis.asyncio":
        hooks.around(blocking, "can_get_connection", _same, _queue_unless)
        hooks.wrap(connection, "pack_command", wrap_send)
        errands.add("AbstractConnection._send_packed_command")
    else:
        hooks.wrap(connection, "send_command", wrap_send)
    hooks.around(default, "aclose" if hasattr(default, "aclose") else "close", _connections.closed)
    hooks.around(side.client.PubSub, "execute_command", _same, _subscribed)
    hooks.watchable(default, lambda pool, name: track(pool, Origin(name)))
    hooks.watchable(side.Redis, lambda client, name: rename(client.connection_pool, name))


def _install_sentinel(hooks: Hooks, sentinel: ModuleType) -> None:
    for discover in ("get_master_address", "rotate_slaves"):
        hooks.before(sentinel.SentinelConnectionPool, discover, _connecting)


def _install_async_cluster(hooks: Hooks, cluster: ModuleType) -> None:
    def track(node: Any) -> Pool:
        read = partial(_read_node, node.max_connections)
        # A node takes no weak reference.
        origin = Origin(f"redis:{node.name}")
        return hooks.pool(node, "redis", read, anchor=node._free, origin=origin)

    def ask(node: Any) -> Lease | None:
        if node.server_type is None:
            return None  # A seed, which is only asked for the list of nodes.
        tracked = pools.by_id.get(id(node)) or track(node)
        tracked.marks_slots = True
        return tracked.ask(node.name)

    def watch(client: Any, name: str) -> None:
        for node in client.get_nodes():
            track(node).rename(name, node.name)

    if not hasattr(cluster.ClusterNode, "release"):
        # Say so only if it is used, and leave the other pools watched.
        part, why = Part("redis-async-cluster"), "this redis-py has no ClusterNode.release"
        hooks.before(cluster.ClusterNode, "acquire_connection", lambda _node: part.give_up(why))
        return
    hooks.around(cluster.ClusterNode, "acquire_connection", ask, Lease.grant, _failed)
    hooks.before(cluster.ClusterNode, "release", _release)
    hooks.watchable(cluster.RedisCluster, watch)


def _watch_cluster(client: Any, name: str) -> None:
    for node in client.get_nodes():
        if node.redis_connection is not None:
            rename(node.redis_connection, f"{name}/{node.name}")


def _is_for_cluster() -> bool:
    frames = traceback.walk_stack(_getframe())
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


def _same(first: Any) -> Any:
    return first


def _queue_unless(_pool: object, can_get_one: object) -> None:
    if not can_get_one and (lease := state_under(_failed)):
        lease.queue()


def _connecting(connection: Any) -> None:
    if lease := state_under(_failed):
        _note_timeouts(lease, connection)
        lease.connect()


def _note_timeouts(lease: Lease, connection: Any) -> None:
    if lease.timeouts is None and hasattr(connection, "socket_timeout"):
        read, wait = connection.socket_timeout, getattr(lease.pool.ref(), "timeout", 0)
        connect = connection.socket_connect_timeout or read
        lease.pool.timeouts = timeouts(connect, read, wait)
        lease.has_timeouts(lease.pool.timeouts)


def _failed(lease: Lease, error: BaseException) -> None:
    # A full pool raises a ConnectionError, like a server that is down.
    is_full = lease.state < HELD and is_a(error, "ConnectionError")
    waited = lease.queued or lease.pool.read is _read_queue
    lease.fail(error, ("timeout" if waited else "rejected") if is_full else None)


def _release(_pool: Any, connection: Any) -> None:
    try:
        lease, connection._stallwatch_lease = connection._stallwatch_lease, None
    except AttributeError:
        lease = None
    if lease is not None:
        # The client retries on one connection, and the last attempt decides.
        if lease.outcome != "ok" and _is_open(connection):
            lease.outcome = "ok"
        lease.release()
    elif exception() is not None:
        _connecting(connection)  # A pool takes back a slot whose connection it cannot open.


def _disconnecting(connection: Any) -> None:
    """A connection closes itself when a read or write fails, and not when a command is refused."""
    lease, error = getattr(connection, LEASE, None), exception()
    if lease and error and _getframe(2).f_code.co_qualname.startswith("AbstractConnection."):
        lease.outcome = outcome_of(error)


def _is_open(connection: Any) -> bool:
    return bool(getattr(connection, "_sock", None) or getattr(connection, "_reader", None))


def _sending(lease: Lease, connection: Any, name: object = None, *args: Any) -> None:
    _note_timeouts(lease, connection)
    # Whoever keeps a connection has had an answer by the time of the next command.
    lease.heard = monotonic()
    if type(name) is str and name in _MAY_BLOCK and (name in _STANDING or _has_block(args)):
        lease.standing = True


def _has_block(args: tuple[Any, ...]) -> bool:
    return any(type(each) in (bytes, str) and each in (b"BLOCK", "BLOCK") for each in args[:8])


def _subscribed(subscriber: Any, _result: object) -> None:
    if lease := getattr(subscriber.connection, LEASE, None):
        lease.standing = True
        lease.kept_by(subscriber)
