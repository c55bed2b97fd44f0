"""Semaphores and limiters: which ones are bulkheads, and what to do when a permit comes back."""

from collections.abc import Callable
from typing import Any

from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import Lease
from stallwatch._ledger.pools import PoolState
from stallwatch._origins import origin_of


def track_if_bulkhead(
    hooks: Hooks, obj: Any, size: float, read: Callable[[Any], PoolState]
) -> None:
    """A semaphore of 0 is a signal and one of 1 a lock, and libraries' own are their business."""
    if size >= 2 and (origin := origin_of(obj)) and origin.direct:
        hooks.pool(obj, "bulkhead", read)


def granted(lease: Lease, _result: object) -> None:
    lease.grant()
