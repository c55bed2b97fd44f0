"""What the adapters of connection pools share: names, timeouts, and evidence about calls."""

import functools
import sys
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import Any

from stallwatch._ledger import activity
from stallwatch._ledger.leases import Lease
from stallwatch._ledger.meters import outcome_of
from stallwatch._ledger.pools import PoolState, pools
from stallwatch._origins import Origin, origin_of
from stallwatch._records import Timeouts

LEASE = "_stallwatch_lease"
"""The attribute under which a library's connection or stream has its lease."""

client_methods: set[int] = set()
"""By the id of their code: the `send` and `request` of httpx's clients."""

# Their functions make a client for one call, so the variable that gets the result names no pool.
_ONE_CALL_MODULES = {"requests.api", "httpx._api", "httpx2._api", "aiohttp.client"}
_DATABASE_FAULTS = (
    *("OperationalError", "InterfaceError", "OSError"),
    *("OperatorInterventionError", "PostgresConnectionError"),
)


def is_a(obj: object, *class_names: str) -> bool:
    """`isinstance` by name, since we import none of the libraries."""
    return any(cls.__name__ in class_names for cls in type(obj).__mro__)


def is_exporting() -> bool:
    """Whether OpenTelemetry's flag says that this is telemetry's own traffic.

    Such a call never makes a pool known. On a pool that is known it counts, as it takes a slot.
    """
    context = sys.modules.get("opentelemetry.context")
    key = getattr(context, "_SUPPRESS_INSTRUMENTATION_KEY", None)
    return bool(context and key and context.get_value(key))


def client_origin(made: object, library: str) -> Origin:
    """Where an HTTP client is being made, in a form that can be kept for pools that come later."""
    origin = origin_of(made)
    if origin is None:
        origin = Origin(library)
    elif origin.via in _ONE_CALL_MODULES and not origin.kept:
        return replace(origin, name=origin.via.partition(".")[0])
    return replace(origin, kept=origin.kept and activity.current.get() is None)


def store_origin(made: object, library: str, by_address: str) -> Origin:
    """Where a database's or cache's pool is being made.

    A framework makes its pool for whichever caller is first, so that one is named `by_address`.
    """
    origin = origin_of(made)
    via = origin.via.partition(".")[0] if origin else ""
    if origin is None or via == "django" or not (origin.kept or via in ("", library)):
        origin = Origin(by_address)
    return replace(origin, kept=origin.kept and activity.current.get() is None)


@functools.lru_cache(maxsize=256)
def timeouts(connect: float | None, read: float | None, pool: float | None) -> Timeouts:
    return {"connect": connect, "read": read, "pool": pool}


def read_tokens(queue: Any, is_open: Callable[[Any], object] = bool) -> PoolState:
    """A queue that has one entry for each free slot: a connection, or None."""
    free = list(queue.queue)
    idle = sum(1 for each in free if each is not None and is_open(each))
    return PoolState(queue.maxsize, queue.maxsize - len(free), idle, blocked_getters(queue))


def blocked_getters(queue: Any) -> int | None:
    """None for a queue that is not built like the standard one, such as gevent's."""
    waiters = getattr(getattr(queue, "not_empty", None), "_waiters", None)
    return None if waiters is None else len(waiters)


def connecting(pool: Any) -> None:
    if (tracked := pools.by_id.get(id(pool))) and (lease := tracked.asked()):
        lease.connect()


def closed(pool: Any) -> None:
    if tracked := pools.by_id.get(id(pool)):
        tracked.close()


def calling(connection: Any) -> Lease | None:
    """The holder of `connection` starts to wait for the remote end."""
    lease: Lease | None = getattr(connection, LEASE, None)
    if lease is None or lease.ended:
        return None
    lease.calling = True
    return lease


def heard(lease: Lease, _result: object = None) -> None:
    lease.heard, lease.calling = monotonic(), False


def call_failed(lease: Lease, error: BaseException) -> None:
    lease.outcome, lease.calling = outcome_of(error), None


def querying(lease: Lease | None) -> Lease | None:
    if lease is not None:
        lease.calling, lease.query_began = True, monotonic()
    return lease


def queried(lease: Lease, _result: object = None) -> None:
    lease.heard, lease.calling = monotonic(), False
    if lease.query_began:
        lease.query_seconds = (lease.query_seconds or 0.0) + lease.heard - lease.query_began
        lease.query_began = 0.0


def query_failed(lease: Lease, error: BaseException) -> None:
    """A database that refuses a statement has answered, so that is no failure of the database."""
    queried(lease)
    if outcome_of(error) != "error" or is_a(error, *_DATABASE_FAULTS):
        call_failed(lease, error)


def answered(lease: Lease, response: Any) -> None:
    """httpcore has a response. Only closing its stream gives the slot back."""
    if lease.connecting or not lease.granted:
        lease.grant()
    status, stream = response.status, response.stream
    lease.answer = (status, monotonic())
    lease.kept_by(stream)
    stream._stallwatch_lease = lease
    if status >= 500:
        lease.outcome = "error"
    elif status == 101:
        lease.standing = True


def stream_closed(stream: Any) -> None:
    if lease := getattr(stream, LEASE, None):
        # A response is in a reference cycle, which would keep the whole request for the collector.
        stream._stallwatch_lease = None
        lease.release()
