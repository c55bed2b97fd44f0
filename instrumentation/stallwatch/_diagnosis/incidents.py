"""Keeps a diagnosis steady, logs when a stall begins and ends, and remembers the last few."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from stallwatch._guard import log
from stallwatch._records import Stall
from stallwatch._words import duration

MAX_INCIDENTS = 5
_MAX_STALLS_PER_INCIDENT = 50
_RECOVERING = "Slots are turning over again, so it may be recovering. Before that: "

Key = tuple[str, str]
"""A stall's kind and pool."""


@dataclass
class Incident:
    """One unbroken stretch of time with at least one stall."""

    began: float
    stacks: dict[str, Any]
    ended: float | None = None
    latest: dict[Key, dict[str, Stall]] = field(default_factory=dict)
    looks: Counter[tuple[Key, str]] = field(default_factory=Counter)

    def note(self, stall: Stall) -> None:
        key = (stall.kind, stall.pool)
        has_room = key in self.latest or len(self.latest) < _MAX_STALLS_PER_INCIDENT
        if has_room and not stall.summary.startswith(_RECOVERING):
            self.latest.setdefault(key, {})[stall.cause] = stall
            self.looks[key, stall.cause] += 1

    def stalls(self) -> list[Stall]:
        """Each with the cause that it had for longest, since a recovery looks like overload."""
        stalls = [
            max(causes.copy().values(), key=lambda stall: self.looks[key, stall.cause])
            for key, causes in self.latest.copy().items()
        ]
        return sorted(stalls, key=lambda stall: stall.cause == "other_pool")


class Incidents:
    def __init__(self, stall_after: float) -> None:
        # Callers with several steps queue again for each, so a backlog is slow to start shrinking.
        self._patience = stall_after * 3
        self._overloaded_from: dict[Key, float] = {}
        self.recent: deque[Incident] = deque(maxlen=MAX_INCIDENTS)
        self.stalls: tuple[Stall, ...] = ()
        self._backlog = 0
        self._challengers: dict[Key, tuple[str, ...]] = {}

    def update(
        self,
        lasting: dict[Key, float],
        fresh: tuple[Stall, ...],
        take_stacks: Callable[[], dict[str, Any]],
        backlog: int = 0,
    ) -> None:
        """`lasting` has the age of every stall that goes on, and `fresh` any new diagnoses.

        `backlog` is the number of callers in all queues.
        """
        is_shrinking = backlog < self._backlog
        self._backlog = backlog if fresh else self._backlog
        before = {(stall.kind, stall.pool): stall for stall in self.stalls}
        current = {
            (s.kind, s.pool): self._steady(before.get((s.kind, s.pool)), s, is_shrinking)
            for s in fresh
        }
        for key in before.keys() & lasting.keys() - current.keys():
            current[key] = replace(before[key], seconds=lasting[key])
        for key in before.keys() - current.keys():
            self._challengers.pop(key, None)
            self._overloaded_from.pop(key, None)
        # Published before anything is logged, since a log handler may be what is stuck.
        self.stalls = tuple(sorted(current.values(), key=_root_first))

        if current and not before:
            self.recent.appendleft(Incident(time.time() - max(lasting.values()), take_stacks()))
        for stall in self.stalls if fresh else ():
            self.recent[0].note(stall)
        for stall in self.stalls:
            is_news = (stall.kind, stall.pool) not in before and stall.cause != "other_pool"
            if is_news and (stall.cause != "blocked_loop" or stall is self.stalls[0]):
                log.warning(
                    "stallwatch: stall (%s). %s %s", stall.cause, stall.summary, stall.advice
                )
        if before and not current:
            incident = self.recent[0]
            incident.ended = time.time()
            root = incident.stalls()[0]
            log.warning(
                "stallwatch: the stall of `%s` (%s) ended after %s.",
                *(root.pool, root.cause, duration(incident.ended - incident.began)),
            )

    def _steady(self, old: Stall | None, new: Stall, is_shrinking: bool) -> Stall:
        """One look can catch holders between two steps, so a change needs two in a row."""
        key, labels = (new.kind, new.pool), _labels(new)
        # A pool that works off the backlog of a healed stall looks overloaded. It is that only if
        # the backlog then fails to shrink for a good while.
        since = self._overloaded_from.pop(key, new.seconds)
        if old is not None and old.cause not in ("overload", "unknown") and new.cause == "overload":
            self._overloaded_from[key] = since = new.seconds if is_shrinking else since
            if new.seconds - since >= self._patience:
                return new
            summary = old.summary.removeprefix(_RECOVERING)
            return replace(old, seconds=new.seconds, summary=_RECOVERING + summary)
        challenger, self._challengers[key] = self._challengers.get(key), labels
        if old is None or labels in (_labels(old), challenger):
            return new
        is_new_cause_twice = challenger is not None and old.cause != new.cause == challenger[0]
        return new if is_new_cause_twice else replace(old, seconds=new.seconds)


def _labels(stall: Stall) -> tuple[str, ...]:
    return stall.cause, stall.holder, stall.target, stall.site


def _root_first(stall: Stall) -> tuple[bool, bool, bool, float]:
    return stall.kind != "loop", stall.cause == "other_pool", stall.kind == "tool", -stall.seconds
