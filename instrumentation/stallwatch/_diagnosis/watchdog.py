"""The thread that looks at the process once a second, and diagnoses it when it has stalled."""

import dataclasses
import time
from collections import deque
from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any

from stallwatch._diagnosis import evidence
from stallwatch._diagnosis.explain import diagnose
from stallwatch._diagnosis.incidents import Incidents, Key
from stallwatch._diagnosis.stacks import Stacks
from stallwatch._diagnosis.trouble import LoopHistory, PoolHistory
from stallwatch._guard import Part
from stallwatch._ledger import activity, loops
from stallwatch._ledger.pools import pools
from stallwatch._records import Distribution, PoolSnapshot, Stall
from stallwatch._snapshot import Camera
from stallwatch._threads import Bell, start_thread
from stallwatch.catalog import LOOP_KIND, LOOP_POOL, TOOL_KIND

_HISTORY_EVERY = 2.0
_HISTORY_POINTS = 150
# A pass over all callers waits this many times as long as the last took. That caps its cost.
_REST_FACTOR = 300
_MAX_REST = 5.0
# Pools that fill together cross the line a moment apart. The root must not be left out.
_NEARLY = 0.7

on_stalls: list[Callable[[tuple[Stall, ...]], object]] = []
"""Called at each look during a stall, and once with nothing when the last one has ended."""


class Watchdog:
    def __init__(self, camera: Camera, stall_after: float) -> None:
        self._camera, self._stall_after = camera, stall_after
        self._interval = max(0.05, min(1.0, stall_after / 10))
        self._pools: dict[str, PoolHistory] = {}
        self._loop = LoopHistory(stall_after)
        self._incidents = Incidents(stall_after)
        self._lasting: set[Key] = set()
        self._history: deque[dict[str, Any]] = deque(maxlen=_HISTORY_POINTS)
        self._silences: list[evidence.Silence] = []
        self._next_diagnosis = self._next_history = self._next_listening = 0.0
        camera.stalls = lambda: self._incidents.stalls if self._part.up else ()
        self.views: dict[str, Callable[[], Any]] = {
            "state": self._state,
            "history": lambda: list(self._history),
            "stacks": lambda: Stacks().dump(),
            "incident-stacks": lambda: [
                {"began": each.began, "stacks": each.stacks}
                for each in list(self._incidents.recent)
            ],
        }
        self._stopping = Bell()
        self._part = Part("diagnosis")
        self._part.register()
        self._wait_for_thread = start_thread("stallwatch-watchdog", self._run)

    def stop(self) -> None:
        self._stopping.ring()
        self._wait_for_thread()

    def _run(self) -> None:
        while not self._stopping.wait(self._interval * (2 if self._is_resting() else 1)):
            try:
                self._look()
            except Exception as error:
                # Unlike a hook, a look that fails leaves no count wrong, so we keep looking.
                self._part.fault(error)

    def _is_resting(self) -> bool:
        """An idle process is looked at half as often."""
        is_calm = not self._lasting and not self._loop.seconds
        return is_calm and all(history.is_idle for history in self._pools.values())

    def _look(self) -> None:
        snapshots, now = self._camera.pools(), monotonic()
        self._follow(now, snapshots)
        silences = self._find_silences(now)
        lasting: dict[Key, float] = {
            (each.kind, each.name): self._pools[each.name].seconds
            for each in snapshots
            if self._pools[each.name].is_stalled
        }
        if self._loop.is_stalled or (lasting and self._loop.seconds >= self._stall_after * _NEARLY):
            lasting[LOOP_KIND, LOOP_POOL] = self._loop.seconds
        else:
            lasting |= {(TOOL_KIND, silence.tool): silence.quiet for silence in silences}

        before = self._incidents.stalls
        if not lasting and not before:
            self._lasting.clear()
            return
        is_new, self._lasting = bool(lasting.keys() - self._lasting), set(lasting)
        fresh: tuple[Stall, ...] = ()
        if lasting and (is_new or now >= self._next_diagnosis):
            fresh = self._diagnose(now, silences)
        lasting |= {(stall.kind, stall.pool): stall.seconds for stall in fresh}
        backlog = sum(each.pending for each in snapshots)
        self._incidents.update(lasting, fresh, lambda: Stacks().dump(), backlog)
        for listener in on_stalls:
            listener(self._incidents.stalls)

    def _follow(self, now: float, snapshots: tuple[PoolSnapshot, ...]) -> None:
        known, self._pools = self._pools, {}
        for snapshot in snapshots:
            history = known.get(snapshot.name) or PoolHistory(self._stall_after)
            history.add(now, snapshot)
            self._pools[snapshot.name] = history
            if account := pools.accounts.get(snapshot.name):
                account.peak_rate = history.peak_rate
        self._loop.add(now, self._camera.loop_blocked_seconds())
        if now >= self._next_history:
            self._next_history = now + _HISTORY_EVERY * 0.9
            levels = {each.name: (each.leased, each.limit, each.pending) for each in snapshots}
            point = {"time": time.time(), "pools": levels, "in_flight": len(activity.open_requests)}
            self._history.append(point)

    def _find_silences(self, now: float) -> list[evidence.Silence]:
        if now >= self._next_listening:
            started = time.thread_time()
            troubled = {name for name, each in self._pools.items() if each.is_in_trouble}
            self._silences = evidence.find_silences(now, self._stall_after, troubled)
            self._next_listening = now + _rest_after(started)
        return self._silences

    def _diagnose(self, now: float, silences: list[evidence.Silence]) -> tuple[Stall, ...]:
        started = time.thread_time()
        histories = self._pools.values()
        any_stalled = any(history.is_stalled for history in histories)
        troubles = [
            history.trouble()
            for history in histories
            if any_stalled and history.is_stalling(self._stall_after * _NEARLY)
        ]
        heartbeats = [each for each in list(loops.heartbeats.values()) if each.blocked_for(now)]
        blocked = None
        if heartbeats and self._loop.seconds >= self._stall_after * _NEARLY:
            blocked = max(heartbeats, key=lambda each: each.blocked_for(now)), self._loop.seconds
        found = evidence.gather(now, self._stall_after, troubles, blocked, silences, Stacks())
        filling = {name for name, history in self._pools.items() if history.is_stalling(0)}
        filling -= {trouble.pool.name for trouble in troubles}
        stalls = diagnose(dataclasses.replace(found, filling=frozenset(filling)))
        for trouble in troubles:
            self._pools[trouble.pool.name].call_stalled()
        self._next_diagnosis = now + max(self._interval * 1.5, _rest_after(started))
        return stalls

    def _state(self) -> dict[str, Any]:
        return {
            "snapshot": _plain(self._camera.snapshot()),
            "stall_after": self._stall_after,
            "incidents": [
                {"began": each.began, "ended": each.ended, "stalls": _plain(each.stalls())}
                for each in list(self._incidents.recent)
            ],
        }


def _rest_after(started: float) -> float:
    return min((time.thread_time() - started) * _REST_FACTOR, _MAX_REST)


def _plain(value: Any) -> Any:
    if isinstance(value, Distribution):
        return {"counts": value.counts, "total": value.total}
    if dataclasses.is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, tuple | list) else value
