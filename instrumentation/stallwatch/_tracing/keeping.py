"""Which traces are worth sending, and how many. Every rate is for one worker."""

from time import monotonic
from typing import NamedTuple

from stallwatch._ledger.activity import Activity
from stallwatch._tracing.notes import Story


class Rate(NamedTuple):
    per_second: float
    burst: float


LIVE = Rate(3, 10)
LIVE_IN_A_STALL = Rate(5, 10)
LATE = Rate(10, 100)
"""For each kind of trouble, so that a flood of one does not hide the others."""
STUCK = Rate(5, 20)

QUEUED_AFTER = 0.01
GRAVE_WAIT = 0.1
_SLOW_MARGIN = 0.05
_SLOW_WHILE_LEARNING = 0.1
_LEARN_FROM = 20
_MEMORY = 100
_MAX_PACES = 2000


class Allowance:
    """A token bucket. It takes no lock: a race between threads costs one trace more or less."""

    def __init__(self, rate: Rate) -> None:
        self._per_second, self._burst = rate
        self._tokens, self._filled = rate.burst, monotonic()

    def take(self, is_urgent: bool = True) -> bool:
        """Half of the burst is held back for what is urgent."""
        now = monotonic()
        tokens = min(self._burst, self._tokens + (now - self._filled) * self._per_second)
        is_allowed = tokens >= (1 if is_urgent else self._burst / 2)
        self._tokens, self._filled = tokens - is_allowed, now
        return is_allowed


class Pace:
    """How long one route or tool usually takes: a moving mean and mean deviation."""

    __slots__ = ("count", "deviation", "mean")

    def __init__(self) -> None:
        self.count = 0
        self.mean = self.deviation = 0.0

    def lateness(self, seconds: float) -> float:
        """Learns from `seconds`. Above 1 means unusually slow."""
        mean, count, learnt = self.mean, self.count, seconds
        if count < _LEARN_FROM:
            limit = _SLOW_WHILE_LEARNING
        else:
            limit = mean + max(mean, 4 * self.deviation, _SLOW_MARGIN)
            if seconds > limit:
                learnt = limit  # An outlier must not raise the bar for the next one.
        if count < _MEMORY:
            self.count = count = count + 1
        self.mean += (learnt - mean) / count
        self.deviation += (abs(learnt - self.mean) - self.deviation) / count
        return seconds / limit


class Keeper:
    """Decides, when a skipped request has ended, whether to send it after all."""

    def __init__(self) -> None:
        self._allowances = {why: Allowance(LATE) for why in ("failed", "queued", "slow")}
        self._paces: dict[object, Pace] = {}

    def reason(self, story: Story, root: Activity, seconds: float) -> str:
        # There is one histogram for each route and status, or tool and outcome.
        pace = self._paces.get(root.histogram)
        if pace is None:
            if len(self._paces) >= _MAX_PACES:
                self._paces.clear()
            pace = self._paces[root.histogram] = Pace()
        lateness = pace.lateness(seconds)
        if story.was_stuck:
            return "stuck"
        if story.trouble and self._allowances[story.trouble].take(story.is_grave):
            return story.trouble
        return "slow" if lateness > 1 and self._allowances["slow"].take(lateness > 2) else ""


def flag(story: Story, trouble: str, is_grave: bool = False) -> None:
    """Note a reason to keep the story. The gravest counts, and then failure before queueing."""
    if (is_grave, trouble == "failed") >= (story.is_grave, story.trouble == "failed"):
        story.trouble, story.is_grave = trouble, is_grave
