"""Keeps us from setting a context variable in a finalizer, which can crash Python 3.11.

There the collector can run in the middle of anyone's `ContextVar.set`, and a second `set` from a
finalizer frees what the first is reading. A marked generator that is dropped in a cycle is enough.
"""

import _thread
import gc
import sys
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

T = TypeVar("T")

_collector: list[int] = []
"""The thread that is collecting, while one is."""
_get_ident = _thread.get_ident


class _Phases:
    """Reading `start` or `stop` does the work, with no Python code.

    A callback in Python would swallow the exception of a signal that came during the collection.
    """

    start = property(partial(next, map(_collector.append, iter(_get_ident, None))))
    stop = property(partial(next, iter(_collector.clear, 0)))


_callback = partial(getattr, _Phases())


def start() -> None:
    if sys.version_info < (3, 12):
        stop()
        gc.callbacks.append(_callback)


def stop() -> None:
    if _callback in gc.callbacks:
        gc.callbacks.remove(_callback)
    _collector.clear()


def is_collecting() -> bool:
    return _get_ident() in _collector


def assign(variable: ContextVar[T], value: T) -> None:
    """`variable.set(value)`, except under the collector, whose context is a stranger's anyway."""
    if not _collector or not is_collecting():
        variable.set(value)
