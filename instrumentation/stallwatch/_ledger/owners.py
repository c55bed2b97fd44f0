"""The task or thread that is running, as a weak reference."""

import asyncio
import threading
import weakref
from asyncio import _get_running_loop
from collections.abc import Callable
from typing import Any, NamedTuple

from stallwatch._sites import Code
from stallwatch._threads import native_ident


class ThreadOwner:
    """Lives in a thread-local, so a reference to it dies with its thread. Idents get reused."""

    __slots__ = ("__weakref__", "greenlet", "ident")

    def __init__(self) -> None:
        self.ident = native_ident()
        self.greenlet: weakref.ref[Any] | None = None

    def done(self) -> bool:
        return False


Runner = asyncio.Task[Any] | ThreadOwner
Owner = weakref.ref[Runner]


class Spawn(NamedTuple):
    owner: Owner
    code: Code
    offset: int


# Tasks that run only library code, as in `gather(client.get(...))`, with who started them.
spawns: weakref.WeakKeyDictionary[Runner, Spawn] = weakref.WeakKeyDictionary()


class _Local(threading.local):
    def __init__(self) -> None:
        self.thread = ThreadOwner()


_local = _Local()


def follow_greenlets(local: type, getcurrent: Callable[[], object]) -> None:
    """From now on each greenlet is an owner. `local` is like `threading.local`, for greenlets."""
    global _local

    def begin(self: _Local) -> None:
        self.thread = ThreadOwner()
        self.thread.greenlet = weakref.ref(getcurrent())

    _local = type("_GreenletLocal", (local,), {"__init__": begin})()


def current_owner() -> Owner:
    loop = _get_running_loop()
    task = None if loop is None else asyncio.current_task(loop)
    return weakref.ref(task or _local.thread)


def running(owner: Owner | None) -> Runner | None:
    runner = owner() if owner else None
    return None if runner is None or runner.done() else runner
