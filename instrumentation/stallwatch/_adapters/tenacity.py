"""tenacity, in its decorator, iterator and async forms. stamina runs on it."""

import functools
import inspect
from contextvars import ContextVar
from types import CodeType, ModuleType
from typing import Any

from stallwatch._collecting import assign
from stallwatch._hooks import Hooks
from stallwatch._ledger.retries import Retried
from stallwatch._sites import Code

_RETRIED = "_stallwatch_retried"

# A library on top of tenacity can give its own name, and the holder, for the next call.
next_call: ContextVar[tuple[str, str] | None] = ContextVar("stallwatch_next_call", default=None)


def install(hooks: Hooks, tenacity: ModuleType) -> None:
    for retrying in (tenacity.BaseRetrying, tenacity.AsyncRetrying):
        if "iter" in vars(retrying):
            hooks.before(retrying, "iter", _step)
    for name in ("set_result", "set_exception"):
        hooks.before(tenacity.RetryCallState, name, _attempt_ended)


def _step(_retrying: Any, retry_state: Any) -> None:
    if retry_state.outcome is not None:
        return
    if retried := getattr(retry_state, _RETRIED, None):
        retried.retry()
    elif announced := next_call.get():
        assign(next_call, None)
        setattr(retry_state, _RETRIED, Retried(*announced))
    else:
        setattr(retry_state, _RETRIED, Retried("tenacity", _holder(retry_state.fn)))


def _attempt_ended(retry_state: Any) -> None:
    if retried := getattr(retry_state, _RETRIED, None):
        retried.leave()


def _holder(function: Any) -> str | None:
    if not inspect.isroutine(function):
        return None
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    return _holder_of_code(code, str(function.__module__)) if code else None


@functools.lru_cache(maxsize=1024)
def _holder_of_code(code: CodeType, module: str) -> str | None:
    known = Code(code, module)
    return known.holder if known.is_app else None
