"""What each holder has done with a pool, and how long the calls to each dependency took."""

from stallwatch._ledger.meters import Histogram, Table
from stallwatch._records import HolderSnapshot, Timeouts

MAX_DEPENDENCY_SERIES = 200
MAX_UNCOUNTED = 128

dependencies: Table[Histogram] = Table(Histogram, MAX_DEPENDENCY_SERIES)


class Tally:
    """One holder's finished leases of a pool, towards one target. The pool has the open ones."""

    __slots__ = (
        *("calm", "calm_seconds", "holds", "is_outbound", "last_read", "released"),
        *("released_seconds", "site", "target", "timed_out", "timeouts", "uncounted"),
    )

    def __init__(self, holds: Histogram, is_outbound: bool) -> None:
        """`holds` is the whole pool's."""
        self.holds, self.is_outbound = holds, is_outbound
        self.site: str | None = None
        """The line of its first lease."""
        self.target: str | None = None
        """That of its first lease. Past the cap on names, the others' can differ."""
        self.timeouts: Timeouts | None = None
        self.released, self.released_seconds = 0, 0.0
        self.uncounted: list[float] = []
        """How long the latest uneventful leases were held. They cost less to count together."""
        self.calm, self.calm_seconds = 0, 0.0
        """The leases that ended while nobody queued."""
        self.timed_out = 0
        self.last_read: HolderSnapshot | None = None

    def count(self) -> None:
        fresh: list[float] = []  # Making it can run the collector.
        # Atomic.
        holds, self.uncounted = self.uncounted, fresh
        if not holds:
            return
        holds.sort()
        self.holds.observe_all(holds)
        count, seconds = len(holds), sum(holds)
        # Atomic.
        self.released += count
        self.released_seconds += seconds
        self.calm += count
        self.calm_seconds += seconds

        if self.is_outbound and self.target:
            dependencies[self.target, "ok"].observe_all(holds)
