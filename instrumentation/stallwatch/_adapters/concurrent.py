"""ThreadPoolExecutor: the application's own, asyncio's default one, and gunicorn's threads."""

import contextlib
import re
import sys
import traceback
import weakref
from _queue import SimpleQueue
from collections.abc import Callable
from contextvars import Context, Token
from functools import partial
from itertools import islice
from threading import current_thread, get_ident
from types import FrameType, ModuleType
from typing import Any

from stallwatch._adapters._connections import closed, is_a, is_exporting
from stallwatch._hooks import Function, Hooks
from stallwatch._ledger.activity import Request
from stallwatch._ledger.carrying import name_heir, pack, put_back, unpack
from stallwatch._ledger.leases import HELD, Lease, last_lease
from stallwatch._ledger.pools import Pool, PoolState, pools
from stallwatch._origins import Origin, origin_of
from stallwatch._serving import THREAD_NAME
from stallwatch._sites import find_caller
from stallwatch.catalog import Kind

_GTHREAD = "gunicorn.workers.gthread"
_MAX_WRAPPERS = 4
_WORKERS = "_stallwatch_workers"


def install(hooks: Hooks, _concurrent: ModuleType) -> None:
    hooks.on_import("concurrent.futures.thread", _install)


def _install(hooks: Hooks, module: ModuleType) -> None:
    def made(executor: Any) -> None:
        if (origin := origin_of(executor)) and origin.direct and _has_plain_threads(executor):
            _track(hooks, executor, "bulkhead")

    def wrap_submit(original: Function) -> Function:
        def submit(executor: Any, /, *args: Any, **kwargs: Any) -> Any:
            job = plan(hooks, executor, args[0]) if args else None
            if job is None:
                return original(executor, *args, **kwargs)
            try:
                future = original(executor, job, *args[1:], **kwargs)
            except BaseException as error:
                refused(job, error)
                raise
            submitted(job, future)
            return future

        return submit

    plan = hooks.hot_guard(_plan)
    refused, submitted = hooks.guard(_Job.refused), hooks.hot_guard(_Job.submitted)
    executor = module.ThreadPoolExecutor
    hooks.after(executor, "__init__", made)
    hooks.wrap(executor, "submit", wrap_submit)
    hooks.after(executor, "shutdown", closed)
    hooks.watchable(executor, lambda each, name: _track(hooks, each, "bulkhead", name=name))


class _Workers:
    """An executor's threads, which work on even after the application has dropped it.

    The executor and each of its jobs keep this alive, and the pool lasts as long as this does.
    """

    def __init__(self, executor: Any, dropped: Callable[[object], object]) -> None:
        self._executor, self._size = weakref.ref(executor, dropped), executor._max_workers

    def read(self) -> PoolState:
        executor = self._executor()
        # The queue also holds cancelled jobs and wake-up calls, so only an empty one says anything.
        queue = getattr(executor, "_work_queue", None)
        pending = 0 if type(queue) is SimpleQueue and queue.empty() else None
        return PoolState(getattr(executor, "_max_workers", self._size), pending=pending)


def _track(hooks: Hooks, executor: Any, kind: Kind, **naming: Any) -> Pool:
    def dropped(_reference: object) -> None:
        # Another object may get its address now.
        if pool := pools.by_id.pop(key, None):
            pool.close()

    key = id(executor)
    workers = vars(executor).setdefault(_WORKERS, _Workers(executor, hooks.guard(dropped)))
    return hooks.pool(executor, kind, _Workers.read, anchor=workers, **naming)


def _has_plain_threads(executor: Any) -> bool:
    """An interpreter pool pickles its jobs, so they must stay as they are."""
    return not is_a(executor, "InterpreterPoolExecutor")


def _plan(hooks: Hooks, executor: Any, function: Function) -> "_Job | None":
    pool = pools.by_id.get(id(executor))
    if pool is None:
        if current_thread().name == THREAD_NAME or not _has_plain_threads(executor):
            return None
        pool = _discover(hooks, executor, sys._getframe(3))
    if pool is None:
        return _Job(hooks, function, None, 0)
    size, lease = executor._max_workers, pool.ask(encloses=False)
    pool.starting[lease] = None
    if len(pool.held) + len(pool.waiting) + len(pool.starting) > size:
        pool.starting.pop(lease, None)
        lease.queue()
    return _Job(hooks, function, lease, size)


