"""anyio: the limiter on worker threads, which runs every `def` route of FastAPI and Starlette."""

import math
from functools import partial
from types import ModuleType
from typing import Any

from stallwatch._hooks import Function, Hooks, argument
from stallwatch._ledger.leases import Lease, last_lease
from stallwatch._ledger.pools import PoolState, pools


def install(hooks: Hooks, _anyio: ModuleType) -> None:
    hooks.on_import("anyio._backends._asyncio", _install_backend)


def _install_backend(hooks: Hooks, backend: ModuleType) -> None:
    adopt = hooks.guard(_adopt)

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
    hooks.around(asyncio_backend, "current_default_thread_limiter", id, found_default, _ignore)
    hooks.wrap(asyncio_backend, "run_sync_in_worker_thread", wrap_run_sync)
    hooks.around(limiter, "acquire_on_behalf_of", _ask, _granted, _failed)
    hooks.after(limiter, "release_on_behalf_of", _release)


def _ignore(*_args: object) -> None:
    pass


def _read(limiter: Any) -> PoolState:
    limit = None if math.isinf(limiter._total_tokens) else int(limiter._total_tokens)
    return PoolState(limit, len(limiter._borrowers), pending=len(limiter._wait_queue))


def _ask(limiter: Any, borrower: object = None, *_args: Any) -> tuple[Lease, object] | None:
    pool = pools.by_id.get(id(limiter))
    if pool is None or borrower in limiter._borrowers:
        return None
    is_full = bool(limiter._wait_queue) or len(limiter._borrowers) >= limiter._total_tokens
    return pool.ask(queue=is_full), borrower


def _granted(asked: tuple[Lease, object], _result: None) -> None:
    lease, borrower = asked
    lease.grant(borrower)


def _failed(asked: tuple[Lease, object], error: BaseException) -> None:
    asked[0].fail(error)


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
