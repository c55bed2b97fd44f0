"""Event loops: their heartbeat, and who starts which task. Shared by asyncio and uvloop."""

import asyncio
import sys
import threading
import weakref
from collections.abc import Collection
from itertools import takewhile
from operator import methodcaller
from typing import Any

from stallwatch._hooks import Function, Hooks
from stallwatch._ledger.carrying import callers_leases
from stallwatch._ledger.leases import last_lease
from stallwatch._ledger.loops import Heartbeat, heartbeats
from stallwatch._ledger.owners import Spawn, current_owner, note_loop, spawns
from stallwatch._serving import THREAD_NAME
from stallwatch._sites import find_caller, is_library_coroutine

errands: set[str] = set()
"""By qualified name: libraries' own tasks, which get no slot or line from their starter."""


def watch_loops(hooks: Hooks, loop_class: type) -> None:
    start, stop = hooks.guard(_starting), hooks.guard(_stop_heartbeat)

    def wrap_run_forever(original: Function) -> Function:
        def run_forever(loop: asyncio.AbstractEventLoop) -> Any:
            heartbeat = None if loop.is_running() or loop.is_closed() else start(loop)
            try:
                return original(loop)
            finally:
                if heartbeat is not None:
                    note_loop(None)  # Even if we are off by now, or the loop would be kept alive.
                    stop(heartbeat)

        return run_forever

    def wrap_create_task(original: Function) -> Function:
        def create_task(loop: Any, /, coro: Any, **kwargs: Any) -> Any:
            task = original(loop, coro, **kwargs) if kwargs else original(loop, coro)
            try:
                if getattr(coro, "__qualname__", "") not in errands and hooks.up:
                    _spawned(loop, task)
            except Exception as error:
                hooks.fault(error)
            return task

        return create_task

    hooks.wrap(loop_class, "run_forever", wrap_run_forever)
    hooks.wrap(loop_class, "create_task", wrap_create_task)


def still_waiting(futures: Collection[Any] | None) -> int:
    """For a library's queue of asyncio futures, which keeps those at its head that it has woken."""
    woken = sum(takewhile(bool, map(methodcaller("done"), futures or ())))
    return len(futures or ()) - woken


def watch_running_loop() -> None:
    """For a loop that was already running when we were installed, as under uvicorn."""
    if loop := asyncio._get_running_loop():
        _start_heartbeat(loop)


def _starting(loop: asyncio.AbstractEventLoop) -> Heartbeat | None:
    # A loop that is started inside another is refused.
    heartbeat = None if asyncio._get_running_loop() else _start_heartbeat(loop)
    if heartbeat is not None:
        note_loop(loop)
    return heartbeat


def _start_heartbeat(loop: asyncio.AbstractEventLoop) -> Heartbeat | None:
    return None if threading.current_thread().name == THREAD_NAME else Heartbeat(loop)


def _stop_heartbeat(heartbeat: Heartbeat) -> None:
    heartbeat.settle()
    heartbeat.stop()


def _spawned(loop: asyncio.AbstractEventLoop, task: asyncio.Task[Any]) -> None:
    if (heartbeat := heartbeats.get(id(loop))) is None:
        watch_running_loop()
    elif heartbeat.is_resting:
        heartbeat.rouse()
    if last_lease.get() is not None:
        for lease in callers_leases():
            lease.bequeath(weakref.ref(task))
    if is_library_coroutine(task.get_coro()):
        code, offset = find_caller(sys._getframe(2))
        if code is not None:
            spawns[task] = Spawn(current_owner(), code, offset)
