"""The immutable picture of a process that `stallwatch.snapshot()` returns. Times are seconds."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from stallwatch.catalog import BUCKETS, BreakerOutcome, BreakerState, Cause, Failure, Kind

Timeouts = Mapping[str, float | None]
"""By `connect`, `read` and `pool`. None means that there is none; a missing key, unknown."""


class Exemplar(NamedTuple):
    trace_id: str
    seconds: float
    timestamp: float


@dataclass(frozen=True, slots=True)
class Distribution:
    counts: tuple[int, ...]
    """One for each of `catalog.BUCKETS` and one for the rest. Not cumulative."""
    total: float
    exemplars: Mapping[int, Exemplar]

    @property
    def count(self) -> int:
        return sum(self.counts)

    def quantile(self, share: float) -> float | None:
        """Interpolated within its bucket, as Prometheus does. None without observations."""
        rank = share * self.count
        for index, seen in enumerate(accumulate(self.counts[:-1])):
            if seen >= rank > 0:
                low = BUCKETS[index - 1] if index else 0.0
                return BUCKETS[index] - (BUCKETS[index] - low) * (seen - rank) / self.counts[index]
        return BUCKETS[-1] if rank else None


@dataclass(frozen=True, slots=True)
class HolderSnapshot:
    holder: str
    target: str
    leases: int
    released: int
    seconds: float
    """Slot time so far, open leases included."""
    timeouts: Timeouts | None
    """Those of its latest call, if the library has any."""
    released_seconds: float = 0.0
    calm: int = 0
    """Of the released, those that ended while nobody queued. They show its usual pace."""
    calm_seconds: float = 0.0
    timed_out: int = 0
    """Of the released, those that timed out or were cancelled."""
    site: str = ""
    """The line at which it first took a slot."""


@dataclass(frozen=True, slots=True)
class WaiterSnapshot:
    waiter: str
    pending: int
    seconds: float


@dataclass(frozen=True, slots=True)
class PoolSnapshot:
    kind: Kind
    name: str
    site: str
    """The line of application code that made it, if known."""
    limit: int | None
    leased: int
    idle: int
    pending: int
    pending_inbound: int
    leaked: int
    oldest_wait: float
    oldest_inbound_wait: float
    oldest_lease: float
    acquired: int
    failed: Mapping[Failure, int]
    connect_failures: int
    discarded: int
    """Connections thrown away because the pool had no room to keep them."""
    created: int
    """How many pools have had this name. It grows if each request makes its own."""
    queued_seconds: float
    leased_seconds: float
    wait: Distribution
    hold: Distribution
    holders: tuple[HolderSnapshot, ...]
    waiters: tuple[WaiterSnapshot, ...]
    peak_rate: float
    """The most slots asked for per second, over any ten seconds."""


@dataclass(frozen=True, slots=True)
class BreakerSnapshot:
    name: str
    state: BreakerState
    transitions: Mapping[BreakerState, int]
    calls: Mapping[BreakerOutcome, int]


@dataclass(frozen=True, slots=True)
class CallSnapshot:
    """The calls of one tool or agent."""

    name: str
    in_flight: int
    oldest_call: float
    durations: Mapping[str, Distribution]
    """By outcome."""


@dataclass(frozen=True, slots=True)
class RequestSnapshot:
    route: str
    method: str
    status: str
    duration: Distribution


@dataclass(frozen=True, slots=True)
class DependencySnapshot:
    target: str
    outcome: str
    duration: Distribution


@dataclass(frozen=True, slots=True)
class RetrySnapshot:
    holder: str
    calls: int
    attempts: int
    layers: int
    """The most retry layers seen inside one another."""


@dataclass(frozen=True, slots=True)
class Stall:
    kind: str
    """A pool's kind, or `loop` or `tool`."""
    pool: str
    cause: Cause
    holder: str
    target: str
    site: str
    seconds: float
    """How long the trouble has lasted."""
    summary: str
    """The evidence, in a few sentences."""
    advice: str


@dataclass(frozen=True, slots=True)
class Snapshot:
    service_name: str
    time: float
    uptime: float
    pools: tuple[PoolSnapshot, ...]
    breakers: tuple[BreakerSnapshot, ...]
    tools: tuple[CallSnapshot, ...]
    agents: tuple[CallSnapshot, ...]
    requests: tuple[RequestSnapshot, ...]
    requests_in_flight: int
    dependencies: tuple[DependencySnapshot, ...]
    retries: tuple[RetrySnapshot, ...]
    loop_blocked_seconds: float
    cpu_seconds: float
    stalls: tuple[Stall, ...]
    """Root causes first."""
    adapters: Mapping[str, bool]

    def pool(self, name: str) -> PoolSnapshot:
        """The pool of this name. Raises `KeyError` if there is none."""
        return {pool.name: pool for pool in self.pools}[name]
