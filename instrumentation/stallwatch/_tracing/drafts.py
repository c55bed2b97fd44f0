"""Client spans that a stock instrumentor has opened around a lease."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind

from stallwatch._tracing.notes import Attributes, new_id

_CAPTURED = ("http.request.header.", "http.response.header.")


class Draft(NonRecordingSpan):
    """Reserves the ids of a lease's span, and collects captured headers for it."""

    def __init__(self, parent: SpanContext) -> None:
        flags, state = parent.trace_flags, parent.trace_state
        super().__init__(SpanContext(parent.trace_id, new_id(64), False, flags, state))
        self.parent = parent
        self.captured: Attributes = {}

    def is_recording(self) -> bool:
        return True

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        for name, value in attributes.items():
            if name.startswith(_CAPTURED):
                self.captured[name] = value


def is_stock_client_span(span: Span) -> bool:
    scope = getattr(span, "instrumentation_scope", None)
    return getattr(span, "kind", None) is SpanKind.CLIENT and (
        getattr(scope, "name", "").startswith("opentelemetry.instrumentation.")
    )
