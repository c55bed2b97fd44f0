"""Finds the exhausted pool that stalls a service, and who holds it."""

from stallwatch._records import PoolSnapshot, Snapshot, Stall
from stallwatch._runtime import instrument, snapshot, uninstrument
from stallwatch._tools import agent, tool
from stallwatch._watch import watch

__all__ = [
    "PoolSnapshot",
    "Snapshot",
    "Stall",
    "agent",
    "instrument",
    "snapshot",
    "tool",
    "uninstrument",
    "watch",
]
