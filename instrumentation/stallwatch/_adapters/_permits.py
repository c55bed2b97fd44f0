"""Semaphores, limiters and locks: which are bulkheads, and what to do when a permit comes back."""

import math
from collections.abc import Callable
from typing import Any

from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import HELD, Lease, last_lease
from stallwatch._ledger.pools import Pool, PoolState, pools
from stallwatch._origins import Origin, origin_of


class Permits:
    """Reads a semaphore. Most kinds do not remember how many permits they began with."""

    def __init__(self, size: int, pending: Callable[[Any], int]) -> None:
        self.size, self.named = size, False
        self._pending = pending

    def __call__(self, semaphore: Any) -> PoolState:
        if math.isinf(self.size):
            return PoolState(None)
        return PoolState(self.size, self.size - semaphore._value, pending=self._pending(semaphore))


def bulkhead_origin(obj: Any, size: float) -> Origin | None:
    """A semaphore of 0 is a signal and one of 1 a lock, and libraries' own are their business."""
    origin = origin_of(obj) if size >= 2 else None
    return origin if origin is not None and origin.direct else None


def track_semaphores(hooks: Hooks, cls: type, bound: str, pending: Callable[[Any], int]) -> None:
    """`bound` is the attribute in which a bounded semaphore keeps its size."""

    def made(semaphore: Any) -> None:
        if bulkhead_origin(semaphore, semaphore._value):
            hooks.pool(semaphore, "bulkhead", Permits(semaphore._value, pending))

    def watch(semaphore: Any, name: str) -> None:
        size = getattr(semaphore, bound, None) or semaphore._value
        pool = hooks.pool(semaphore, "bulkhead", Permits(size, pending), name=name)
        if isinstance(pool.read, Permits):
            pool.read.named = True

    hooks.after(cls, "__init__", made)
    hooks.watchable(cls, watch)


def granted(lease: Lease, _result: object) -> None:
    lease.grant()


def is_asking(pool: Pool) -> bool:
    """Whether the caller is inside this pool's `acquire`, which may call its other methods."""
    lease = last_lease.get()
    return lease is not None and lease.pool is pool and lease.state < HELD


def released(semaphore: Any, n: int = 1) -> None:
    pool = pools.by_id.get(id(semaphore))
    if pool is None or is_asking(pool):
        return
    while n > 0 and pool.release():
        n -= 1
    if n > 0:
        _resize(pool, semaphore)


def _resize(pool: Pool, semaphore: Any) -> None:
    """A permit came back that we never saw taken."""
    permits = pool.read
    if isinstance(permits, Permits) and semaphore._value > permits.size:
        if permits.named:
            permits.size = semaphore._value  # Some were out when `watch` counted them.
        else:
            pool.forget()  # It counts events.
