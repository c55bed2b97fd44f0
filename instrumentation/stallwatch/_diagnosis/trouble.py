"""Follows pools and the loop from snapshot to snapshot: is this a stall, and what is usual?"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

from stallwatch._diagnosis.facts import Pace, Trouble
from stallwatch._records import Distribution, HolderSnapshot, PoolSnapshot

_QUEUED_SHARE = 0.8
_REJECTED_SHARE = 0.05
_USUAL_SAMPLES = 300
_PEAK_WINDOW = 10.0


class _Point(NamedTuple):
    time: float
    pool: PoolSnapshot

    @property
    def turned_away(self) -> int:
        return self.pool.failed["timeout"] + self.pool.failed["rejected"]

    @property
    def attempts(self) -> int:
        return self.pool.acquired + sum(self.pool.failed.values()) + self.pool.pending


class PoolHistory:
    def __init__(self, stall_after: float) -> None:
        self._stall_after = stall_after
        # A queue that drains for a moment is still the same stall.
        self._patience = stall_after * 0.3
        self._window: deque[_Point] = deque()
        self._began: _Point | None = None
        self._last_trouble = self._last_stalled = 0.0
        self._usual: dict[tuple[str, str], deque[tuple[float, int]]] = {}
        self._attempts: deque[tuple[float, int]] = deque()
        self.peak_rate = 0.0
        self.is_stalled = self.is_idle = False
        self.is_in_trouble = False
        """Whether it queued or rejected since the snapshot before."""

    def add(self, now: float, pool: PoolSnapshot) -> None:
        point = _Point(now, pool)
        if not self._window:
            # The pool may have been in trouble from its first moment.
            age = max(pool.oldest_wait, pool.queued_seconds, 1e-3)
            self._window.append(_Point(now - min(age, self._stall_after), _at_birth(pool)))
        last = self._window[-1]
        self._window.append(point)
        while now - self._window[1].time >= self._stall_after:
            self._window.popleft()
        if self._began is None:
            self._learn(last.pool, pool)
        self._note_rate(point)

        self.is_in_trouble = (
            pool.queued_seconds - last.pool.queued_seconds >= (now - last.time) / 2
            or point.turned_away > last.turned_away
            or (self._began is not None and _is_lost(pool))
        )
        if self.is_in_trouble:
            self._last_trouble = now
            self._began = self._began or last
        elif now - self._last_trouble > max(self._patience, self._rejection_gap()):
            self._began = None

        self.is_idle = self._began is None and not pool.pending and point.attempts == last.attempts
        if self.is_stalling(self._stall_after):
            self.call_stalled()
        elif (
            self._began is None or now - self._last_stalled > self._patience + self._rejection_gap()
        ):
            self.is_stalled = False

    def call_stalled(self) -> None:
        """Count it as stalled a little early, because it is part of another pool's stall."""
        self.is_stalled, self._last_stalled = True, self._window[-1].time

    def is_stalling(self, seconds: float) -> bool:
        """Whether it has been queueing or rejecting for this long, and is not just draining."""
        if self._began is None or not self.is_in_trouble or self.seconds < seconds:
            return False
        first, last = self._episode()[0], self._window[-1]
        turned_away = last.turned_away - first.turned_away
        queued = last.pool.queued_seconds - first.pool.queued_seconds
        if turned_away >= max(2, _REJECTED_SHARE * (last.attempts - first.attempts)):
            return True
        is_queueing = queued >= _QUEUED_SHARE * (last.time - first.time)
        return _is_lost(last.pool) or (is_queueing and not self._is_draining())

    def trouble(self) -> Trouble:
        first, last = self._episode()[0], self._window[-1]
        before = _by_holder(first.pool)
        slot_time = max(last.pool.leased_seconds - first.pool.leased_seconds, 1e-9)
        return Trouble(
            pool=last.pool,
            seconds=self.seconds,
            released=last.pool.hold.count - first.pool.hold.count,
            turned_away=last.turned_away - first.turned_away,
            connect_failures=last.pool.connect_failures - self._start().pool.connect_failures,
            paces={
                key: self._pace(key, before.get(key, _NOTHING_YET), holder, slot_time)
                for key, holder in _by_holder(last.pool).items()
            },
        )

    def _start(self) -> _Point:
        return self._began or self._window[-1]

    @property
    def seconds(self) -> float:
        """How long the trouble has lasted."""
        return self._window[-1].time - self._start().time

    def _episode(self) -> list[_Point]:
        """The part of the window since the trouble began."""
        return [point for point in self._window if point.time >= self._start().time]

    def _rejection_gap(self) -> float:
        """Rejections come in bursts, with nothing to see in between."""
        is_rejecting = self._window[-1].turned_away > self._window[0].turned_away
        return self._stall_after * 0.6 if is_rejecting else 0.0

    def _is_draining(self) -> bool:
        points = self._episode()
        first, last = points[0], points[-1]
        released = last.pool.hold.count - first.pool.hold.count
        early = points[: len(points) // 2 + 1]
        peak = max(range(len(early)), key=lambda index: early[index].pool.pending)
        since_peak = [point.pool.pending for point in points[peak:]]
        shrunk = since_peak[0] - last.pool.pending
        # A steady queue wobbles too. Only one at its lowest, by more than a wobble, is shrinking.
        if released and shrunk >= max(1, released / 10) and last.pool.pending == min(since_peak):
            return True
        # A batch of long jobs moves in waves, with no arrivals and nothing to see in between.
        hold, hold_before = last.pool.hold, self._start().pool.hold
        finished = hold.count - hold_before.count
        return (
            finished >= (last.pool.limit or 1) / 2
            and last.attempts == first.attempts
            and last.pool.oldest_lease < 2 * (hold.total - hold_before.total) / finished
        )

    def _learn(self, before: PoolSnapshot, pool: PoolSnapshot) -> None:
        if pool.hold.counts == before.hold.counts:
            return
        earlier = _by_holder(before)
        for key, holder in _by_holder(pool).items():
            was = earlier.get(key, _NOTHING_YET)
            if (count := holder.calm - was.calm) > 0 and holder.timed_out == was.timed_out:
                samples = self._usual.setdefault(key, deque(maxlen=_USUAL_SAMPLES))
                samples.append(((holder.calm_seconds - was.calm_seconds) / count, count))

    def _pace(
        self, key: tuple[str, str], was: HolderSnapshot, holder: HolderSnapshot, slot_time: float
    ) -> Pace:
        released = holder.released - was.released
        return Pace(
            usual=_weighted_median(sorted(self._usual.get(key, ()))),
            recent=(holder.released_seconds - was.released_seconds) / released
            if released
            else None,
            timing_out=holder.timed_out - was.timed_out > released / 2,
            share=(holder.seconds - was.seconds) / slot_time,
        )

    def _note_rate(self, point: _Point) -> None:
        self._attempts.append((point.time, point.attempts))
        while len(self._attempts) > 2 and point.time - self._attempts[1][0] >= _PEAK_WINDOW:
            self._attempts.popleft()
        then, attempts = self._attempts[0]
        if point.time - then >= 1:
            rate = (point.attempts - attempts) / (point.time - then)
            is_full_window = point.time - then >= _PEAK_WINDOW
            # Until there are ten seconds to go by, the rate so far is the best that we have.
            self.peak_rate = max(self.peak_rate, rate) if is_full_window else rate


class LoopHistory:
    """One long block and many short ones in a row are the same stall."""

    def __init__(self, stall_after: float) -> None:
        self._stall_after = stall_after
        self._last: tuple[float, float] | None = None
        self._began: float | None = None
        self._last_blocked = 0.0

    def add(self, now: float, blocked_seconds: float) -> None:
        then, before = self._last or (now - blocked_seconds, 0.0)
        self._last = (now, blocked_seconds)
        blocked = blocked_seconds - before
        if blocked > 0 and blocked >= (now - then) / 2:
            self._last_blocked = now
            self._began = self._began or now - blocked
        elif now - self._last_blocked > self._stall_after * 0.3:
            self._began = None

    @property
    def seconds(self) -> float:
        return self._last_blocked - self._began if self._began else 0.0

    @property
    def is_stalled(self) -> bool:
        return self.seconds >= self._stall_after


_NOTHING_YET = HolderSnapshot("", "", leases=0, released=0, seconds=0.0, timeouts=None)


def _by_holder(pool: PoolSnapshot) -> dict[tuple[str, str], HolderSnapshot]:
    return {(holder.holder, holder.target): holder for holder in pool.holders}


def _is_lost(pool: PoolSnapshot) -> bool:
    """With every slot leaked, the trouble goes on even while nobody happens to be asking."""
    return bool(pool.limit) and pool.leaked >= (pool.limit or 0)


def _at_birth(pool: PoolSnapshot) -> PoolSnapshot:
    nothing = Distribution((), 0.0, {})
    return replace(
        pool,
        pending=0,
        acquired=0,
        connect_failures=0,
        queued_seconds=0.0,
        leased_seconds=0.0,
        failed=dict.fromkeys(pool.failed, 0),
        hold=nothing,
        holders=(),
    )


def _weighted_median(samples: list[tuple[float, int]]) -> float | None:
    """The median, so that the slow calls just before a queue forms do not become the usual."""
    half = sum(count for _, count in samples) / 2
    for value, count in samples:
        half -= count
        if half <= 0:
            return value
    return None
