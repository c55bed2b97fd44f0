"""anyio: the application's limiters, semaphores and locks, and the limiter on worker threads.

That one runs every `def` route of FastAPI and Starlette.
"""

import math
import sys
import weakref
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from stallwatch._adapters._connections import is_a
from stallwatch._adapters._loops import still_waiting
from stallwatch._adapters._permits import (
    Permits,
    bulkhead_origin,
    granted,
    is_asking,
    released,
    track_semaphores,
)
from stallwatch._hooks import Function, Hooks, argument
from stallwatch._ledger.leases import Lease, last_lease
from stallwatch._ledger.pools import PoolState, pools
from stallwatch._origins import Origin
from stallwatch._sites import find_caller
from stallwatch._watch import rename


def install(hooks: Hooks, _anyio: ModuleType) -> None:
    hooks.on_import("anyio._backends._asyncio", _install_backend)
    hooks.on_import("anyio._backends._asyncio", _install_permits)
    hooks.on_import("anyio._core._synchronization", _install_stand_ins)
    hooks.on_import("fastapi.concurrency", _install_dependency_limits)


def _install_backend(hooks: Hooks, backend: ModuleType) -> None:
    adopt = hooks.hot_guard(_adopt)

    def found_default(_cls: object, limiter: Any) -> None:
        hooks.pool(limiter, "threads", _read, name="request-threads")

    def run_adopted(function: Function, limiter: Any, *args: Any) -> Any:
        adopt(limiter)
        return function(*args)

    def wrap_run_sync(original: Function) -> Function:
        def run_sync(cls: type, function: Function, *args: Any, **kwargs: Any) -> Any:
            if hooks.up:
                function = partial(run_adopted, function, argument(args, kwargs, 2, "limiter"))
            return original(cls, function, *args, **kwargs)

        return run_sync

    asyncio_backend, limiter = backend.AsyncIOBackend, backend.CapacityLimiter
    hooks.around(asyncio_backend, "current_default_thread_limiter", id, found_default)
    hooks.wrap(asyncio_backend, "run_sync_in_worker_thread", wrap_run_sync)
    hooks.around(limiter, "acquire_on_behalf_of", _ask, _granted, _failed)
    hooks.around(limiter, "acquire_on_behalf_of_nowait", _ask_now, _granted, _failed)
    hooks.after(limiter, "release_on_behalf_of", _release)


def _install_permits(hooks: Hooks, backend: ModuleType) -> None:
    def made(limiter: Any) -> None:
        if bulkhead_origin(limiter, limiter._total_tokens):
            hooks.pool(limiter, "bulkhead", _read)

    def watch_limiter(limiter: Any, name: str) -> None:
        hooks.pool(limiter, "bulkhead", _read, name=name)

    def watch_lock(lock: Any, name: str) -> None:
        # httpcore takes several locks for each call, so they are hooked only once one is watched.
        if not hooks.has_patched(backend.Lock, "acquire"):
            _hook_permits(hooks, backend.Lock, lambda each: each._owner_task is not None)
        hooks.pool(lock, "bulkhead", _read_lock, name=name)

    hooks.after(backend.CapacityLimiter, "__init__", made)
    hooks.watchable(backend.CapacityLimiter, watch_limiter)
    hooks.watchable(backend.Lock, watch_lock)
    track_semaphores(hooks, backend.Semaphore, "_max_value", _pending)
    _hook_permits(hooks, backend.Semaphore, lambda each: not each._value or each._waiters)


def _hook_permits(hooks: Hooks, cls: type, is_full: Callable[[Any], object]) -> None:
    def ask(obj: Any) -> Lease | None:
        pool = pools.by_id.get(id(obj))
        return pool.ask(queue=bool(is_full(obj))) if pool else None

    def ask_now(obj: Any) -> Lease | None:
        pool = pools.by_id.get(id(obj))
        return pool.ask() if pool else None

    hooks.around(cls, "acquire", ask, granted, Lease.fail)
    hooks.around(cls, "acquire_nowait", ask_now, granted, _refused)
    hooks.after(cls, "release", released)


