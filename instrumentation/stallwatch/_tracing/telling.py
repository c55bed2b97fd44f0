"""Turns records that have ended into spans: at once in a live trace, or else when it is kept."""

from opentelemetry.trace import SpanContext, format_trace_id

from stallwatch._ledger.activity import Activity, Request
from stallwatch._ledger.leases import Lease
from stallwatch._tracing.describe import describe
from stallwatch._tracing.notes import Note, Record, Story, Wait, note_of, parent_of
from stallwatch._tracing.outlets import finish

MAX_RECORDS = 256
"""Of one skipped request. Past it, as many again are kept of its calls, waits and failures."""


def tell(record: Record, note: Note, is_notable: bool = False) -> None:
    story = note.story
    if story.is_live:
        _tell_live(record, note)
    elif story.ended:
        if story.is_kept:
            _tell_late(record, story)
    elif len(story.records) < MAX_RECORDS * (2 if is_notable else 1):
        story.records.append(record)
    else:
        story.dropped += 1


def tell_whole(root: Activity, story: Story, reason: str) -> None:
    """Send a request that was skipped, and has turned out to matter."""
    story.is_kept = True
    shape = describe(root)
    shape.attributes["stallwatch.kept"] = reason
    if story.dropped:
        shape.attributes["stallwatch.dropped_spans"] = story.dropped
    _exemplify(
        root, story.outlet.emit(shape, story.parent, story.identify(), root.trace.identify())
    )
    for record in story.records:
        _tell_late(record, story)


def _tell_live(record: Record, note: Note) -> None:
    outlet = note.story.outlet
    if isinstance(record, Wait):
        _exemplify(record, outlet.emit(describe(record), note.parent))
    elif note.span is not None:
        if not note.is_theirs and note.span.is_recording():
            finish(note.span, describe(record))
        _exemplify(record, note.span.get_span_context())
    elif note.parent is not None and not note.is_theirs:
        if isinstance(record, Lease) and record.outcome == "ok":
            outlet.emit_later(record, note.parent, note.span_id)
        else:
            outlet.emit(describe(record), note.parent, span_id=note.span_id)


def _tell_late(record: Record, story: Story) -> None:
    note, above = note_of(record), parent_of(record)
    assert note is not None
    assert above is not None
    state = story.parent.trace_state if story.parent else None
    parent = SpanContext(story.identify(), above.trace.identify(), False, trace_state=state)
    span_id = 0 if isinstance(record, Wait) else note.identify()
    _exemplify(record, story.outlet.emit(describe(record), parent, span_id=span_id))


def _exemplify(record: Record, span: SpanContext) -> None:
    if not span.trace_flags.sampled:
        return
    if isinstance(record, Wait):
        lease = record.lease
        seconds = (lease.granted or lease.ended) - lease.queued
        lease.account.wait.exemplify(seconds, format_trace_id(span.trace_id))
    elif isinstance(record, Activity) and record.histogram is not None:
        record.histogram.exemplify(duration(record), format_trace_id(span.trace_id))


def duration(activity: Activity) -> float:
    return (activity.answered if isinstance(activity, Request) else activity.ended) - activity.began
