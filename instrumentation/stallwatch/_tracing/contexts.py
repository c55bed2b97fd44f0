"""Reads OpenTelemetry's context. Its own functions take up to four calls, many times a request."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial

from opentelemetry import context as api
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Span
from opentelemetry.trace.propagation import _SPAN_KEY

from stallwatch._collecting import assign, is_collecting

variable: ContextVar[Context] | None = getattr(api._RUNTIME_CONTEXT, "_current_context", None)
"""None if the application has chosen another way to keep the context."""

get_current: Callable[[], Context] = variable.get if variable else api.get_current


def _attach(context: Context) -> None:
    if not is_collecting():
        api.attach(context)


attach: Callable[[Context], None] = partial(assign, variable) if variable else _attach


class Inside(Context):
    """A context that we have made current. One derived from it is a plain `Context`."""


def inside(span: Span, context: Context) -> Inside:
    return Inside({**context, _SPAN_KEY: span})


def span_in(context: Context) -> Span:
    return context.get(_SPAN_KEY) or INVALID_SPAN  # type: ignore[return-value]
