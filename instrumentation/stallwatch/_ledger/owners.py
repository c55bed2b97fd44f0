"""The task or thread that is running, as a weak reference."""

import asyncio
import threading
import weakref
from asyncio import _get_running_loop
from typing import Any, NamedTuple

from stallwatch._sites import Code


class ThreadOwner:
    """Lives in a thread-local, so a reference to it dies with its thread. Idents get reused."""

    __slots__ = ("__weakref__", "ident")

    def __init__(self) -> None:
        self.ident = threading.get_ident()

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


def current_owner() -> Owner:
    loop = _get_running_loop()
    task = None if loop is None else asyncio.current_task(loop)
    return weakref.ref(task or _local.thread)


def running(owner: Owner | None) -> Runner | None:
    runner = owner() if owner else None
    return None if runner is None or runner.done() else runner
