"""`watch`: gives a pool or breaker the name that the application chooses."""

import contextlib
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from stallwatch._guard import Part, log
from stallwatch._ledger.breakers import breakers
from stallwatch._ledger.pools import pools

T = TypeVar("T")

watchable: dict[type, Callable[[Any, str], object]] = {}

_part = Part("watch")
_is_on = False
# Modules often name their clients before the line that calls `instrument`.
_early: deque[tuple[Callable[[], object], str]] = deque(maxlen=1000)


def watch(obj: T, name: str) -> T:
    """Name a client, engine, pool, semaphore, lock or breaker, and return it."""
    if not _is_on:
        with contextlib.suppress(TypeError):
            _early.append((weakref.ref(obj), name))
    elif _part.guard(rename)(obj, str(name)) is False:
        _warn_once(type(obj))
    return obj


def rename(obj: object, name: str) -> bool:
    """Name `obj` and the pools inside it. False if it is nothing that we know."""
    handler = next((watchable[cls] for cls in type(obj).__mro__ if cls in watchable), None)
    if handler is not None:
        handler(obj, name)
    tracked = pools.by_id.get(id(obj)) or breakers.by_id.get(id(obj))
    if tracked is not None and tracked.family != name:
        tracked.rename(name)
    return handler is not None or tracked is not None


def start() -> None:
    global _is_on
    _is_on = _part.up = True
    while _early:
        reference, name = _early.popleft()
        if (obj := reference()) is not None:
            watch(obj, name)


def stop() -> None:
    global _is_on
    _is_on = False
    watchable.clear()


_warned: weakref.WeakSet[type] = weakref.WeakSet()


def _warn_once(cls: type) -> None:
    if cls not in _warned:
        _warned.add(cls)
        log.warning(
            "stallwatch: watch() does not know %s.%s. Report it with stallwatch.track_pool().",
            cls.__module__,
            cls.__qualname__,
        )
