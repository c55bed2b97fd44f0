"""What the process is doing: request -> agent -> tool, in a context variable."""

from collections.abc import Mapping
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal, Protocol

from stallwatch._ledger.meters import Histogram, Table, label, outcome_of
from stallwatch._ledger.owners import current_owner
from stallwatch.catalog import Outcome

if TYPE_CHECKING:
    from stallwatch._ledger.leases import Lease

MAX_CALL_NAMES = 200
MAX_REQUEST_SERIES = 500
UNMATCHED = "unmatched"
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY"}


class Observer(Protocol):
    """Hears from the ledger in the application's own context. It must guard its own faults."""

    def began(self, activity: "Activity") -> None: ...

    def routed(self, request: "Request") -> None: ...

    def ended(self, activity: "Activity", error: BaseException | None) -> None: ...

    def asked(self, lease: "Lease") -> object:
        """A caller wants a connection. Permits and threads are heard of only if they queue."""

    def queued(self, lease: "Lease") -> None: ...

    def waited(self, lease: "Lease") -> None:
        """A caller has left a queue, with or without a slot."""

    def released(self, lease: "Lease", error: BaseException | None) -> None: ...

    def happened(self, name: str, attributes: Mapping[str, str | int]) -> None:
        """A rejection, a breaker's change of state, or a retry."""


observers: list[Observer] = []
current: ContextVar["Activity | None"] = ContextVar("stallwatch_activity", default=None)
# Where a variable is imported, each call of its method would bind that anew.
get_activity = current.get

# What an activity sets while its code runs. A generator takes these with it when it yields.
ambient: list[ContextVar[Any]] = [current]


class Activity:
    """A request, an agent run or a tool call."""

    __slots__ = (
        *("began", "ended", "heard", "histogram", "outcome", "owner", "parent", "request", "trace"),
    )

    ended: float

    def __init__(self) -> None:
        parent = current.get()
        # A task keeps its context for good, so it can outlive what started it.
        while parent is not None and parent.ended:
            parent = parent.parent
        self.parent: Activity | None = parent
        self.request: Request | None = parent.request if parent else None
        self.owner = current_owner()
        self.began = self.heard = monotonic()
        self.ended = 0.0
        self.outcome: Outcome = "ok"
        self.histogram: Histogram | None = None
        self.trace: Any = None

    def holder(self) -> str | None:
        """The innermost open tool, else the route."""
        return self.parent.holder() if self.parent else None

    def finish(self, error: BaseException | None = None) -> None:
        raise NotImplementedError


class CallAccount:
    __slots__ = ("durations", "open")

    def __init__(self) -> None:
        self.open: dict[Call, None] = {}
        self.durations: dict[str, Histogram] = {"ok": Histogram(), "error": Histogram()}


CallKind = Literal["tool", "agent"]
calls: dict[CallKind, Table[CallAccount]] = {
    "tool": Table(CallAccount, MAX_CALL_NAMES),
    "agent": Table(CallAccount, MAX_CALL_NAMES),
}


class Call(Activity):
    """One call of a tool or agent. The caller makes it `current` for as long as its code runs."""

    __slots__ = ("_account", "_holder", "kind", "name", "seen_by")

    def __init__(self, kind: CallKind, name: str, seen_by: str = "") -> None:
        Activity.__init__(self)
        self.kind = kind
        self.seen_by: tuple[str, ...] = (seen_by,)
        """The frameworks, or "" for the application, that have reported this one call."""
        self.name = name = label(name)
        self._holder = f"tool:{name}" if kind == "tool" else None
        self._account = calls[kind][(name,)]
        for observer in observers:
            observer.began(self)
        # Last, or a call that begins at the recursion limit could stay open for good.
        self._account.open[self] = None

    def holder(self) -> str | None:
        return self._holder if self._holder and not self.ended else super().holder()

    def finish(self, error: BaseException | None = None) -> None:
        if self.ended:
            return
        self.ended = monotonic()
        self._account.open.pop(self, None)
        if error is not None:
            self.outcome = outcome_of(error)
        durations = self._account.durations
        self.histogram = durations.get(self.outcome) or durations.setdefault(
            self.outcome, Histogram()
        )
        self.histogram.observe(self.ended - self.began)
        if self.parent is not None:
            self.parent.heard = self.ended
        for observer in observers:
            observer.ended(self, error)


requests: Table[Histogram] = Table(Histogram, MAX_REQUEST_SERIES)
open_requests: dict["Request", None] = {}


class Request(Activity):
    """An inbound request. `source` is its ASGI scope or WSGI environ, kept only while it runs."""

    __slots__ = ("_holder", "answered", "method", "route", "source", "status", "waits")

    def __init__(self, method: str, source: Any) -> None:
        Activity.__init__(self)
        self.parent = None
        self.request = self
        self.method = method if method in _METHODS else "_OTHER"
        self.source = source
        self.route: str | None = None
        self._holder: str | None = None
        self.status = 0
        self.answered = 0.0
        self.waits: dict[Lease, None] = {}
        open_requests[self] = None
        for observer in observers:
            observer.began(self)

    def routed(self, template: str) -> None:
        self.route = label(template)
        self._holder = f"route:{self.method} {self.route}"
        for observer in observers:
            observer.routed(self)

    def holder(self) -> str | None:
        return None if self.ended else self._holder

    def answer(self) -> None:
        """The client has its whole response. Background work may go on until `finish`."""
        if not self.answered:
            self.answered = monotonic()
            open_requests.pop(self, None)
            for lease in list(self.waits) if self.waits else ():
                lease.pool.inbound.pop(lease, None)
            self.histogram = requests[self.route or UNMATCHED, self.method, str(self.status)]
            self.histogram.observe(self.answered - self.began)

    def finish(self, error: BaseException | None = None) -> None:
        if self.ended:
            return
        self.outcome = outcome_of(error)
        # 499 is nginx's code for a client that left before it had an answer.
        self.status = self.status or (500 if isinstance(error, Exception) else 499)
        self.answer()
        self.ended = monotonic()
        for observer in observers:
            observer.ended(self, error)
        self.source = self.request = None


def current_request() -> Request | None:
    activity = current.get()
    return activity.request if activity else None


def note_progress(activity: Activity | None) -> None:
    """A sign of life from `activity` is one from everything that waits for it."""
    now = monotonic()
    while activity is not None:
        activity.heard, activity = now, activity.parent


def happened(name: str, attributes: Mapping[str, str | int]) -> None:
    for observer in observers:
        observer.happened(name, attributes)


def reset() -> None:
    for table in calls.values():
        table.clear()
    requests.clear()
    open_requests.clear()
