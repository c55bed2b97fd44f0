"""Sends calls that are stuck, while they are stuck. OTLP has no way to send a span twice, so
these have ids of their own, and the real spans follow in the same trace if the calls ever end."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from time import monotonic

from opentelemetry.trace import SpanContext

from stallwatch._ledger import activity as ledger
from stallwatch._ledger.activity import Activity
from stallwatch._ledger.leases import HELD, WAITING, Lease
from stallwatch._ledger.pools import pools
from stallwatch._records import Stall
from stallwatch._tracing.describe import describe
from stallwatch._tracing.keeping import STUCK, Allowance
from stallwatch._tracing.notes import Note, Record, Story, Wait, is_call, main_holder, parent_of
from stallwatch._tracing.recorder import Recorder

MAX_OPEN_RECORDS = 16
"""In one trace, not counting their ancestors."""
_MIN_AGE = 1.0
_ROUTES_FROM = 100

Open = Activity | Lease


class StuckCalls:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._allowance = Allowance(STUCK)
        self._next_round = 0.0

    def show(self, stalls: tuple[Stall, ...]) -> None:
        """Runs on the watchdog's thread, so it works on copies and tolerates records that end."""
        groups = [group for stall in stalls for group in _involved(stall)]
        self._recorder.stalled_routes = _routes(groups)
        if not groups:
            self._next_round = 0.0
        if not groups or monotonic() < self._next_round:
            return
        before = monotonic() - min(_MIN_AGE, max(stall.seconds for stall in stalls) / 2)
        chosen: dict[Story, list[Open]] = {}
        # Holders and waiters take turns, and each group is in order of age.
        unshown = (self._unshown(group, before) for group in groups)
        for story, record in filter(None, chain.from_iterable(zip_longest(*unshown))):
            if not story.was_stuck:
                if not self._allowance.take():
                    break
                story.was_stuck, chosen[story] = True, [record]
        if chosen:
            # This looks at every open record, so it is done for a whole burst at a time.
            self._next_round = monotonic() + len(chosen) / STUCK.per_second
            _add_open_records(chosen)
        for story, records in chosen.items():
            _send(story, records)

    def _unshown(self, group: list[Open], before: float) -> Iterator[tuple[Story, Open]]:
        for record in group:
            story = _story_of(record)
            if story is not None and story.was_stuck:
                continue
            if _began(record) > before:
                return
            if story is None and isinstance(record, Lease) and is_call(record):
                story = self._story_for(record)
            if story is not None and _may_be_sent(story, record):
                yield story, record

    def _story_for(self, lease: Lease) -> Story | None:
        """A call that is no part of any request is a trace by itself."""
        if not self._recorder.outlet.keeps_late:
            return None
        story = Story(self._recorder.outlet)
        story.ended, lease.trace = monotonic(), Note(story)
        return story


def _involved(stall: Stall) -> Iterable[list[Open]]:
    if stall.kind == "loop":
        return [list(ledger.open_requests)]
    if stall.kind == "tool":
        names = (stall.pool, stall.holder.removeprefix("tool:"))
        tools = ledger.calls["tool"].copy()
        return [list(account.open) for (name,), account in tools.items() if name in names]
    account = pools.accounts.get(stall.pool)
    members = list(account.members) if account else []
    copies: list[list[Open]] = [
        list(side) for pool in members for side in (pool.held, pool.waiting)
    ]
    groups = [group for group in copies if group]
    # A WSGI server takes its thread before there is a request for the lease to belong to.
    if stall.kind == "threads" and groups and _story_of(groups[0][0]) is None:
        groups.append(list(ledger.open_requests))
    return groups


def _routes(groups: list[list[Open]]) -> set[str]:
    latest = chain.from_iterable(islice(reversed(group), _ROUTES_FROM) for group in groups)
    activities = (each.activity if isinstance(each, Lease) else each for each in latest)
    requests = (each.request for each in activities if each is not None)
    return {request.route for request in requests if request is not None and request.route}


def _story_of(record: Open) -> Story | None:
    note: Note | None = record.trace
    if note is None and isinstance(record, Lease) and record.activity is not None:
        note = record.activity.trace
    return note.story if note else None


def _began(record: Open) -> float:
    return (record.granted or record.queued) if isinstance(record, Lease) else record.began


def _may_be_sent(story: Story, record: Open) -> bool:
    if isinstance(record, Lease) and record.standing:
        return False
    return story.is_sampled or story.outlet.keeps_late


def _add_open_records(chosen: dict[Story, list[Open]]) -> None:
    groups: list[Iterable[Open]] = [
        *(list(side) for pool in list(pools.by_id.values()) for side in (pool.held, pool.waiting)),
        *(list(each.open) for table in ledger.calls.values() for each in list(table.values())),
    ]
    for record in chain.from_iterable(groups):
        note = record.trace
        records = chosen.get(note.story) if note is not None else None
        if records is not None and len(records) < MAX_OPEN_RECORDS and record is not records[0]:
            records.append(record)


def _send(story: Story, records: list[Open]) -> None:
    now = monotonic()
    sent: dict[Record, SpanContext | None] = {}

    def send(record: Record) -> SpanContext | None:
        above = parent_of(record)
        is_root = above is None or above.trace is None or above.trace.story is not story
        if above is None or is_root:
            parent = _above_root(story, record)
        else:
            parent = sent[above] if above in sent else send(above)
        if not story.outlet.is_ours and not (parent and parent.trace_flags.sampled):
            sent[record] = None
        else:
            shape = describe(record)
            shape.ended = shape.ended or now
            shape.attributes["stallwatch.unfinished"] = True
            sent[record] = story.outlet.emit(shape, parent, story.identify())
        return sent[record]

    for record in records:
        if (shown := _as_span(record)) is not None and shown not in sent:
            send(shown)


def _as_span(record: Open) -> Record | None:
    if isinstance(record, Activity):
        return record
    if record.state == WAITING:
        if record.trace is not None:
            record.trace.main_holder = record.trace.main_holder or main_holder(record)
        return Wait(record)
    if record.state == HELD and is_call(record):
        return None if record.standing else record
    # A permit or a thread has no span of its own. Its holder is what is stuck.
    return record.activity


def _above_root(story: Story, root: Record) -> SpanContext | None:
    if story.outlet.is_ours or not isinstance(root, Activity):
        return story.parent
    # Another provider picks its own trace ids, so these spans go below the real, open one.
    span = root.trace.span if root.trace else None
    return span.get_span_context() if span else None
