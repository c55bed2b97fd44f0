"""The ledger's observer. For a skipped request it only keeps the records, which is cheap."""

from collections.abc import Mapping
from time import monotonic
from types import MethodType

from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY

from stallwatch._hooks import Hooks
from stallwatch._ledger.activity import Activity, Call, Request, current
from stallwatch._ledger.leases import Lease
from stallwatch._tracing import opening
from stallwatch._tracing.contexts import attach, get_current, span_in
from stallwatch._tracing.describe import FAILED
from stallwatch._tracing.drafts import Draft, is_stock_client_span, redact_if_switched_on_by_us
from stallwatch._tracing.keeping import (
    GRAVE_WAIT,
    LIVE_IN_A_STALL,
    QUEUED_AFTER,
    Allowance,
    Keeper,
    flag,
)
from stallwatch._tracing.notes import Happening, Note, Story, Wait, main_holder
from stallwatch._tracing.outlets import Outlet
from stallwatch._tracing.telling import duration, tell, tell_whole

MAX_HAPPENINGS = 32
_OBSERVED = ("began", "routed", "ended", "asked", "queued", "waited", "released", "happened")


class Recorder:
    def __init__(self, hooks: Hooks, outlet: Outlet) -> None:
        self.outlet = outlet
        self.stalled_routes: set[str] = set()
        self._in_a_stall = Allowance(LIVE_IN_A_STALL)
        self._keeper = Keeper()
        self._last_released: tuple[object, str] = (None, "")
        for name in _OBSERVED:
            setattr(self, name, MethodType(hooks.hot_guard(getattr(Recorder, name)), self))

    def began(self, activity: Activity) -> None:
        if isinstance(activity, Call):
            opening.open_call(activity, self.outlet)
        elif isinstance(activity, Request):
            opening.open_request(activity, self.outlet)

    def routed(self, request: Request) -> None:
        note: Note | None = request.trace
        if note is None:
            return
        if note.story.is_undecided:
            opening.settle(request)
        elif (
            request.route in self.stalled_routes
            and note.span is None
            and not note.story.records
            and current.get() is request
            and self._in_a_stall.take()
        ):
            opening.promote(request)

    def ended(self, activity: Activity, error: BaseException | None) -> None:
        note: Note | None = activity.trace
        if note is None:
            return
        story = note.story
        if note.outside is not None and note.inside is get_current() and not note.is_theirs:
            attach(note.outside)
        above: Note | None = activity.parent.trace if activity.parent else None
        is_root = above is None or above.story is not story
        status = activity.status if isinstance(activity, Request) else 0
        if activity.outcome in FAILED or status >= 499:
            note.error = _name(error)
            flag(story, "failed", is_grave=is_root and status != 499)
        if story.is_live or not is_root:
            tell(activity, note, is_notable=True)
        elif story.outlet.keeps_late and (
            reason := self._keeper.reason(story, activity, duration(activity))
        ):
            tell_whole(activity, story, reason)
        if is_root:
            story.ended = activity.ended
            # The records refer back to the story.
            story.records.clear()

    def queued(self, lease: Lease) -> None:
        if note := lease.trace or self.asked(lease):
            note.main_holder = main_holder(lease)

    def waited(self, lease: Lease) -> None:
        note: Note | None = lease.trace
        if note is None:
            return
        if not note.main_holder:
            # It queued behind callers who had been promised their slots, and did not have them yet.
            account, holder = self._last_released
            note.main_holder = main_holder(lease) or (holder if account is lease.account else "")
        seconds = (lease.granted or lease.ended) - lease.queued
        if lease.failure not in (None, "cancelled"):
            flag(note.story, "failed")
        if seconds >= QUEUED_AFTER:
            flag(note.story, "queued", seconds >= GRAVE_WAIT)
        tell(Wait(lease), note, is_notable=True)

    def released(self, lease: Lease, error: BaseException | None) -> None:
        note: Note | None = lease.trace
        if lease.account.pending:
            self._last_released = (lease.account, lease.holder)
        if note is None or not lease.account.is_outbound:
            return
        has_failed = lease.outcome in FAILED
        if has_failed:
            note.error = _name(error)
            flag(note.story, "failed")
        if has_failed or not lease.standing:
            tell(lease, note, has_failed)

    def happened(self, name: str, attributes: Mapping[str, str | int]) -> None:
        activity = current.get()
        note: Note | None = activity.trace if activity else None
        if note is None or note.story.is_live or note.story.is_undecided:
            span = span_in(opening.context_in(activity))
            if span.is_recording():
                span.add_event(name, attributes)
        else:
            flag(note.story, "failed")
            if len(note.happenings) < MAX_HAPPENINGS:
                note.happenings += (Happening(name, attributes, monotonic()),)

    def asked(self, lease: Lease) -> Note | None:
        """Follow the lease, if it is part of a trace."""
        activity = lease.activity
        story: Story | None = activity.trace.story if activity and activity.trace else None
        if story is not None and not story.is_live and not story.is_undecided:
            if story.ended and not story.is_kept:
                return None
            if story.ended and monotonic() - story.ended > opening.OUTLIVES_FOR:
                return None
            lease.trace = note = Note(story)
            return note
        context = opening.context_in(activity)
        span = span_in(context)
        parent = span.get_span_context()
        if not parent.trace_flags.sampled or context.get(_SUPPRESS_INSTRUMENTATION_KEY):
            return None
        if story is None or story.is_undecided:
            # No request or call, but the application has a span of its own open.
            story = Story(self.outlet)
            story.begin(parent, parent)
        lease.trace = note = Note(story)
        note.parent, note.is_theirs = parent, is_stock_client_span(span)
        if note.is_theirs:
            redact_if_switched_on_by_us(span)
        if isinstance(span, Draft):
            note.parent, note.span_id, note.extra = span.parent, parent.span_id, span.captured
        return note


def _name(error: BaseException | None) -> str:
    """Only the class, since a message can quote a URL, a query or an argument."""
    if not isinstance(error, Exception):
        return ""
    cls = type(error)
    return f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
