"""`tool` and `agent`: mark a function, or a block of code, as one call."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from time import monotonic
from types import TracebackType
from typing import Any, Self, TypeVar, cast, overload

from stallwatch._guard import Part
from stallwatch._ledger.activity import Activity, Call, CallKind, current

F = TypeVar("F", bound=Callable[..., Any])

part = Part("tools")
part.up = False

_begin = part.guard(Call)
_finish = part.guard(Call.finish)


class Marker:
    """A decorator, and a context manager for `with` and `async with`."""

    def __init__(self, kind: CallKind, name: str | None) -> None:
        self._kind, self._name = kind, name
        self._open: list[Call] = []

    def __call__(self, function: F) -> F:
        if isinstance(function, classmethod | staticmethod):
            return cast(F, type(function)(self(function.__func__)))
        name = self._name or getattr(function, "__name__", type(function).__name__)
        if inspect.isasyncgenfunction(function):
            wrapper = _wrap_async_generator(function, self._kind, name)
        elif inspect.isgeneratorfunction(function):
            wrapper = _wrap_generator(function, self._kind, name)
        elif inspect.iscoroutinefunction(function):
            wrapper = _wrap_coroutine(function, self._kind, name)
        else:
            wrapper = _wrap_function(function, self._kind, name)
        return cast(F, functools.wraps(function)(wrapper))

    def __enter__(self) -> Self:
        if call := _begin(self._kind, self._name or self._kind):
            self._open.append(call)
            current.set(call)
        return self

    def __exit__(
        self, _type: type | None, error: BaseException | None, _traceback: TracebackType | None
    ) -> None:
        if self._open:
            # One marker may be in use by several tasks at once.
            activity = current.get()
            call = (
                activity
                if isinstance(activity, Call) and activity in self._open
                else self._open[-1]
            )
            self._open.remove(call)
            _end(call, error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, type_: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(type_, error, traceback)


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(name: str | None = None) -> Marker: ...
def tool(name: Any = None) -> Any:
    """Mark a tool call: `@tool`, `@tool("name")` or `with tool("name"):`."""
    return _mark("tool", name)


@overload
def agent(name: F, /) -> F: ...
@overload
def agent(name: str | None = None) -> Marker: ...
def agent(name: Any = None) -> Any:
    """Mark an agent run: `@agent`, `@agent("name")` or `with agent("name"):`."""
    return _mark("agent", name)


def _mark(kind: CallKind, subject: Any) -> Any:
    if callable(subject) or isinstance(subject, classmethod):
        return Marker(kind, None)(subject)
    return Marker(kind, None if subject is None else str(subject))


def _end(call: Call, error: BaseException | None) -> None:
    _finish(call, error)
    # Never a token: a block inside a generator can end in another context than it began in.
    if current.get() is call:
        current.set(call.parent)


def _wrap_function(function: Callable[..., Any], kind: CallKind, name: str) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with Marker(kind, name):
            return function(*args, **kwargs)

    return wrapper


def _wrap_coroutine(function: Callable[..., Any], kind: CallKind, name: str) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with Marker(kind, name):
            return await function(*args, **kwargs)

    return wrapper


class _Steps:
    """Makes a generator's call current while its code runs, and not while its consumer's does."""

    def __init__(self, kind: CallKind, name: str) -> None:
        self._call = _begin(kind, name)
        self._inside: Activity | None = self._call
        self._outside: Activity | None = None

    def __enter__(self) -> None:
        if self._call:
            self._outside = current.get()
            current.set(self._inside)

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._call:
            self._inside, self._call.heard = current.get(), monotonic()
            current.set(self._outside)
            if error is not None:
                ran_out = isinstance(error, StopIteration | StopAsyncIteration)
                _finish(self._call, None if ran_out else error)


def _wrap_generator(function: Callable[..., Any], kind: CallKind, name: str) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        steps = _Steps(kind, name)
        resume, value = generator.send, None
        while True:
            try:
                with steps:
                    item = resume(value)
            except StopIteration as stop:
                return stop.value
            finally:
                value = None
            try:
                resume, value = generator.send, (yield item)
            except BaseException as error:
                resume, value = generator.throw, error

    return wrapper


def _wrap_async_generator(
    function: Callable[..., Any], kind: CallKind, name: str
) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        steps = _Steps(kind, name)
        resume, value = generator.asend, None
        while True:
            try:
                with steps:
                    item = await resume(value)
            except StopAsyncIteration:
                return
            finally:
                value = None
            try:
                resume, value = generator.asend, (yield item)
            except BaseException as error:
                resume, value = generator.athrow, error

    return wrapper
