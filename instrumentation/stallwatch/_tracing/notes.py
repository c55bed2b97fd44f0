"""What tracing attaches to the ledger's records. Most are never read, so they start out empty."""

from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanContext

from stallwatch._ledger.activity import Activity
from stallwatch._ledger.leases import Lease
from stallwatch._tracing.propagation import Headers

if TYPE_CHECKING:
    from stallwatch._tracing.outlets import Outlet

_MAX_HOLDERS_SEEN = 100

Attributes = dict[str, str | int | float | bool | Sequence[str]]


class Wait(NamedTuple):
    """The part of a lease that was spent in the queue."""

    lease: Lease


Record = Activity | Lease | Wait


class Happening(NamedTuple):
    name: str
    attributes: Mapping[str, str | int]
    time: float


class Story:
    """This process's part of one trace: a request or an outermost call, and all that it does."""

    is_live = False
    """Whether records become spans as they end. If not, they are kept until the root has ended."""
    is_sampled = False
    """The same, but for another provider's unsampled traces, which still get its empty spans."""
    is_undecided = False
    """Whether it is too early to tell if the application's own middleware makes the root span."""
    is_kept = False
    was_stuck = False
    ended = 0.0
    parent: SpanContext | None = None
    trace_id = 0
    trouble = ""
    is_grave = False
    dropped = 0
    sent: tuple[Context, Headers] | None = None
    """The latest headers that were passed on, and the context that they came from."""

    def __init__(self, outlet: "Outlet") -> None:
        self.outlet = outlet
        self.records: list[Record] = []

    def begin(self, root: SpanContext, parent: SpanContext | None) -> None:
        self.is_sampled = root.trace_flags.sampled
        self.is_live = self.is_sampled or not self.outlet.is_ours
        self.trace_id, self.parent = root.trace_id, parent

    def identify(self) -> int:
        self.trace_id = self.trace_id or new_id(128)
        return self.trace_id


class Note:
    """Tracing's notes on one request, call or lease."""

    span: Span | None = None
    span_id = 0
    is_theirs = False
    """Whether another library has made the span, and will end it."""
    error = ""
    happenings: tuple[Happening, ...] = ()

    # Of a request or call: OpenTelemetry's context while its code runs, and around it.
    inside: Context | None = None
    outside: Context | None = None
    inherited: Span | None = None
    """The span that was current before any of the application's middleware ran."""

    # Of a lease.
    parent: SpanContext | None = None
    main_holder = ""
    call: tuple[object, object] | None = None
    """The method and URL as the library has them, secrets and all. Only `describe` reads it."""
    extra: Attributes | None = None

    def __init__(self, story: Story) -> None:
        self.story = story

    def identify(self) -> int:
        self.span_id = self.span_id or new_id(64)
        return self.span_id


def note_of(record: Record) -> Note | None:
    note: Note | None = (record.lease if isinstance(record, Wait) else record).trace
    return note


def parent_of(record: Record) -> Activity | None:
    if isinstance(record, Activity):
        return record.parent
    return (record.lease if isinstance(record, Wait) else record).activity


def is_call(lease: Lease) -> bool:
    """Whether it has a client span. A cap per host is a second lease for the same call."""
    return lease.account.is_outbound and not lease.pool.is_cap


def main_holder(waiter: Lease) -> str:
    """Who has the most of its pool's oldest slots right now, apart from the waiter itself."""
    held = list(waiter.pool.held)[:_MAX_HOLDERS_SEEN]
    slots = Counter([lease.holder for lease in held if lease is not waiter])
    return max(slots, key=slots.__getitem__, default="")


# Not the module's shared generator, which the application may have seeded.
ids = Random()


def new_id(bits: int) -> int:
    return ids.getrandbits(bits) or 1
