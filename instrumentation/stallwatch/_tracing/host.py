"""Our own tracer provider, for a service that has an OTLP endpoint and no provider."""

import os
import threading
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider, sampling
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.sdk.version import __version__ as sdk_version
from opentelemetry.trace import (
    NonRecordingSpan,
    Span,
    SpanContext,
    SpanKind,
    Status,
    StatusCode,
    TraceFlags,
    Tracer,
)

from stallwatch._guard import Part, log
from stallwatch._ledger.leases import Lease
from stallwatch._tracing import setting
from stallwatch._tracing.contexts import get_current, span_in
from stallwatch._tracing.describe import Shape, describe, wall_clock_ns
from stallwatch._tracing.export import ExportQueue
from stallwatch._tracing.keeping import LIVE, Allowance
from stallwatch._tracing.notes import ids, new_id
from stallwatch._tracing.outlets import SCOPE, SKIPPED

_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_FAILED, _UNSET = Status(StatusCode.ERROR), Status(StatusCode.UNSET)
_STANDARD_SAMPLERS = ("always_on", "always_off", "traceidratio")

os.register_at_fork(after_in_child=ids.seed)


class _Decided(threading.local, sampling.Sampler, IdGenerator):
    """Hands the SDK a decision that has been made, so that no sampler is asked twice."""

    trace_id = 0
    result: sampling.SamplingResult | None = None

    def should_sample(self, *args: Any, **kwargs: Any) -> sampling.SamplingResult:
        result, self.result = self.result, None
        return result or sampling.ALWAYS_ON.should_sample(*args, **kwargs)

    def get_description(self) -> str:
        return SCOPE

    def generate_trace_id(self) -> int:
        trace_id, self.trace_id = self.trace_id, 0
        return trace_id or new_id(128)

    def generate_span_id(self) -> int:
        return new_id(64)


class _Provider(TracerProvider):
    def _handle_fork(self) -> None:
        # The SDK would also start a thread pool in every child, to detect its resource again.
        self._tracers_lock = threading.Lock()


class _Resource(Resource):
    def __hash__(self) -> int:
        # The exporter hashes it for every span, and the SDK would write it out as JSON each time.
        return 0


class Host:
    is_ours = propagates = True

    def __init__(self, service_name: str, part: Part) -> None:
        name = setting("TRACES_SAMPLER")
        standard = name.lower().removeprefix("parentbased_")
        self._sampler = _load_sampler(name, standard in _STANDARD_SAMPLERS) if name else None
        self.keeps_late = standard != "always_off"
        self.samples_by_attributes = bool(self._sampler) and standard not in _STANDARD_SAMPLERS
        self._allowance = Allowance(LIVE)
        self._decided = decided = _Decided()
        self._resource = _resource(service_name)
        self._scope = InstrumentationScope(SCOPE)
        self.queue = ExportQueue(part)
        self.provider = _Provider(
            decided, self._resource, shutdown_on_exit=False, id_generator=decided
        )
        self.provider.add_span_processor(self.queue)
        self._tracer = self.provider.get_tracer(SCOPE)

    def start(self, shape: Shape, context: Context, is_wanted: bool = False) -> Span:
        name, kind, attributes = shape.name, shape.kind, shape.attributes
        skipped = self._sample(name, context, kind, attributes, None, is_wanted)
        return skipped or self._tracer.start_span(
            name, context, kind, attributes, start_time=wall_clock_ns(shape.began)
        )

    def start_span(
        self,
        tracer: Tracer,
        name: str,
        context: Context | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
        attributes: Any = None,
        links: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Span:
        """A library's span."""
        context = get_current() if context is None else context
        skipped = self._sample(name, context, kind, attributes, links, is_wanted=False)
        return skipped or tracer.start_span(name, context, kind, attributes, links, *args, **kwargs)

    def _sample(
        self,
        name: str,
        context: Context,
        kind: SpanKind,
        attributes: Any,
        links: Any,
        is_wanted: bool,
    ) -> Span | None:
        """What stands for the span, or None to record it. Only a trace's first span here counts."""
        above = span_in(context)
        parent = above.get_span_context()
        if parent.is_valid and not parent.is_remote:
            if not parent.trace_flags.sampled:
                return NonRecordingSpan(parent)
        elif above is SKIPPED:
            return SKIPPED
        elif self._sampler is not None:
            trace_id = parent.trace_id or new_id(128)
            result = self._sampler.should_sample(context, trace_id, name, kind, attributes, links)
            if not result.decision.is_sampled():  # type: ignore[no-untyped-call]
                flags = TraceFlags(parent.trace_flags & ~_SAMPLED)
                return _unsampled(trace_id, flags, result.trace_state)
            self._decided.result = result
            self._decided.trace_id = 0 if parent.is_valid else trace_id
        elif parent.is_valid:
            if not parent.trace_flags.sampled:
                return _unsampled(parent.trace_id, parent.trace_flags, parent.trace_state)
        elif not is_wanted and not self._allowance.take():
            return SKIPPED
        return None

    def emit(
        self, shape: Shape, parent: SpanContext | None, trace_id: int = 0, span_id: int = 0
    ) -> SpanContext:
        span = self._ended_span(shape, parent, trace_id, span_id)
        self.queue.on_end(span)
        self.queue.is_urgent = True  # It is a wait, a failure, or part of a late or stuck trace.
        context: SpanContext = span.context
        return context

    def emit_later(self, lease: Lease, parent: SpanContext, span_id: int) -> None:
        # The same work costs far less in a batch, where the CPU's caches are warm.
        self.queue.on_end(lambda: self._ended_span(describe(lease), parent, 0, span_id))

    def _ended_span(
        self, shape: Shape, parent: SpanContext | None, trace_id: int, span_id: int
    ) -> ReadableSpan:
        context = SpanContext(
            parent.trace_id if parent else trace_id,
            span_id or new_id(64),
            is_remote=False,
            trace_flags=_SAMPLED,
            trace_state=parent.trace_state if parent else None,
        )
        events = [Event(name, each, wall_clock_ns(time)) for name, each, time in shape.happenings]
        # Nothing can be added to it, so it needs none of a live span's locks and limits.
        return ReadableSpan(
            shape.name,
            context,
            parent,
            self._resource,
            shape.attributes,
            events,
            kind=shape.kind,
            status=_FAILED if shape.error else _UNSET,
            start_time=wall_clock_ns(shape.began),
            end_time=wall_clock_ns(shape.ended),
            instrumentation_scope=self._scope,
        )


def _unsampled(trace_id: int, flags: TraceFlags, state: Any) -> Span:
    return NonRecordingSpan(SpanContext(trace_id, new_id(64), False, flags, state))


def _load_sampler(name: str, is_standard: bool) -> sampling.Sampler | None:
    if is_standard:
        return sampling._get_from_env_or_default()
    from importlib.metadata import entry_points

    for entry_point in entry_points(group="opentelemetry_traces_sampler", name=name):
        sampler: sampling.Sampler = entry_point.load()(setting("TRACES_SAMPLER_ARG") or None)
        return sampler
    log.warning("stallwatch: OTEL_TRACES_SAMPLER=%r is not installed. Using the default.", name)
    return None


def _resource(service_name: str) -> Resource:
    # Not `Resource.create`, which starts a thread pool in a process that may be about to fork.
    return _Resource(
        {
            "telemetry.sdk.language": "python",
            "telemetry.sdk.name": "opentelemetry",
            "telemetry.sdk.version": sdk_version,
            **OTELResourceDetector().detect().attributes,
            "service.name": service_name,
        }
    )
