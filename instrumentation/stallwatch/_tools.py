"""`tool` and `agent`: mark a function, or a block of code, as one call."""

import functools
import inspect
from collections.abc import Callable
from types import TracebackType
from typing import Any, Self, TypeVar, cast, overload

import wrapt

from stallwatch._calls import begin, end, part, wrap
from stallwatch._ledger.activity import Activity, Call, CallKind, current

__all__ = ["Marker", "agent", "part", "tool"]

F = TypeVar("F", bound=Callable[..., Any])


class Marker:
    """A decorator, and a context manager for `with` and `async with`."""

    def __init__(self, kind: CallKind, name: str | None) -> None:
        self._kind, self._name = kind, name
        # One marker may be in use by several tasks at once, so a block is found by its activity.
        self._open: dict[Activity | None, Call | None] = {}

    def __call__(self, function: F) -> F:
        if isinstance(function, classmethod | staticmethod):
            return cast(F, type(function)(self(function.__func__)))
        if not callable(function):
            raise TypeError(_misplaced(self._kind, function))
        inner = function.func if isinstance(function, functools.partial) else function
        name = self._name or str(getattr(inner, "__name__", type(inner).__name__))
        kind = self._kind

        def start(_args: object) -> Call | None:
            return begin(kind, name)

        if inspect.isfunction(function) or inspect.ismethod(function):
            return cast(F, functools.wraps(function)(wrap(function, start)))

        # A callable object, such as a cached function, keeps its own methods and attributes.
        def call(wrapped: Any, _instance: Any, args: Any, kwargs: Any) -> Any:
            return wrap(wrapped, start)(*args, **kwargs)

        return cast(F, wrapt.FunctionWrapper(function, call))

    def __enter__(self) -> Self:
        call = begin(self._kind, self._name or self._kind)
        self._open.setdefault(current.get(), call)
        return self

    def __exit__(
        self, _type: type | None, error: BaseException | None, _traceback: TracebackType | None
    ) -> None:
        block = current.get()
        if block not in self._open:
            # A block inside a generator can end in another context than it began in.
            block = next(reversed(self._open.copy()), None)
        if call := self._open.pop(block, None):
            end(call, error)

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
    if subject is None or isinstance(subject, str):
        # The value of a `str` enum, not its member's name.
        return Marker(kind, subject and str.__str__(subject))
    return Marker(kind, None)(subject)


def _misplaced(kind: CallKind, subject: object) -> str:
    return (
        f"stallwatch.{kind} takes a name or a function, not a {type(subject).__name__}. "
        "If another decorator makes that, put this one below it."
    )
