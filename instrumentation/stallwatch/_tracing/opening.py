"""When a request or call begins: whether it is traced live, and whose span it gets."""

import sys
from time import monotonic

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind

from stallwatch._ledger.activity import Activity, Call, Request, current
from stallwatch._ledger.meters import label
from stallwatch._tracing.contexts import Inside, attach, get_current, inside, span_in
from stallwatch._tracing.describe import OPERATIONS, Shape, describe
from stallwatch._tracing.notes import Note, Story
from stallwatch._tracing.outlets import SCOPE, SKIPPED, Outlet
from stallwatch._tracing.propagation import incoming

OUTLIVES_FOR = 60.0
"""A task that its request left behind stays in that trace for so long. It may run for ever."""
_EMPTY = Context()


def open_request(request: Request, outlet: Outlet) -> None:
    request.trace = note = Note(Story(outlet))
    outside = get_current()
    # A server may start a request in the context of the one before it.
    is_inherited = outside and (type(outside) is Inside or current.get() is not None)
    note.outside = _EMPTY if type(outside) is Inside else outside
    if is_inherited and outlet.is_ours:
        attach(_EMPTY)
    context = _EMPTY if is_inherited else outside
    if context and _is_local(span := span_in(context)):
        if getattr(span, "kind", SpanKind.SERVER) is SpanKind.SERVER:
            _adopt(note, span, context)
        else:
            _start_request(request, context)
    elif outlet.is_ours:
        _start_request(request, context)
    else:
        note.story.is_undecided, note.inherited = True, span_in(outside)


def settle(request: Request) -> None:
    """The application's middleware may have run. If none of it makes request spans, we do."""
    note, context = request.trace, get_current()
    span = span_in(context)
    if _is_local(span) and span is not note.inherited:
        note.story.is_undecided = False
        _adopt(note, span, context)
    elif not _is_someone_elses(request):
        note.story.is_undecided = False
        _start_request(request, _EMPTY if _is_local(span) else context)


def promote(request: Request) -> None:
    """Trace a request that was skipped, now that its route is known."""
    _start(request, describe(request), get_current(), is_wanted=True)


def open_call(call: Call, outlet: Outlet) -> None:
    above: Note | None = call.parent.trace if call.parent else None
    context = get_current()
    if above is not None and not above.story.is_undecided and not above.story.is_live:
        # An MCP message can carry a sampled context of its own into a skipped request.
        if not context or not span_in(context).get_span_context().trace_flags.sampled:
            call.trace = Note(above.story)
            return
        above = None
    context = context_in(call.parent or current.get())
    if above is not None and above.story.is_undecided:
        above = None
    call.trace = note = Note(above.story if above else Story(outlet))
    note.outside = get_current()
    span = span_in(context)
    # Never one of ours: a signal handler can get here while that span's lock is held.
    scope = getattr(getattr(span, "instrumentation_scope", None), "name", None)
    is_ours = scope == SCOPE or (above and above.span is span)
    if not is_ours and _describes(span, call):
        _adopt(note, span, context, is_root=above is None)
        span.set_attributes(describe(call).attributes)
    else:
        _start(call, describe(call), context, is_root=above is None)


def context_in(activity: Activity | None) -> Context:
    """The context under which spans belong, for code that runs in `activity`."""
    note: Note | None = activity.trace if activity else None
    if activity is None or note is None:
        return get_current()
    story = note.story
    if story.is_undecided and activity.request is not None:
        settle(activity.request)
    context = get_current()
    if story.ended:
        is_stale = story.outlet.is_ours and monotonic() - story.ended > OUTLIVES_FOR
        trace_id = span_in(context).get_span_context().trace_id
        return _EMPTY if is_stale and trace_id == story.trace_id else context
    if note.inside is None or span_in(context).get_span_context().is_valid:
        return context
    return note.inside


def _start_request(request: Request, context: Context) -> None:
    if request.trace.story.outlet.samples_by_attributes:
        shape = describe(request)
    else:
        shape = Shape(request.method, SpanKind.SERVER, {}, request.began, 0.0, "")
    _start(request, shape, incoming(request.source, context))


def _start(
    activity: Activity,
    shape: Shape,
    context: Context,
    is_root: bool = True,
    is_wanted: bool = False,
) -> None:
    note: Note = activity.trace
    story = note.story
    span = story.outlet.start(shape, context, is_wanted)
    if span is SKIPPED:
        # The common case. With nothing to pass on, the context is left as it is.
        if context or note.outside:
            note.inside = Inside(context)
            attach(note.inside)
        return
    note.span, note.inside = span, inside(span, context)
    attach(note.inside)
    if is_root:
        ours, parent = span.get_span_context(), span_in(context).get_span_context()
        story.begin(ours, parent if parent.is_valid else None)
        note.span_id = 0 if ours.span_id == parent.span_id else ours.span_id


def _adopt(note: Note, span: Span, context: Context, is_root: bool = True) -> None:
    note.span, note.inside, note.is_theirs = span, context, True
    if is_root:
        note.story.begin(span.get_span_context(), getattr(span, "parent", None))


def _is_someone_elses(request: Request) -> bool:
    """Then its span is still to come, or the application has left this URL out on purpose."""
    return "fastapi.telemetry" in (request.source or ()) or any(
        f"opentelemetry.instrumentation.{name}" in sys.modules for name in ("asgi", "wsgi")
    )


def _is_local(span: Span) -> bool:
    context = span.get_span_context()
    return span is SKIPPED or (context.is_valid and not context.is_remote)


def _describes(span: Span, call: Call) -> bool:
    """Whether a library has just opened a span for this very call."""
    attributes = getattr(span, "attributes", None) or {}
    operation = attributes.get("gen_ai.operation.name")
    if operation is None and attributes.get("mcp.method.name") == "tools/call":
        operation = OPERATIONS["tool"]
    if operation != OPERATIONS[call.kind] or not span.is_recording():
        return False
    return label(str(attributes.get(f"gen_ai.{call.kind}.name", call.name))) == call.name