def _discover(hooks: Hooks, executor: Any, submitter: FrameType) -> Pool | None:
    """Name an executor that a library made, or that is older than `instrument`."""
    module, prefix = str(submitter.f_globals.get("__name__")), str(executor._thread_name_prefix)
    # Another library may have wrapped `submit` too.
    callers = islice(traceback.walk_stack(submitter), _MAX_WRAPPERS)
    if any(frame.f_globals.get("__name__") == _GTHREAD for frame, _ in callers):
        if not hooks.has_patched(Request, "routed"):
            hooks.after(Request, "routed", _routed)
        return _track(hooks, executor, "threads", origin=Origin("request-threads"))
    if prefix in ("asyncio", "uvloop"):
        return _track(hooks, executor, "bulkhead", origin=Origin("default-executor"))
    # Libraries use a single thread to keep work in order, often one for each request.
    if executor._max_workers == 1:
        return None
    if is_exporting() or module.startswith("opentelemetry.sdk"):
        return None
    if prefix.startswith("ThreadPoolExecutor-"):
        code, _ = find_caller(submitter)
        prefix = code.module if code else module
    # A number in a prefix is a counter or a process id, which would not survive a restart.
    name = re.sub(r"[-_]?\b\d+|_\d+", "", prefix)
    return _track(hooks, executor, "bulkhead", origin=Origin(f"executor:{name}"))


def _routed(request: Request, _template: str) -> None:
    """gunicorn takes a thread before it reads the request, so the holder is known only now."""
    lease = last_lease.get()
    while lease is not None and not (lease.is_job and lease.pool.kind == "threads"):
        lease = lease.outer
    if lease is not None:
        lease.serve(request)


class _Job:
    """Runs a submitted function under its lease, and with the submitter's context."""

    __slots__ = ("_function", "_heir", "_hooks", "_lease", "_luggage", "_size", "_workers")

    def __init__(self, hooks: Hooks, function: Function, lease: Lease | None, size: int) -> None:
        self._hooks, self._function, self._lease, self._size = hooks, function, lease, size
        self._luggage, self._heir = pack(), name_heir()
        self._workers = lease.pool.ref() if lease else None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        hooks = self._hooks
        tokens: list[Token[Any]] = []
        try:
            if hooks.up:
                self._begin(tokens)
        except Exception as error:
            hooks.fault(error)
        try:
            return self._function(*args, **kwargs)
        finally:
            try:
                self._end(tokens)
            except Exception as error:
                hooks.fault(error)

    def submitted(self, future: Any) -> None:
        if self._lease is not None:
            future.add_done_callback(partial(_ended, self._hooks, self._lease))

    def refused(self, error: BaseException) -> None:
        if self._lease is not None:
            _never_ran(self._lease, error)

    def _begin(self, tokens: list[Token[Any]]) -> None:
        tokens.append(last_lease.set(None))
        tokens += unpack(self._luggage)
        if self._heir is not None:
            self._heir.ident = get_ident()
        lease = self._lease
        if lease is None:
            return
        pool = lease.pool
        lease.adopt()
        lease.grant()
        pool.starting.pop(lease, None)
        if pool.starting and len(pool.held) >= self._size:
            # Submitters raced, and a job that we thought would start at once has lost.
            for overtaken in pool.starting.copy():
                pool.starting.pop(overtaken, None)
                overtaken.queue()
        # `asyncio.to_thread` runs its function in a context that was copied before the lease.
        function = self._function.func if type(self._function) is partial else self._function
        if type(context := getattr(function, "__self__", None)) is Context:
            with contextlib.suppress(RuntimeError):
                context.run(last_lease.set, lease)

    def _end(self, tokens: list[Token[Any]]) -> None:
        self._heir = None
        if self._lease is not None:
            self._lease.release()
        put_back(tokens)


def _ended(hooks: Hooks, lease: Lease, future: Any) -> None:
    if lease.state < HELD:
        hooks.guard(_never_ran)(lease, None if future.cancelled() else future.exception())


def _never_ran(lease: Lease, error: BaseException | None) -> None:
    lease.pool.starting.pop(lease, None)
    lease.fail(error, "cancelled" if error is None else None)
