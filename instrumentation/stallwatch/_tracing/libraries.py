"""Lets other libraries' spans, and the application's own, into the traces that we keep.

We never set the global tracer provider. That can be done only once, so it stays free for the
application, and FastAPI's native spans stay off. We stand in for the tracer that OpenTelemetry
uses while there is no provider.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context

from stallwatch._guard import Part
from stallwatch._ledger.activity import current
from stallwatch._tracing.host import Host

# We make the span of an inbound request ourselves.
_SERVER_SCOPES = {
    f"opentelemetry.instrumentation.{name}"
    for name in ("asgi", "django", "fastapi", "flask", "starlette", "wsgi")
}


class _StandIn(trace.NoOpTracer):
    """Inherits `start_as_current_span`, which calls `start_span`."""

    def __init__(self, part: Part, host: Host, proxy: Any) -> None:
        scope = proxy._instrumenting_module_name
        self._host, self._is_server = host, scope in _SERVER_SCOPES
        self._guarded_start = part.guard(self._start)
        self._tracer = host.provider.get_tracer(
            scope, proxy._instrumenting_library_version, proxy._schema_url, proxy._attributes
        )

    def start_span(
        self, name: str, context: Context | None = None, *args: Any, **kwargs: Any
    ) -> trace.Span:
        span = self._guarded_start(name, context, *args, **kwargs)
        return span or super().start_span(name, context)

    def _start(
        self, name: str, context: Context | None, *args: Any, **kwargs: Any
    ) -> trace.Span | None:
        activity = current.get()
        story = activity.trace.story if activity is not None and activity.trace else None
        if story is not None and not story.ended:
            is_sampled = trace.get_current_span(context).get_span_context().trace_flags.sampled
            if self._is_server or not (story.is_live or is_sampled):
                return None
        return self._host.start_span(self._tracer, name, context, *args, **kwargs)


@contextmanager
def switched_on(part: Part, host: Host) -> Iterator[None]:
    original = vars(trace.ProxyTracer)["_tracer"]
    make = part.guard(_StandIn)

    def tracer(proxy: Any) -> Any:
        found = original.fget(proxy)
        if found is not proxy._noop_tracer:
            return found
        stand_in = vars(proxy).get("_stallwatch")
        if stand_in is None or stand_in._host is not host:
            stand_in = proxy._stallwatch = make(part, host, proxy)
        return stand_in or found

    trace.ProxyTracer._tracer = property(tracer)  # type: ignore[assignment, method-assign]
    try:
        yield
    finally:
        trace.ProxyTracer._tracer = original  # type: ignore[method-assign]
