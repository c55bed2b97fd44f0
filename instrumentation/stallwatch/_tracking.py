"""`track_pool` and `track_breaker`: the adapters' ledger, for a library that has no adapter.

Each class here is a guard around its namesake in the ledger, and does nothing while we are off.
"""

import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from inspect import ismethod
from typing import Any, Self, TypeVar

from stallwatch._hooks import Hooks
from stallwatch._ledger import breakers, leases, pools
from stallwatch._ledger.meters import label, outcome_of
from stallwatch._ledger.pools import PoolState
from stallwatch.catalog import BREAKER_STATES, KINDS, BreakerOutcome, BreakerState, Failure, Kind

T = TypeVar("T")

_MAX_PINNED = 100

_is_on = False
_tracked: dict[int, "_Tracked"] = {}
_adapters: dict[str, Hooks] = {}


class _Pin:
    """Keeps an object that takes no weak reference, since nothing would tell us of its end."""

    def __init__(self, obj: object) -> None:
        self.obj = obj


_pins: deque[_Pin] = deque(maxlen=_MAX_PINNED)


class _Tracked:
    def __init__(self, obj: Any, name: str, read: Callable[..., Any] | None) -> None:
        self._name, self._adapter = name, label(f"track:{type(obj).__name__}")
        # A method of the object would keep it alive.
        self._reader = read.__func__ if ismethod(read) and read.__self__ is obj else read
        if not type(obj).__weakrefoffset__:
            obj = _Pin(obj)
            _pins.append(obj)
        self._ref = weakref.ref(obj, partial(_tracked.pop, id(obj)))
        _tracked[id(obj)] = self
        self._entry: Any = None
        if _is_on:
            self._start()

    def _start(self) -> None:
        if (obj := self._ref()) is not None:
            hooks = _adapters.setdefault(self._adapter, Hooks(self._adapter))
            self._entry = hooks.guard(self._enter)(hooks, obj)

    def _enter(self, hooks: Hooks, obj: object) -> object:
        raise NotImplementedError

    def _read(self, obj: object) -> Any:
        return self._reader and self._reader(obj.obj if isinstance(obj, _Pin) else obj)


def _tell(entry: Any, method: Callable[..., T], *args: Any, **kwargs: Any) -> T | None:
    part = getattr(entry, "pool", entry).part if entry is not None else None
    if part is not None and part.up:
        try:
            return method(entry, *args, **kwargs)
        except Exception as error:
            part.fault(error)
    return None


class Lease:
    """One caller's wait for a slot, and its use of it. As a `with` block, it ends on leaving."""

    def __init__(self, entry: leases.Lease | None) -> None:
        self._entry = entry

    def queue(self) -> None:
        """No slot is free, so the caller has to wait."""
        _tell(self._entry, leases.Lease.queue)

    def grant(self, slot: object = None) -> None:
        """The caller has its slot. `Pool.release(slot)` will find this lease again."""
        _tell(self._entry, leases.Lease.grant, slot)

    def release(self) -> None:
        """The caller has given its slot back."""
        _tell(self._entry, leases.Lease.release)

    def fail(self, error: BaseException | None = None, reason: Failure | None = None) -> None:
        """The attempt has ended in `error`, before or after it had a slot."""
        _tell(self._entry, leases.Lease.fail, error, reason)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            self.fail(error)
        else:
            self.release()
            _tell(self._entry, leases.Lease.abandon)


class Pool(_Tracked):
    """What `track_pool` returns."""

    def __init__(
        self, obj: Any, name: str, kind: Kind, limit: int | None, read: Callable[..., Any] | None
    ) -> None:
        self._kind, self._limit = kind, limit
        super().__init__(obj, name, read)

    def ask(self, target: str = "", *, queue: bool = False) -> Lease:
        """A caller wants a slot, towards the host `target`. `queue` says that it has to wait."""
        return Lease(_tell(self._entry, pools.Pool.ask, target or "", queue=queue))

    def release(self, slot: object = None, error: BaseException | None = None) -> None:
        """End the lease that was granted `slot`, or without one, the caller's own."""
        _tell(self._entry, pools.Pool.release, slot, outcome_of(error))

    def _enter(self, hooks: Hooks, obj: object) -> object:
        if self._kind not in KINDS:
            hooks.give_up(f"kind must be one of {', '.join(KINDS)}")
            return None
        return hooks.pool(obj, self._kind, self._state, name=str(self._name))

    def _state(self, obj: object) -> PoolState:
        state = self._read(obj) if self._reader else PoolState(self._limit)
        # Here a value that is no number costs only this pool, and not the whole scrape.
        limit, leased, idle, pending = (None if n is None else int(n) for n in state[:4])
        return PoolState(limit, leased, idle, pending, int(state.orphaned))


class Breaker(_Tracked):
    """What `track_breaker` returns."""

    def moved(self, to: BreakerState) -> None:
        """It is now in this state. Saying so twice counts once."""
        _tell(self._entry, breakers.Breaker.moved, to)

    def called(self, outcome: BreakerOutcome) -> None:
        _tell(self._entry, breakers.Breaker.called, outcome)

    def _enter(self, hooks: Hooks, obj: object) -> object:
        return hooks.breaker(obj, self._state if self._reader else None, name=str(self._name))

    def _state(self, obj: object) -> BreakerState:
        state = BREAKER_STATES[BREAKER_STATES.index(self._read(obj))]
        self.moved(state)
        return state


def track_pool(
    obj: T,
    name: str,
    *,
    kind: Kind = "bulkhead",
    limit: int | None = None,
    read: Callable[[T], PoolState] | None = None,
) -> Pool:
    """Report `obj` as a pool, for as long as it lives.

    Give its `limit` and tell the result of each lease, or give `read`, or do both. `read(obj)` runs
    on another thread, and must take no lock and do no I/O.
    """
    return Pool(obj, name, kind, limit, read)


def track_breaker(obj: T, name: str, *, read: Callable[[T], BreakerState] | None = None) -> Breaker:
    """Report `obj` as a circuit breaker, for as long as it lives. `read` is as for `track_pool`."""
    return Breaker(obj, name, read)


def start() -> None:
    global _is_on
    _is_on = True
    for tracked in list(_tracked.values()):
        tracked._start()


def stop() -> None:
    global _is_on
    _is_on = False
    for hooks in _adapters.values():
        hooks.undo()
    _adapters.clear()
    _pins.clear()
