"""Measures how long event loops are blocked, by how late a timer fires.

A timer inside the loop costs less than a ping from another thread, and still measures a C call
that holds the GIL.
"""

import asyncio
import contextvars
import threading
import weakref
from time import monotonic, thread_time

from stallwatch._ledger.meters import wake
from stallwatch._ledger.owners import note_loop

_INTERVAL = 0.15
# A block is seen only from when the timer is due, and one is often followed by the next.
_INTERVAL_AFTER_A_BLOCK = 0.01
# Shorter delays are the ordinary lag of a busy loop.
_BLOCKED_AFTER = 0.1
# Being woken is most of what an idle process spends. A new task, such as a request, ends the rest.
_INTERVAL_AT_REST = 0.5
_REST_AFTER = 5.0
_BUSY_SHARE = 0.02


class Heartbeat:
    """Make it on the loop's own thread."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = weakref.ref(loop)
        self.thread = threading.get_ident()
        self._key = id(loop)
        # An empty context, so that the timer keeps none of the application's values alive.
        self._context = contextvars.Context()
        self._due = self._last_beat = self._last_active = monotonic()
        self._cpu = thread_time()
        self.is_resting = False
        self._timer: asyncio.TimerHandle | None = None
        heartbeats[self._key] = self
        self._beat()
        wake()

    def blocked_for(self, now: float) -> float:
        loop = self.loop()
        late = now - self._due
        return late if self._is_blocked(late) and loop and loop.is_running() else 0.0

    def stop(self) -> None:
        if heartbeats.get(self._key) is self:
            del heartbeats[self._key]
        if self._timer and self.thread == threading.get_ident():
            self._timer.cancel()
        self._timer = None

    def rouse(self) -> None:
        loop = self.loop()
        if self._timer and loop is asyncio._get_running_loop():
            self._timer.cancel()
            self._last_active = monotonic()
            self._beat()

    def settle(self) -> float:
        """Move a block that has just ended into the total. Returns the time to the next beat."""
        now = monotonic()
        late = now - self._due
        blocked = late if self._is_blocked(late) else 0.0
        interval = _INTERVAL_AT_REST if self.is_resting else _INTERVAL
        if blocked:
            interval, self._last_active = _INTERVAL_AFTER_A_BLOCK, now
        # Atomic.
        self._due = now + interval
        _total.finished += blocked
        return interval

    def _is_blocked(self, late: float) -> bool:
        return late > _BLOCKED_AFTER and self._key not in _starting

    def _beat(self) -> None:
        loop = self.loop()
        if loop is not None and heartbeats.get(self._key) is self:
            self.is_resting = self._has_been_idle()
            self._timer = loop.call_later(self.settle(), self._beat, context=self._context)

    def _has_been_idle(self) -> bool:
        now, cpu = monotonic(), thread_time()
        if cpu - self._cpu > _BUSY_SHARE * (now - self._last_beat):
            self._last_active = now
        self._cpu, self._last_beat = cpu, now
        return now - self._last_active > _REST_AFTER


class _Total:
    finished = highest = 0.0


heartbeats: dict[int, Heartbeat] = {}
_total = _Total()
_starting: set[int] = set()


def server_is_starting() -> int:
    """Loading the application or a model holds up no request. Returns the loop's key."""
    key = id(asyncio.get_running_loop())
    _starting.add(key)
    return key


def server_has_started(key: int, _result: object) -> None:
    if key in _starting and (heartbeat := heartbeats.get(key)):
        heartbeat.settle()
    _starting.discard(key)


def blocked_seconds(now: float) -> float:
    # In this order, a block that ends meanwhile is missed once, and never counted twice.
    finished = _total.finished
    ongoing = 0.0
    for heartbeat in list(heartbeats.values()):
        loop = heartbeat.loop()
        if loop is None or loop.is_closed():
            heartbeat.stop()
        ongoing += heartbeat.blocked_for(now)
    _total.highest = max(_total.highest, finished + ongoing)
    return _total.highest


def reset() -> None:
    note_loop(None)
    heartbeats.clear()
    _starting.clear()
    _total.finished = _total.highest = 0.0
