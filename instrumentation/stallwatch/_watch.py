"""`watch`: gives a pool or breaker the name that the application chooses."""

import inspect
import sys
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar, cast

from stallwatch._guard import Part, log, parts
from stallwatch._ledger.breakers import breakers
from stallwatch._ledger.pools import pools
from stallwatch._locks import LOCK_TYPES, WatchedLock
from stallwatch._origins import result_is_dropped

T = TypeVar("T")

watchable: dict[type, Callable[[Any, str], object]] = {}

# Where an SDK keeps its HTTP client, and a transport, async engine or ORM session what it wraps.
_INNER = ("_client", "client", "root_client", "_transport", "transport", "sync_engine", "bind")
_MAX_DEPTH = 3

_part = Part("watch")
_is_on = False
# Modules often name their clients before the line that calls `instrument`.
_early: deque[tuple[Callable[[], object], str]] = deque(maxlen=1000)


def watch(obj: T, name: str) -> T:
    """Name a client, engine, pool, semaphore, lock or breaker, and return it.

    For a `threading.Lock` or `RLock` it returns a stand-in, which must be used in the lock's place.
    """
    if isinstance(obj, LOCK_TYPES):
        if _part.guard(result_is_dropped)(sys._getframe(1)):
            log.warning("stallwatch: a lock is watched only through what watch() returns.")
            return obj
        obj = cast(T, WatchedLock(obj))
    if not _is_on:
        _early.append((_reference(obj), name))
    elif _part.guard(rename)(obj, str(name)) is False:
        _warn_once(type(obj))
    return obj


def _reference(obj: object) -> Callable[[], object]:
    try:
        return weakref.ref(obj)
    except TypeError:
        return lambda: obj  # An asyncpg pool takes no weak reference.


def rename(obj: object, name: str, depth: int = 0) -> bool:
    """Name `obj` and the pools inside it. False if it is nothing that we know."""
    handler = next((watchable[cls] for cls in type(obj).__mro__ if cls in watchable), None)
    if handler is not None:
        handler(obj, name)
    tracked = pools.by_id.get(id(obj)) or breakers.by_id.get(id(obj))
    if tracked is not None and tracked.family != name:
        tracked.rename(name)
    if handler is not None or tracked is not None:
        return True
    # Statically, since a property of the application's could do anything.
    inner = (_stored(obj, attribute) for attribute in _INNER if depth < _MAX_DEPTH)
    return any(rename(each, name, depth + 1) for each in inner if each is not None)


def _stored(obj: object, attribute: str) -> object:
    found = inspect.getattr_static(obj, attribute, None)
    if inspect.ismemberdescriptor(found):
        return getattr(obj, attribute, None)
    return found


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
    # An adapter that is off has said so already.
    adapters = (parts.get(each.__module__.partition(".")[0]) for each in cls.__mro__)
    if cls not in _warned and all(part.up for part in adapters if part):
        _warned.add(cls)
        log.warning(
            "stallwatch: watch() does not know %s.%s. Report it with stallwatch.track_pool().",
            cls.__module__,
            cls.__qualname__,
        )