def _install_stand_ins(hooks: Hooks, synchronization: ModuleType) -> None:
    """Outside an event loop anyio makes a stand-in, which makes the real thing at first use."""
    origins: weakref.WeakKeyDictionary[Any, Origin] = weakref.WeakKeyDictionary()

    def install(cls: type, real: str, size: str | None) -> None:
        def made(stand_in: Any) -> None:
            if size and (origin := bulkhead_origin(stand_in, getattr(stand_in, size))):
                origins[stand_in] = origin

        def watch(stand_in: Any, name: str) -> None:
            origins[stand_in] = Origin(name)
            if (obj := getattr(stand_in, f"_internal{real}")) is not None:
                rename(obj, name)

        def first_use(stand_in: Any) -> Origin | None:
            return origins.get(stand_in) if getattr(stand_in, f"_internal{real}") is None else None

        def track(origin: Origin, obj: Any) -> None:
            read = {"_limiter": _read, "_lock": _read_lock}.get(real)
            hooks.pool(obj, "bulkhead", read or Permits(obj._value, _pending), origin=origin)
            if not origin.site:
                rename(obj, origin.name)

        hooks.after(cls, "__init__", made)
        hooks.around(cls, real, first_use, track)
        hooks.watchable(cls, watch)

    install(synchronization.CapacityLimiterAdapter, "_limiter", "_total_tokens")
    install(synchronization.SemaphoreAdapter, "_semaphore", "_initial_value")
    install(synchronization.LockAdapter, "_lock", None)


def _install_dependency_limits(hooks: Hooks, concurrency: ModuleType) -> None:
    """FastAPI's `max_concurrency` on a dependency is the application's own bulkhead."""
    limit_class = getattr(concurrency, "_DependencyConcurrency", None)
    origins: weakref.WeakKeyDictionary[Any, Origin] = weakref.WeakKeyDictionary()

    def made(limit: Any) -> None:
        code, offset = find_caller(sys._getframe())
        if code is not None:
            origins[limit] = Origin(f"{code.module}/max_concurrency", code.site(offset))

    def used(limit: Any, semaphore: Any) -> None:
        if id(semaphore) not in pools.by_id and hasattr(semaphore, "_waiters"):
            origin = origins.get(limit, Origin("max_concurrency"))
            read = Permits(limit.max_concurrency, _pending)
            hooks.pool(semaphore, "bulkhead", read, origin=origin)

    if limit_class is not None:
        hooks.after(limit_class, "__init__", made)
        hooks.around(limit_class, "get_semaphore", lambda limit: limit, used)


def _pending(semaphore: Any) -> int:
    return still_waiting(semaphore._waiters)


def _read_lock(lock: Any) -> PoolState:
    return PoolState(1, int(lock._owner_task is not None))


def _refused(lease: Lease, error: BaseException) -> None:
    lease.fail(error, "rejected" if is_a(error, "WouldBlock") else None)


def _read(limiter: Any) -> PoolState:
    limit = None if math.isinf(limiter._total_tokens) else int(limiter._total_tokens)
    return PoolState(limit, len(limiter._borrowers), pending=len(limiter._wait_queue))


def _ask(limiter: Any, borrower: object = None) -> tuple[Lease, object] | None:
    pool = pools.by_id.get(id(limiter))
    if pool is None or borrower in limiter._borrowers:
        return None
    is_full = bool(limiter._wait_queue) or len(limiter._borrowers) >= limiter._total_tokens
    return pool.ask(queue=is_full), borrower


def _ask_now(limiter: Any, borrower: object = None) -> tuple[Lease, object] | None:
    pool = pools.by_id.get(id(limiter))
    if pool is None or is_asking(pool) or borrower in limiter._borrowers:
        return None
    return pool.ask(), borrower


def _granted(asked: tuple[Lease, object], _result: None) -> None:
    lease, borrower = asked
    lease.grant(borrower)


def _failed(asked: tuple[Lease, object], error: BaseException) -> None:
    _refused(asked[0], error)


def _release(limiter: Any, borrower: object) -> None:
    if pool := pools.by_id.get(id(limiter)):
        pool.release(borrower)


def _adopt(limiter: Any) -> None:
    """Runs in the worker thread, whose context was copied just after the token was granted."""
    lease = last_lease.get()
    if lease is not None and not lease.is_job:
        is_default = limiter is None and lease.account.kind == "threads"
        if is_default or lease.pool.key == id(limiter):
            lease.adopt()
