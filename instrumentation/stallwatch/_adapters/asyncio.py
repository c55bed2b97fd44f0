"""asyncio: event loops, tasks and semaphores."""

from functools import partial
from types import ModuleType
from typing import Any

from stallwatch._adapters._loops import watch_loops, watch_running_loop
from stallwatch._adapters._permits import granted, track_if_bulkhead
from stallwatch._hooks import Hooks
from stallwatch._ledger.leases import Lease
from stallwatch._ledger.pools import PoolState, pools


def install(hooks: Hooks, asyncio: ModuleType) -> None:
    watch_loops(hooks, asyncio.BaseEventLoop)
    watch_running_loop()

    def made(semaphore: Any, *_args: Any, **_kwargs: Any) -> None:
        track_if_bulkhead(hooks, semaphore, semaphore._value, partial(_read, semaphore._value))

    def watch(semaphore: Any, name: str) -> None:
        size = getattr(semaphore, "_bound_value", semaphore._value)
        hooks.pool(semaphore, "bulkhead", partial(_read, size), name=name)

    hooks.after(asyncio.Semaphore, "__init__", made)
    hooks.around(asyncio.Semaphore, "acquire", _ask, granted, Lease.fail)
    hooks.after(asyncio.Semaphore, "release", _release)
    hooks.watchable(asyncio.Semaphore, watch)


def _read(size: int, semaphore: Any) -> PoolState:
    pending = sum(not waiter.done() for waiter in list(semaphore._waiters or ()))
    return PoolState(size, size - semaphore._value, pending=pending)


def _ask(semaphore: Any, *_args: Any, **_kwargs: Any) -> Lease | None:
    pool = pools.by_id.get(id(semaphore))
    return pool.ask(queue=not semaphore._value or bool(semaphore._waiters)) if pool else None


def _release(semaphore: Any) -> None:
    pool = pools.by_id.get(id(semaphore))
    if pool is not None and not pool.release() and (pool.read(semaphore).leased or 0) < 0:
        pool.forget()  # More permits came back than were taken, so it counts events.
