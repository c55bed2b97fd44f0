"""The stacks of all threads and tasks, read from another thread.

Frames become plain tuples at once. A kept frame would delay the application's finalizers, and no
local variable is ever read.
"""

import asyncio
import gc
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any

from stallwatch._ledger.loops import heartbeats
from stallwatch._ledger.meters import label
from stallwatch._ledger.owners import Runner, ThreadOwner
from stallwatch._sites import Code, code_of
from stallwatch._threads import native_ident, no_fork

MAX_TASKS = 20_000
MAX_DEPTH = 128
MAX_GROUPS = 200
_NAMES_PER_GROUP = 5

Stack = tuple[tuple[Code, int], ...]
"""Functions and the offsets that they have reached, innermost first."""


class Stacks:
    """One look at the process. Threads are read at once, and tasks when asked for."""

    def __init__(self) -> None:
        self.threads = _thread_stacks()
        self.running: dict[asyncio.Task[Any], int] = {}
        self._loops = []
        for heartbeat in list(heartbeats.values()):
            if loop := heartbeat.loop():
                self._loops.append(loop)
                if task := asyncio.current_task(loop):
                    self.running[task] = heartbeat.thread

    def of(self, runner: Runner) -> Stack:
        if isinstance(runner, ThreadOwner):
            # A greenlet has frames of its own while it waits, and its thread's while it runs.
            with _collector_paused():
                waiting = _walk(getattr(runner.greenlet and runner.greenlet(), "gr_frame", None))
            return waiting or self.threads.get(runner.ident, ())
        # A running task awaits nothing, so its frames are its thread's.
        if runner in self.running:
            return _within_task(self.threads.get(self.running[runner], ()), runner)
        with _collector_paused():
            return _await_chain(runner.get_coro())

    def dump(self) -> dict[str, Any]:
        """Everything, with equal stacks grouped, as data that JSON can carry."""
        # Not threading.enumerate(), which takes a lock.
        names = {ident: each.name for ident, each in dict(vars(threading)["_active"]).items()}
        threads = [(names.get(ident, str(ident)), stack) for ident, stack in self.threads.items()]
        tasks = [task for loop in self._loops for task in asyncio.all_tasks(loop)]
        task_groups = _grouped((task.get_name(), self.of(task)) for task in tasks[:MAX_TASKS])
        return {
            "threads": _grouped([each for each in threads if not each[0].startswith("stallwatch")]),
            "tasks": task_groups,
            "omitted": len(tasks) - sum(group["count"] for group in task_groups),
        }


def app_site(stack: Stack) -> str:
    """The innermost line of application code."""
    return next((code.site(offset) for code, offset in stack if code.is_app), "")


def without_ours(stack: Stack) -> Stack:
    return tuple(frame for frame in stack if not frame[0].module.startswith("stallwatch."))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """On 3.11 a collection can start while a frame object is being made for another thread.

    That can deadlock `sys._current_frames`, or let the thread return and free what is being read.
    """
    with no_fork:
        must_pause = sys.version_info < (3, 12) and gc.isenabled()
        if must_pause:
            gc.disable()
        try:
            yield
        finally:
            if must_pause:
                gc.enable()


def _thread_stacks() -> dict[int, Stack]:
    with _collector_paused():
        frames = sys._current_frames()
        # Our own frame refers to this dict, and the cycle would keep all the others alive.
        del frames[native_ident()]
        return {ident: _walk(frame) for ident, frame in frames.items()}


def _walk(frame: FrameType | None) -> Stack:
    stack: list[tuple[Code, int]] = []
    while frame is not None and len(stack) < MAX_DEPTH:
        stack.append((code_of(frame), frame.f_lasti))
        frame = frame.f_back
    return tuple(stack)


def _within_task(stack: Stack, task: asyncio.Task[Any]) -> Stack:
    outermost = getattr(task.get_coro(), "cr_code", None)
    ends = [index for index, (code, _) in enumerate(stack) if code.code is outermost]
    return stack[: ends[-1] + 1] if ends else stack


def _await_chain(awaited: Any) -> Stack:
    stack = []
    for _ in range(MAX_DEPTH):
        kind = type(awaited)
        if kind is CoroutineType:
            frame, awaited = awaited.cr_frame, awaited.cr_await
        elif kind is GeneratorType:
            frame, awaited = awaited.gi_frame, awaited.gi_yieldfrom
        elif kind is AsyncGeneratorType:
            frame, awaited = awaited.ag_frame, awaited.ag_await
        elif kind.__name__ in _OPAQUE_AWAITABLES:
            frame, awaited = None, next(iter(gc.get_referents(awaited)), None)
        else:
            break
        if frame is not None:
            stack.append((code_of(frame), frame.f_lasti))
    return tuple(reversed(stack))


# These have no attribute for the generator or coroutine inside them.
_OPAQUE_AWAITABLES = {
    "async_generator_asend",
    "async_generator_athrow",
    "anext_awaitable",
    "coroutine_wrapper",
}


def _grouped(named: Iterable[tuple[str, Stack]]) -> list[dict[str, Any]]:
    groups: dict[Stack, list[str]] = defaultdict(list)
    for name, stack in named:
        groups[stack].append(name)

    def interest(stack: Stack) -> tuple[bool, int]:
        return any(code.is_app for code, _ in stack), len(groups[stack])

    return [
        {
            "count": len(groups[stack]),
            "names": [label(name) for name in groups[stack][:_NAMES_PER_GROUP]],
            "frames": [
                {
                    "path": label(code.path),
                    "line": code.line(offset),
                    "function": label(code.code.co_qualname),
                    "app": code.is_app,
                }
                for code, offset in without_ours(stack)
            ],
        }
        for stack in sorted(groups, key=interest, reverse=True)[:MAX_GROUPS]
    ]
