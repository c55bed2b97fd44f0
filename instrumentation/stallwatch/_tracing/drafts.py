"""Client spans that a stock instrumentor has opened around a lease."""

import sys
from collections.abc import Mapping
from typing import Any

from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind

from stallwatch._tracing import redact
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


def redact_if_switched_on_by_us(span: Span) -> None:
    """`opentelemetry-instrument` starts the httpx instrumentor, which came with stallwatch."""
    is_automatic = "opentelemetry.instrumentation.auto_instrumentation" in sys.modules
    if is_automatic and ".httpx" in _scope_name(span):
        for name in ("url.full", "http.url"):
            if url := getattr(span, "attributes", {}).get(name):
                span.set_attribute(name, redact.url(url))


def is_stock_client_span(span: Span) -> bool:
    is_client = getattr(span, "kind", None) is SpanKind.CLIENT
    return is_client and _scope_name(span).startswith("opentelemetry.instrumentation.")


def _scope_name(span: Span) -> str:
    return getattr(getattr(span, "instrumentation_scope", None), "name", "")
