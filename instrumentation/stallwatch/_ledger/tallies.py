"""What each holder has done with a pool, and how long the calls to each dependency took."""

from stallwatch._ledger.meters import Histogram, Table
from stallwatch._records import Timeouts

MAX_DEPENDENCY_SERIES = 200
MAX_UNCOUNTED = 128

dependencies: Table[Histogram] = Table(Histogram, MAX_DEPENDENCY_SERIES)


class Tally:
    """One holder's finished leases of a pool, towards one target. The pool has the open ones."""

    __slots__ = (
        *("calm", "calm_seconds", "highest", "holds", "is_outbound", "site", "target"),
        *("timed_out", "timeouts", "uncounted"),
    )

    def __init__(self, is_outbound: bool) -> None:
        self.is_outbound = is_outbound
        self.site: str | None = None
        """The line of its first lease."""
        self.target: str | None = None
        """That of its first lease. Past the cap on names, the others' can differ."""
        self.timeouts: Timeouts | None = None
        self.holds = Histogram()
        self.uncounted: list[float] = []
        """How long the latest uneventful leases were held. They cost less to count together."""
        self.calm, self.calm_seconds = 0, 0.0
        """The leases that ended while nobody queued."""
        self.timed_out = 0
        self.highest = 0.0
        """The most seconds that a reader has reported."""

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
        self.calm += count
        self.calm_seconds += seconds

        if self.is_outbound and self.target:
            dependencies[self.target, "ok"].observe_all(holds)
