"""Stands in for a `threading` lock that is passed to `watch`, since C types cannot be hooked."""

import threading
from typing import Any

LOCK_TYPES = (type(threading.Lock()), type(threading.RLock()))


class WatchedLock:
    """Works like the lock that it wraps. The `threading` adapter hooks `take` and `give_back`."""

    def __init__(self, lock: Any) -> None:
        self._lock = lock
        self._is_reentrant = hasattr(lock, "_is_owned")
        self._reentries = 0

    def take(self, blocking: bool, timeout: float) -> bool:
        return bool(self._lock.acquire(blocking, timeout))

    def give_back(self) -> None:
        self._lock.release()

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if not (self._is_reentrant and self._lock._is_owned()):
            return self.take(blocking, timeout)
        self._lock.acquire(blocking, timeout)
        self._reentries += 1
        return True

    def release(self) -> None:
        if not self._is_owned():
            self._lock.release()  # Raises the lock's own error.
        elif self._reentries:
            self._reentries -= 1
            self._lock.release()
        else:
            self.give_back()

    __enter__ = acquire

    def __exit__(self, *_error: object) -> None:
        self.release()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_lock"), name)

    def __repr__(self) -> str:
        return f"<watched {self._lock!r}>"

    # `threading.Condition` uses these three.

    def _is_owned(self) -> bool:
        return bool(self._lock._is_owned() if self._is_reentrant else self._lock.locked())

    def _release_save(self) -> int:
        depth = self._reentries + 1
        for _ in range(depth):
            self.release()
        return depth

    def _acquire_restore(self, depth: int) -> None:
        for _ in range(depth):
            self.acquire()
