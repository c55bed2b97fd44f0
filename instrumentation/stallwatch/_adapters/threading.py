"""threading: semaphores, the locks that are passed to `watch`, and context for new threads."""

import sys
from threading import Thread, get_ident
from types import CodeType, ModuleType
from typing import Any

from stallwatch._adapters._permits import released, track_semaphores
from stallwatch._hooks import Hooks
from stallwatch._ledger.carrying import Luggage, name_heir, pack_for_good, unpack
from stallwatch._ledger.leases import Lease
from stallwatch._ledger.pools import PoolState, pools
from stallwatch._locks import WatchedLock
from stallwatch._sites import Code, code_of


def install(hooks: Hooks, threading: ModuleType) -> None:
    semaphore = threading.Semaphore
    track_semaphores(hooks, semaphore, "_initial_value", lambda each: len(each._cond._waiters))
    for method in ("acquire", "__enter__"):
        hooks.around(semaphore, method, _ask, _answered, Lease.fail)
    for cls in (semaphore, threading.BoundedSemaphore):
        hooks.after(cls, "release", released)

    def watch_lock(lock: WatchedLock, name: str) -> None:
        hooks.pool(lock, "bulkhead", lambda _: PoolState(1), name=name)

    hooks.around(WatchedLock, "take", _ask_lock, _answered, Lease.fail)
    hooks.before(WatchedLock, "give_back", released)
    hooks.watchable(WatchedLock, watch_lock)

    def starting(thread: Thread) -> _Arrival | None:
        if not (luggage := pack_for_good()):
            return None
        # A library's own thread serves everyone, not just the caller who happened to start it.
        work = getattr(thread, "_target", None) or type(thread).run
        is_the_applications = code_of(sys._getframe(2)).is_app or _is_app_function(work)
        return _Arrival(hooks, thread, luggage) if is_the_applications else None

    hooks.around(threading.Thread, "start", starting, raised=_Arrival.step_aside)


def _is_app_function(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return isinstance(code, CodeType) and Code(code, function.__module__ or "").is_app


def _ask(semaphore: Any, blocking: object = True, timeout: object = None) -> Lease | None:
    pool = pools.by_id.get(id(semaphore))
    if pool is None:
        return None
    return pool.ask(queue=bool(blocking) and timeout != 0 and not semaphore._value)


def _ask_lock(lock: WatchedLock, blocking: object, timeout: object) -> Lease | None:
    pool = pools.by_id.get(id(lock))
    return pool.ask(queue=bool(blocking and timeout != 0 and pool.held)) if pool else None


def _answered(lease: Lease, has_permit: object) -> None:
    if has_permit:
        lease.grant()
    else:
        lease.fail(reason="timeout" if lease.queued else "rejected")


class _Arrival:
    """Takes the place of one thread's `run`, to give it the context of whoever started it."""

    def __init__(self, hooks: Hooks, thread: Thread, luggage: Luggage) -> None:
        self._hooks, self._thread, self._luggage = hooks, thread, luggage
        self._heir, self._run = name_heir(), thread.run
        self._was_its_own = "run" in vars(thread)
        vars(thread)["run"] = self

    def __call__(self) -> None:
        self._hooks.guard(self._arrive)()
        self._run()

    def step_aside(self, _error: object = None) -> None:
        attributes = vars(self._thread)
        if attributes.get("run") is self:
            del attributes["run"]
            if self._was_its_own:
                attributes["run"] = self._run

    def _arrive(self) -> None:
        self.step_aside()
        unpack(self._luggage)
        if self._heir is not None:
            self._heir.ident = get_ident()
