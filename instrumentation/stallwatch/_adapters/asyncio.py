"""asyncio: event loops, tasks, semaphores, and the locks that are passed to `watch`."""

from types import ModuleType
from typing import Any

from stallwatch._adapters._loops import still_waiting, watch_loops, watch_running_loop
from stallwatch._adapters._permits import granted, released, track_semaphores
from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import Lease
from stallwatch._ledger.pools import PoolState, pools


def install(hooks: Hooks, asyncio: ModuleType) -> None:
    watch_loops(hooks, asyncio.BaseEventLoop)
    watch_running_loop()

    def watch_lock(lock: Any, name: str) -> None:
        # Libraries take many locks, so they are hooked only once somebody watches one.
        if not hooks.has_patched(asyncio.Lock, "acquire"):
            hooks.around(asyncio.Lock, "acquire", _ask_lock, granted, Lease.fail)
            hooks.after(asyncio.Lock, "release", released)
        hooks.pool(lock, "bulkhead", _read_lock, name=name)

    track_semaphores(hooks, asyncio.Semaphore, "_bound_value", _pending)
    hooks.around(asyncio.Semaphore, "acquire", _ask, granted, Lease.fail)
    hooks.after(asyncio.Semaphore, "release", released)
    hooks.watchable(asyncio.Lock, watch_lock)


def _pending(semaphore: Any) -> int:
    return still_waiting(semaphore._waiters)


def _read_lock(lock: Any) -> PoolState:
    return PoolState(1, int(lock._locked), pending=_pending(lock))


def _ask(semaphore: Any) -> Lease | None:
    pool = pools.by_id.get(id(semaphore))
    return pool.ask(queue=not semaphore._value or semaphore._waiters) if pool else None


def _ask_lock(lock: Any) -> Lease | None:
    pool = pools.by_id.get(id(lock))
    return pool.ask(queue=lock._locked or lock._waiters) if pool else None
