"""A seeded model of one worker's pool: Poisson arrivals, lognormal holds, a FIFO queue."""

import heapq
import math
import random
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from stallwatch import catalog

SIGMA = 1.0
NEVER = 1e9


@dataclass(frozen=True)
class Load:
    share: float
    """Demand, as a share of what the pool can serve at the usual hold time."""
    slowdown: float = 1.0


@dataclass(frozen=True)
class Pool:
    size: int
    hold: float = 2.0
    fails_fast: bool = False


class Steps:
    """A count that rises by one at each of `times`, and its integral."""

    def __init__(self, times: list[float]) -> None:
        self.times = sorted(times)
        self.sums = [0.0, *accumulate(self.times)]

    def count(self, now: float) -> int:
        return bisect_right(self.times, now)

    def area(self, now: float) -> float:
        count = self.count(now)
        return count * now - self.sums[count]


def simulate(
    pool: Pool, load: Callable[[float], Load], length: float, seed: str
) -> dict[str, Callable[[float], float]]:
    """The pool's metrics, each as a function of time."""
    chance, mu = random.Random(seed), math.log(pool.hold) - SIGMA**2 / 2
    free_at, now = [0.0] * pool.size, 0.0
    arrivals, grants, releases, refusals = [], [], [], []
    queue_starts: list[float] = []
    queue_ends: list[float] = []
    while (now := now + chance.expovariate(load(now).share * pool.size / pool.hold)) < length:
        granted = max(now, free_at[0])
        if granted > now:
            if pool.fails_fast:
                refusals.append(now)
                continue
            if queue_ends and queue_ends[-1] > now:
                queue_ends[-1] = granted
            else:
                queue_starts.append(now)
                queue_ends.append(granted)
        released = granted + chance.lognormvariate(mu, SIGMA) * load(granted).slowdown
        heapq.heapreplace(free_at, released)
        arrivals.append(now)
        grants.append(granted)
        releases.append(released)

    arrived, got, gave_back = Steps(arrivals), Steps(grants), Steps(releases)
    queued, drained = Steps(queue_starts), Steps(queue_ends)
    return {
        catalog.POOL_LIMIT.name: lambda t: pool.size,
        catalog.POOL_PENDING.name: lambda t: arrived.count(t) - got.count(t),
        catalog.POOL_ACQUIRED.name: got.count,
        catalog.POOL_FAILED.name: Steps(refusals).count,
        catalog.POOL_QUEUED_SECONDS.name: lambda t: queued.area(t) - drained.area(t),
        catalog.POOL_LEASED_SECONDS.name: lambda t: got.area(t) - gave_back.area(t),
    }
