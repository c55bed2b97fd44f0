"""Where spans go: what a tracer provider must do for us, and how the application's does it."""

from typing import Protocol

from opentelemetry.context import Context
from opentelemetry.trace import (
    INVALID_SPAN_CONTEXT,
    NonRecordingSpan,
    Span,
    SpanContext,
    StatusCode,
    TracerProvider,
    set_span_in_context,
)

from stallwatch._ledger.leases import Lease
from stallwatch._tracing.describe import Shape, describe, wall_clock_ns

SCOPE = "stallwatch"

# Stands for a root that our default skips. It has no ids, so nothing is passed on from it.
SKIPPED = NonRecordingSpan(INVALID_SPAN_CONTEXT)


class Outlet(Protocol):
    is_ours: bool
    propagates: bool
    keeps_late: bool
    """Whether a trace that was not sampled may still be sent."""
    samples_by_attributes: bool

    def start(self, shape: Shape, context: Context, is_wanted: bool = False) -> Span:
        """Open a span, if the sampler agrees. `is_wanted` overrules only our own default."""

    def emit(
        self, shape: Shape, parent: SpanContext | None, trace_id: int = 0, span_id: int = 0
    ) -> SpanContext:
        """Send a span that has ended. Only our own provider can be told which ids to use."""

    def emit_later(self, lease: Lease, parent: SpanContext, span_id: int) -> None:
        """The same for a call that has gone well, which it may describe when it likes."""


class Guest:
    """The application's provider. Its sampler decides, and its exporters send."""

    is_ours = keeps_late = False
    samples_by_attributes = True

    def __init__(self, provider: TracerProvider, propagates: bool) -> None:
        self._tracer = provider.get_tracer(SCOPE)
        self.propagates = propagates

    def start(self, shape: Shape, context: Context, is_wanted: bool = False) -> Span:
        return self._tracer.start_span(
            shape.name, context, shape.kind, shape.attributes, start_time=wall_clock_ns(shape.began)
        )

    def emit(
        self, shape: Shape, parent: SpanContext | None, trace_id: int = 0, span_id: int = 0
    ) -> SpanContext:
        span = self.start(shape, context_under(parent))
        _end(span, shape)
        return span.get_span_context()

    def emit_later(self, lease: Lease, parent: SpanContext, span_id: int) -> None:
        self.emit(describe(lease), parent)


def context_under(parent: SpanContext | None, context: Context | None = None) -> Context:
    context = Context() if context is None else context
    return context if parent is None else set_span_in_context(NonRecordingSpan(parent), context)


def finish(span: Span, shape: Shape) -> None:
    """End a span that was opened before its outcome was known."""
    span.update_name(shape.name)
    span.set_attributes(shape.attributes)
    _end(span, shape)


def _end(span: Span, shape: Shape) -> None:
    if shape.error:
        span.set_status(StatusCode.ERROR)
    for name, attributes, time in shape.happenings:
        span.add_event(name, attributes, wall_clock_ns(time))
    span.end(wall_clock_ns(shape.ended))
