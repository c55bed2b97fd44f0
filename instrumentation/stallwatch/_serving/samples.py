"""Turns a snapshot into the catalog's metrics, as plain lists that can travel between workers."""

from collections.abc import Iterator
from typing import Any

from stallwatch import catalog as c
from stallwatch._records import CallSnapshot, Distribution, PoolSnapshot, Snapshot

Sample = tuple[str, tuple[str, ...], Any]
"""A metric's name, its label values, and a number or (counts, sum, exemplars)."""
_Row = tuple[c.Metric, tuple[str, ...], float | Distribution]


def samples(snapshot: Snapshot) -> list[Sample]:
    return [(metric.name, labels, _plain(value)) for metric, labels, value in _rows(snapshot)]


def with_worker_up(samples: list[Sample] | None) -> list[Sample]:
    """`samples` is None for a worker that did not answer."""
    return [*(samples or ()), (c.WORKER_UP.name, (), int(samples is not None))]


def _plain(value: float | Distribution) -> Any:
    if type(value) in (int, float):
        return value
    if isinstance(value, Distribution):
        return value.counts, value.total, list(value.exemplars.items())
    return float(value)  # A pool's size can be the application's own kind of number.


def _rows(snapshot: Snapshot) -> Iterator[_Row]:
    for pool in snapshot.pools:
        yield from _pool_rows(pool)
    for breaker in snapshot.breakers:
        for state, count in breaker.transitions.items():
            yield c.BREAKER_STATE, (breaker.name, state), int(state == breaker.state)
            yield c.BREAKER_TRANSITIONS, (breaker.name, state), count
        for outcome, count in breaker.calls.items():
            yield c.BREAKER_CALLS, (breaker.name, outcome), count
    yield from _call_rows(snapshot.tools, c.TOOL_DURATION, c.TOOL_IN_FLIGHT, c.TOOL_OLDEST_CALL)
    yield from _call_rows(snapshot.agents, c.AGENT_DURATION, c.AGENT_IN_FLIGHT, c.AGENT_OLDEST_CALL)
    for request in snapshot.requests:
        yield c.REQUEST_DURATION, (request.route, request.method, request.status), request.duration
    yield c.REQUESTS_IN_FLIGHT, (), snapshot.requests_in_flight
    for dependency in snapshot.dependencies:
        yield c.DEPENDENCY_DURATION, (dependency.target, dependency.outcome), dependency.duration
    for retry in snapshot.retries:
        yield c.RETRY_CALLS, (retry.holder,), retry.calls
        yield c.RETRY_ATTEMPTS, (retry.holder,), retry.attempts
    yield c.LOOP_BLOCKED_SECONDS, (), snapshot.loop_blocked_seconds
    yield c.PROCESS_CPU_SECONDS, (), snapshot.cpu_seconds
    for stall in snapshot.stalls:
        where = (stall.kind, stall.pool)
        yield c.STALL_INFO, (*where, stall.cause, stall.holder, stall.target, stall.site), 1
        yield c.STALL_SECONDS, where, stall.seconds
    for adapter, is_up in snapshot.adapters.items():
        yield c.ADAPTER_UP, (adapter,), int(is_up)


def _pool_rows(pool: PoolSnapshot) -> Iterator[_Row]:
    key = (pool.kind, pool.name)
    if pool.limit is not None:
        yield c.POOL_LIMIT, key, pool.limit
    yield c.POOL_LEASED, key, pool.leased
    yield c.POOL_IDLE, key, pool.idle
    yield c.POOL_PENDING, key, pool.pending
    yield c.POOL_PENDING_INBOUND, key, pool.pending_inbound
    yield c.POOL_LEAKED, key, pool.leaked
    yield c.POOL_OLDEST_WAIT, key, pool.oldest_wait
    yield c.POOL_OLDEST_INBOUND_WAIT, key, pool.oldest_inbound_wait
    yield c.POOL_OLDEST_LEASE, key, pool.oldest_lease
    yield c.POOL_ACQUIRED, key, pool.acquired
    yield c.POOL_QUEUED_SECONDS, key, pool.queued_seconds
    yield c.POOL_LEASED_SECONDS, key, pool.leased_seconds
    yield c.POOL_WAIT, key, pool.wait
    yield c.POOL_HOLD, key, pool.hold
    for reason, count in pool.failed.items():
        yield c.POOL_FAILED, (*key, reason), count
    for holder in pool.holders:
        yield c.POOL_HOLDER_LEASES, (*key, holder.holder, holder.target), holder.leases
        yield c.POOL_HOLDER_SECONDS, (*key, holder.holder, holder.target), holder.seconds
    for waiter in pool.waiters:
        yield c.POOL_WAITER_SECONDS, (*key, waiter.waiter), waiter.seconds


def _call_rows(
    calls: tuple[CallSnapshot, ...], duration: c.Metric, in_flight: c.Metric, oldest: c.Metric
) -> Iterator[_Row]:
    for call in calls:
        yield in_flight, (call.name,), call.in_flight
        yield oldest, (call.name,), call.oldest_call
        for outcome, distribution in call.durations.items():
            yield duration, (call.name, outcome), distribution
