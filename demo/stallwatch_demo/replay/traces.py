"""An OTLP/HTTP receiver, and the choice of one trace to show."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

MOST_TRACES = 5000
MOST_SPANS = 200
"""In one trace."""


@dataclass(frozen=True)
class Span:
    id: bytes
    parent: bytes
    service: str
    name: str
    start: float
    end: float
    failed: bool = False
    inbound: bool = False
    unfinished: bool = False
    """A picture of a call that was still stuck when it was sent."""
    pool: str = ""
    """The pool that it waited for, if it is a wait."""


Trace = list[Span]


class Traces:
    def __init__(self) -> None:
        self._traces: dict[bytes, Trace] = {}

    async def receive(self, request: web.Request) -> web.Response:
        self.add(await request.read())
        return web.Response(content_type="application/x-protobuf")

    def add(self, body: bytes) -> None:
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            resource = {item.key: item.value.string_value for item in batch.resource.attributes}
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                trace = self._traces.setdefault(span.trace_id, [])
                if len(trace) < MOST_SPANS:
                    trace.append(_read(span, resource.get("service.name", "")))
        while len(self._traces) > MOST_TRACES:
            del self._traces[next(iter(self._traces))]

    def worst(self, start: float, end: float) -> Trace:
        """Of the requests that began in this time, the one that shows the trouble best."""
        requests = [
            trace
            for trace in map(_without_repeats, self._traces.values())
            if any(span.inbound for span in trace) and start <= min(s.start for s in trace) < end
        ]
        return max(requests, key=_interest, default=[])


def _read(span: trace_pb2.Span, service: str) -> Span:
    attributes = {item.key: item.value for item in span.attributes}
    return Span(
        id=span.span_id,
        parent=span.parent_span_id,
        service=service,
        name=span.name,
        start=span.start_time_unix_nano / 1e9,
        end=span.end_time_unix_nano / 1e9,
        failed=span.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
        inbound=span.kind == trace_pb2.Span.SPAN_KIND_SERVER,
        unfinished="stallwatch.unfinished" in attributes,
        pool=attributes["stallwatch.pool"].string_value if span.name == "pool.wait" else "",
    )


def _without_repeats(trace: Trace) -> Trace:
    """A stuck call is sent while it is stuck, and again when it ends. Prefer the whole story."""
    ended = {span.service for span in trace if span.inbound and not span.unfinished}
    return [span for span in trace if not (span.unfinished and span.service in ended)]


def _interest(trace: Trace) -> tuple[int, int, float]:
    """Across the most services, queued on the most pools, and then the longest."""
    seconds = max(span.end for span in trace) - min(span.start for span in trace)
    queued_on = {span.pool for span in trace if span.pool and span.end - span.start > seconds / 10}
    return len({span.service for span in trace}), len(queued_on), seconds


def in_call_order(trace: Trace) -> Iterator[tuple[int, Span]]:
    """Each span with its depth, after its parent. One whose parent never arrived is a root."""
    known = {span.id for span in trace}
    children = defaultdict(list)
    for span in sorted(trace, key=lambda span: span.start):
        children[span.parent if span.parent in known else b""].append(span)

    def below(parent: bytes, depth: int) -> Iterator[tuple[int, Span]]:
        for span in children[parent]:
            yield depth, span
            yield from below(span.id, depth + 1)

    return below(b"", 0)
