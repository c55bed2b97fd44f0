"""Our own threads: real ones even under gevent, deaf to signals, and safe to fork beside."""

import _thread
import contextlib
import contextvars
import os
import signal
import sys
import threading
from _queue import SimpleQueue
from collections.abc import Callable, Iterator
from queue import Empty
from typing import Any

_STOP_WITHIN = 2.0
_FORK_WAITS_FOR = 5.0
_CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}


class Bell:
    """Wakes one waiting thread. It is safe to ring from a finalizer, and gevent leaves it alone."""

    def __init__(self) -> None:
        self._rings: SimpleQueue[None] = SimpleQueue()

    def ring(self) -> None:
        self._rings.put(None)

    def wait(self, timeout: float) -> bool:
        try:
            self._rings.get(timeout=timeout)
        except Empty:
            return False
        return True


def gevent_monkey() -> Any:
    """gevent's `monkey` module, if it has swapped threads for greenlets."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey if "threading" in getattr(monkey, "saved", ()) else None


def native_ident() -> int:
    monkey = gevent_monkey()
    get_ident = monkey.get_original("_thread", "get_ident") if monkey else _thread.get_ident
    return int(get_ident())


def start_thread(name: str, run: Callable[[], object]) -> Callable[[], object]:
    """Returns a function that waits a short while for the thread to end."""
    monkey = gevent_monkey()
    if monkey is None:
        thread = threading.Thread(
            target=contextvars.Context().run, args=(run,), name=name, daemon=True
        )
        with _no_signals():
            # From an empty context, so that the thread is not taken for part of a request.
            contextvars.Context().run(thread.start)
        return lambda: thread.join(_STOP_WITHIN)

    # A greenlet would stop when the application blocks, and would share its running loop with it.
    ended = Bell()

    def run_named() -> None:
        threading.current_thread().name = name
        try:
            run()
        finally:
            ended.ring()

    with _no_signals():
        monkey.get_original("_thread", "start_new_thread")(run_named, ())
    return lambda: ended.wait(_STOP_WITHIN)


@contextlib.contextmanager
def _no_signals() -> Iterator[None]:
    """Or a signal that the application has blocked, to wait for it, would land in our threads."""
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - _CRASHES)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


no_fork = _thread.RLock()
"""Held by our threads while they do what a child, forked meanwhile, could not recover from.

One that is forked in the middle of an import waits for ever when it imports the same module.
"""


def _before_fork() -> None:
    no_fork.acquire(timeout=_FORK_WAITS_FOR)


def _after_fork() -> None:
    with contextlib.suppress(RuntimeError):
        no_fork.release()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=_after_fork,
    after_in_child=no_fork._at_fork_reinit,  # type: ignore[attr-defined]
)
