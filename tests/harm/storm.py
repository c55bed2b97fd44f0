"""Uses a pool as roughly as it can: cancellations, timeouts, collections, signals and forks."""

import asyncio
import contextlib
import gc
import os
import random
import signal
import sys
import time
import warnings

import stallwatch
from stallwatch._serving.samples import samples
from stallwatch.catalog import METRICS
from tests.adapters.callers import Callers, in_thread, is_async
from tests.adapters.rigs import PsycopgAsync
from tests.support import until

SIZE, CALLERS = 3, 8
POOL_TIMEOUT = 0.01
MAX_NESTED_HANDLERS = 3


class Storm:
    def __init__(self, rig, seed=0):
        self.rig, self.entered, self.attempts = rig, 0, 0
        self._random = random.Random(seed)
        self._counters, self._handlers = {}, 0
        # For handlers and finalizers. A real pool has a lock of its own, which they could not take.
        self._aside = stallwatch.track_pool(self, "aside")

    async def blow(self, rounds):
        """Each of the callers tries for a slot this many times."""
        self.rig.http.release()
        call = self._tasks if is_async(self.rig) else lambda n: in_thread(lambda: self._thread(n))
        with self._interruptions():
            callers = asyncio.gather(*(call(rounds) for _ in range(CALLERS)))
            forks_at = 0
            while not callers.done():
                self._check_counters()
                gc.collect(0)
                if self.attempts >= forks_at:
                    forks_at += CALLERS * 20
                    await self._fork()
                await asyncio.wait([callers], timeout=0.02)
            await callers
        self.rig.http.released.clear()

    async def check_against_the_library(self):
        """What we call free must be just what the library will hand out."""
        with contextlib.suppress(AssertionError):
            await until(lambda: not any(_open_leases(each) for each in _pools()), timeout=10)
        self._check_counters()
        assert not any(each.in_flight for each in stallwatch.snapshot().tools)
        assert not any(each.pending for each in _pools())
        assert sum(each.acquired for each in _pools()) >= self.entered > 0
        # Some libraries do lose a slot to a cancellation.
        lost, never_returned = (
            max(each.leased for each in _pools()),
            max(map(_open_leases, _pools())),
        )
        assert never_returned <= lost
        assert not lost or self.rig.when_full != "overflows"
        if isinstance(self.rig, PsycopgAsync) and not await self._has_every_connection():
            return

        self.rig.timeout, callers = 60, Callers(self.rig)
        try:
            await callers.fill(SIZE - lost)
            await until(lambda: max(each.leased for each in _pools()) == SIZE)
            assert max(map(_open_leases, _pools())) == SIZE - lost + never_returned
            if self.rig.when_full != "overflows":
                (extra,) = callers.start(1)
                await until(lambda: extra.done() or sum(each.pending for each in _pools()) == 1)
                assert len(callers.inside) == SIZE - lost
        finally:
            await callers.finish()

    async def _has_every_connection(self):
        """psycopg cannot tell a connection that it has lost from one that it is still making."""
        with contextlib.suppress(AssertionError):
            return await until(lambda: self.rig.client.get_stats()["pool_available"] == SIZE, 5)
        return False

    async def _tasks(self, rounds):
        for _ in range(rounds):
            self.attempts += 1
            task = asyncio.create_task(self._use())
            if self._random.random() < 0.3:
                asyncio.get_running_loop().call_later(self._pause(), task.cancel)
            await asyncio.gather(task, return_exceptions=True)

    async def _use(self):
        _Garbage(self._aside)
        with stallwatch.tool("storm"):
            async with asyncio.timeout(self._random.choice([None, None, self._pause()])):
                async with self.rig.slot():
                    self.entered += 1
                    await asyncio.sleep(self._pause())

    def _thread(self, rounds):
        for _ in range(rounds):
            self.attempts += 1
            _Garbage(self._aside)
            with contextlib.suppress(Exception), stallwatch.tool("storm"), self.rig.slot():
                self.entered += 1
                time.sleep(self._pause())

    def _pause(self):
        return self._random.choice([0, 0.0005, 0.002, POOL_TIMEOUT]) * 2 * self._random.random()

    @contextlib.contextmanager
    def _interruptions(self):
        interval = sys.getswitchinterval()
        previous = signal.signal(signal.SIGPROF, self._handle_signal)
        sys.setswitchinterval(1e-5)
        signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.signal(signal.SIGPROF, signal.SIG_IGN)  # Drops one that is still on its way.
            signal.signal(signal.SIGPROF, previous)
            sys.setswitchinterval(interval)

    def _handle_signal(self, _number, _frame):
        # On a slow machine, handlers would pile up until they reached the recursion limit.
        self._handlers += 1
        try:
            if self._handlers <= MAX_NESTED_HANDLERS:
                _step_aside(self._aside)
        finally:
            self._handlers -= 1

    async def _fork(self):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            is_sound = False
            try:
                gc.disable()  # Or it would close connections that are its parent's.
                is_empty = not any(_open_leases(each) for each in _pools())
                _step_aside(self._aside)
                is_sound = is_empty and all(stallwatch.snapshot().adapters.values())
                stallwatch.uninstrument()
            finally:
                os._exit(not is_sound)
        try:
            ended = await until(lambda: os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG))
        except AssertionError:
            os.kill(child, signal.SIGKILL)
            raise
        assert ended.si_status == 0

    def _check_counters(self):
        for name, labels, value in samples(stallwatch.snapshot()):
            if METRICS[name].type == "gauge":
                assert value >= 0, (name, labels)
                continue
            now = (*value[0], value[1]) if METRICS[name].type == "histogram" else (value,)
            before, self._counters[name, labels] = self._counters.get((name, labels), now), now
            assert all(new >= old for new, old in zip(now, before, strict=True)), (name, labels)


def _pools():
    return [each for each in stallwatch.snapshot().pools if not each.name.startswith("aside")]


def _open_leases(pool):
    """By the ledger's own count, which `leased` and `pending` would hide behind the library's."""
    return sum(abs(e.leases) for e in pool.holders) + sum(abs(e.pending) for e in pool.waiters)


def _step_aside(pool):
    with stallwatch.tool("aside"), pool.ask(queue=True) as lease:
        lease.grant()


class _Garbage:
    """A cycle, whose finalizer runs in the middle of whatever sets off the next collection."""

    def __init__(self, pool):
        self.cycle, self.pool = self, pool

    def __del__(self):
        _step_aside(self.pool)
