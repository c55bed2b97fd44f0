"""The task or thread that is running, as a weak reference."""

import asyncio
import sys
import threading
from asyncio import _get_running_loop
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

from stallwatch._sites import Code
from stallwatch._threads import native_ident


class ThreadOwner:
    """Lives in a thread-local, so a reference to it dies with its thread. Idents get reused."""

    __slots__ = ("__weakref__", "greenlet", "ident", "loop", "ref")

    def __init__(self) -> None:
        self.ident = native_ident()
        self.ref: Owner = ref(self)
        self.loop: asyncio.AbstractEventLoop | None = None
        self.greenlet: ref[Any] | None = None

    def done(self) -> bool:
        return False


Runner = asyncio.Task[Any] | ThreadOwner
Owner = ref[Runner]


class Spawn(NamedTuple):
    owner: Owner
    code: Code
    offset: int


# Tasks that run only library code, as in `gather(client.get(...))`, with who started them.
spawns: WeakKeyDictionary[Runner, Spawn] = WeakKeyDictionary()


if sys.version_info >= (3, 12):
    _task_on = asyncio.current_task
else:
    _task_on = vars(asyncio.tasks)["_current_tasks"].get  # There `current_task` is not in C.
_local: Any = threading.local()
_current_greenlet: Callable[[], object] | None = None


def follow_greenlets(local: object, getcurrent: Callable[[], object]) -> None:
    """From now on each greenlet is an owner. `local` is like a `threading.local`, for greenlets."""
    global _local, _current_greenlet
    _local, _current_greenlet = local, getcurrent


def current_owner() -> Owner:
    try:
        thread: ThreadOwner = _local.thread
    except AttributeError:
        thread = _this_thread()
    if thread.loop is not None and (task := _task_on(thread.loop)):
        return ref(task)
    if (loop := _get_running_loop()) and (task := _task_on(loop)):
        return ref(task)
    return thread.ref


def note_loop(loop: asyncio.AbstractEventLoop | None) -> None:
    """This thread starts or stops running a loop. To ask for that is a system call on 3.11."""
    _this_thread().loop = loop


def _this_thread() -> ThreadOwner:
    thread = ThreadOwner()
    thread.greenlet = ref(_current_greenlet()) if _current_greenlet else None
    # A signal handler or a finalizer may have got here first.
    known: ThreadOwner = _local.__dict__.setdefault("thread", thread)
    return known


def running(owner: Owner | None) -> Runner | None:
    runner = owner() if owner else None
    return None if runner is None or runner.done() else runner
