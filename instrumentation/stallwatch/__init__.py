"""Finds the exhausted pool that stalls a service, and who holds it."""

from importlib import import_module
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from stallwatch._ledger.pools import PoolState
    from stallwatch._records import PoolSnapshot, Snapshot, Stall
    from stallwatch._runtime import instrument, snapshot, uninstrument
    from stallwatch._tools import agent, tool
    from stallwatch._tracking import Breaker, Lease, Pool, track_breaker, track_pool
    from stallwatch._watch import watch
else:
    # Imported on first use, so that `stallwatch run` and the other commands start without them.
    _HOMES = {
        "_ledger.pools": ("PoolState",),
        "_records": ("PoolSnapshot", "Snapshot", "Stall"),
        "_runtime": ("instrument", "snapshot", "uninstrument"),
        "_tools": ("agent", "tool"),
        "_tracking": ("Breaker", "Lease", "Pool", "track_breaker", "track_pool"),
        "_watch": ("watch",),
    }

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'stallwatch' has no attribute {name!r}")
        # All at once, so that none is left to be imported in the middle of a request.
        for home, names in _HOMES.items():
            module = import_module(f"stallwatch.{home}")
            globals().update({each: getattr(module, each) for each in names})
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
