"""Finds the exhausted pool that stalls a service, and who holds it."""

from stallwatch._ledger.pools import PoolState
from stallwatch._records import PoolSnapshot, Snapshot, Stall
from stallwatch._runtime import instrument, snapshot, uninstrument
from stallwatch._tools import agent, tool
from stallwatch._tracking import Breaker, Lease, Pool, track_breaker, track_pool
from stallwatch._watch import watch

__all__ = [
    "Breaker",
    "Lease",
    "Pool",
    "PoolSnapshot",
    "PoolState",
    "Snapshot",
    "Stall",
    "agent",
    "instrument",
    "snapshot",
    "tool",
    "track_breaker",
    "track_pool",
    "uninstrument",
    "watch",
]
