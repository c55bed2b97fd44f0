"""pybreaker. It holds a lock throughout each call, so a breaker is also a bulkhead of one."""

import threading
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from stallwatch._adapters._state_breakers import watch_breakers
from stallwatch._hooks import Hooks
from stallwatch._ledger.breakers import Breaker
from stallwatch._ledger.leases import HELD, Lease
from stallwatch._ledger.pools import Pool, PoolState, pools
from stallwatch.catalog import BreakerState

_STATES: dict[str, BreakerState] = {"closed": "closed", "open": "open", "half-open": "half_open"}


def install(hooks: Hooks, pybreaker: ModuleType) -> None:
    track = watch_breakers(hooks, pybreaker.CircuitBreaker, pybreaker.CircuitOpenState, _name_of)
    _watch_locks(hooks, pybreaker, track)


def _name_of(state: Any) -> BreakerState:
    return _STATES[state.name]


def _watch_locks(hooks: Hooks, pybreaker: ModuleType, track: Callable[[Any], Breaker]) -> None:
    # For each lock, the threads that have it or want it.
    callers: weakref.WeakKeyDictionary[Pool, dict[int, Lease]] = weakref.WeakKeyDictionary()

    def ask(breaker: Any) -> dict[int, Lease] | None:
        name = track(breaker).family
        pool = hooks.pool(breaker._lock, "bulkhead", _read_lock, name=name, detail="lock")
        if pool.family != name:
            pool.rename(name)
        threads, thread = callers.setdefault(pool, {}), threading.get_ident()
        if thread in threads:
            return None  # The lock is re-entrant.
        threads[thread] = lease = pool.ask()
        if len(threads) > 1:
            lease.queue()
        return threads

    def left(threads: dict[int, Lease], _result: object) -> None:
        threads.pop(threading.get_ident()).abandon()

    def entered(state: Any) -> Lease | None:
        pool = pools.by_id.get(id(state._breaker._lock))
        lease = callers.get(pool, {}).get(threading.get_ident()) if pool else None
        if lease is None or lease.state >= HELD:
            return None
        lease.grant()
        return lease

    def release(lease: Lease, _result: object) -> None:
        lease.release()

    hooks.around(pybreaker.CircuitBreaker, "call", ask, left, left)
    for state_class in (pybreaker.CircuitBreakerState, pybreaker.CircuitOpenState):
        hooks.around(state_class, "call", entered, release, release)


def _read_lock(_lock: object) -> PoolState:
    return PoolState(limit=1)
