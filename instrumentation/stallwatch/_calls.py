"""Runs a function, a coroutine or a generator as one call of a tool or agent."""

import inspect
import sys
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from contextvars import ContextVar
from time import monotonic
from typing import Any

from stallwatch._collecting import assign
from stallwatch._guard import Part
from stallwatch._ledger.activity import Call, CallKind, ambient, current

Function = Callable[..., Any]
Start = Callable[[tuple[Any, ...]], Call | None]
"""Begins the call, given its positional arguments. It must not raise."""

# How LangGraph and Pydantic AI pause a run. They are not failures.
_PAUSES = frozenset({"GraphBubbleUp", "CallDeferred", "ApprovalRequired"})

part = Part("tools")
part.up = False


def begin(kind: CallKind, name: str, seen_by: str = "") -> Call | None:
    """Begin a call and make it current. None if stallwatch is off, or has the call already."""
    if not part.up:
        return None
    try:
        outer = current.get()
        # A framework and a decorator, or two frameworks, can report the same call.
        if (
            isinstance(outer, Call)
            and outer.name == name
            and outer.kind == kind
            and seen_by not in outer.seen_by
            and not outer.ended
        ):
            outer.seen_by += (seen_by,)
            return None
        call = Call(kind, name, seen_by)
        assign(current, call)
    except Exception as error:
        part.fault(error)
        return None
    return call


def end(call: Call, error: BaseException | None = None) -> None:
    try:
        if error is not None and any(cls.__name__ in _PAUSES for cls in type(error).__mro__):
            error = None
        call.finish(error)
    except Exception as fault:
        part.fault(fault)
    # Never a token: a block inside a generator can end in another context than it began in.
    if current.get() is call:
        assign(current, call.parent)


def wrap(function: Function, start: Start) -> Function:
    """A function of the same kind, each run of which is a call."""
    for is_kind, wrap_kind in (
        (inspect.isasyncgenfunction, _wrap_async_generator),
        (inspect.isgeneratorfunction, _wrap_generator),
        (inspect.iscoroutinefunction, _wrap_coroutine),
    ):
        if is_kind(function) or is_kind(type(function).__call__):
            return wrap_kind(function, start)
    if inspect.iscoroutinefunction(inspect.unwrap(function)):
        return _wrap_hidden_coroutine(function, start)
    return _wrap_function(function, start)


def _wrap_function(function: Function, start: Start) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = start(args)
        if call is None:
            return function(*args, **kwargs)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            end(call, error)
            raise
        end(call)
        return result

    return wrapper


def _wrap_coroutine(function: Function, start: Start) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = start(args)
        if call is None:
            return await function(*args, **kwargs)
        try:
            result = await function(*args, **kwargs)
        except BaseException as error:
            end(call, error)
            raise
        end(call)
        return result

    return wrapper


class _Steps:
    """Makes a generator's call current while its code runs, and not while its consumer's does."""

    __slots__ = ("_aside", "_call")

    def __init__(self, start: Start, args: tuple[Any, ...]) -> None:
        self._aside: list[tuple[ContextVar[Any], Any]] = [(each, each.get()) for each in ambient]
        self._call = start(args)
        self._swap()

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._call is not None:
            self._call.heard = monotonic()
            if error is not None:
                ran_out = isinstance(error, StopIteration | StopAsyncIteration)
                end(self._call, None if ran_out else error)
        self._swap()

    def finish(self, error: BaseException | None = None) -> None:
        if self._call is not None:
            end(self._call, error)

    def _swap(self) -> None:
        if self._call is not None:
            values, self._aside = self._aside, [(each, each.get()) for each, _ in self._aside]
            for variable, value in values:
                assign(variable, value)


def _wrap_hidden_coroutine(function: Function, start: Start) -> Function:
    """For an `async def` under a plain decorator. The call lasts until its coroutine is done."""

    async def await_in(steps: _Steps, coroutine: Awaitable[Any]) -> Any:
        with steps:
            result = await coroutine
        steps.finish()
        return result

    def dropped(steps: _Steps, coroutine: Coroutine[Any, Any, Any]) -> None:
        # A task that is cancelled before its first step never runs the code above.
        if inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED:
            coroutine.close()
            steps.finish(GeneratorExit())

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        steps = _Steps(start, args)
        with steps:
            result = function(*args, **kwargs)
        if not inspect.iscoroutine(result):
            steps.finish()
            return result
        awaiting = await_in(steps, result)
        weakref.finalize(awaiting, dropped, steps, result).atexit = False
        return awaiting

    return wrapper


def _wrap_generator(function: Function, start: Start) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        steps = _Steps(start, args)
        # Values pass through a list, so that this frame keeps none of them alive.
        resume, passing = generator.send, [None]
        while True:
            try:
                with steps:
                    passing.append(resume(passing.pop()))
            except StopIteration as stop:
                return stop.value
            try:
                passing.append((yield passing.pop()))
                resume = generator.send
            except BaseException as error:
                resume, passing = generator.throw, [error]  # type: ignore[list-item]

    return wrapper


def _wrap_async_generator(function: Function, start: Start) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        steps = _Steps(start, args)
        step = _first_step(generator)
        passing = []
        while True:
            try:
                with steps:
                    passing.append(await step)
            except StopAsyncIteration:
                return
            finally:
                del step
            try:
                step = generator.asend((yield passing.pop()))
            except BaseException as error:
                step = generator.athrow(error)

    return wrapper


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hidden from the event loop, which would otherwise close it and its wrapper at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _generator: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
