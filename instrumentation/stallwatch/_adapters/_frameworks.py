"""What the adapters of agent frameworks share: ways to report a tool call or an agent run.

Each hooks inside the framework's own span, if it makes one, so that tracing can use that span.
"""

from collections.abc import Callable
from typing import Any

from stallwatch import _calls
from stallwatch._hooks import Function, Hooks
from stallwatch._ledger.activity import Call, CallKind, current
from stallwatch.catalog import Outcome

Namer = Callable[..., object]
"""Gets the arguments of the watched function. If it returns None, that is no call."""


def starter(hooks: Hooks, kind: CallKind, name_of: Namer, side: str = "") -> Function:
    def start(*args: Any, **kwargs: Any) -> Call | None:
        name = name_of(*args, **kwargs)
        return None if name is None else _calls.begin(kind, str(name), hooks.name + side)

    return hooks.guard(start)


def watch_function(hooks: Hooks, owner: Any, name: str, start: Function) -> None:
    hooks.around(owner, name, start, lambda call, _result: _calls.end(call), _calls.end)


def watch_generator(hooks: Hooks, owner: Any, name: str, start: Function) -> None:
    """`start` gets only the positional arguments."""
    hooks.wrap(owner, name, lambda original: _calls.wrap(original, lambda args: start(*args)))


def watch_block(
    hooks: Hooks,
    owner: Any,
    name: str,
    start: Function,
    has_failed: Callable[[Any], object] = lambda _entered: False,
) -> None:
    """The function returns a context manager, and the block under it is the call."""
    check = hooks.guard(has_failed)

    def wrap(original: Function) -> Function:
        def manage(*args: Any, **kwargs: Any) -> _Block:
            return _Block(original(*args, **kwargs), lambda: start(*args, **kwargs), check)

        return manage

    hooks.wrap(owner, name, wrap)


def fail_tool(outcome: Outcome = "error") -> None:
    """The framework has caught the current tool's failure, and will tell the model instead."""
    call = current.get()
    if isinstance(call, Call) and call.kind == "tool" and not call.ended:
        call.outcome = outcome


class _Block:
    def __init__(self, manager: Any, start: Function, has_failed: Function) -> None:
        self._manager, self._start, self._has_failed = manager, start, has_failed

    def __enter__(self) -> Any:
        return self._begin(self._manager.__enter__())

    def __exit__(self, type_: Any, error: Any, traceback: Any) -> Any:
        self._end(error)
        return self._manager.__exit__(type_, error, traceback)

    async def __aenter__(self) -> Any:
        return self._begin(await self._manager.__aenter__())

    async def __aexit__(self, type_: Any, error: Any, traceback: Any) -> Any:
        self._end(error)
        return await self._manager.__aexit__(type_, error, traceback)

    def _begin(self, entered: Any) -> Any:
        self._entered, self._call = entered, self._start()
        return entered

    def _end(self, error: BaseException | None) -> None:
        if self._call is not None:
            if self._has_failed(self._entered):
                self._call.outcome = "error"
            _calls.end(self._call, error)
