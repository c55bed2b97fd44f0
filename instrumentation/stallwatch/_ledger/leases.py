"""One caller's wait for a slot, and its use of it."""

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from types import FrameType
from typing import TYPE_CHECKING, Any

from stallwatch._ledger.activity import happened, observers, open_requests
from stallwatch._ledger.meters import Meter, outcome_of
from stallwatch._ledger.owners import Owner, current_owner, running, spawns
from stallwatch._ledger.tallies import MAX_UNCOUNTED, Tally, dependencies
from stallwatch._records import Timeouts
from stallwatch._sites import Code, find_caller
from stallwatch.catalog import Failure, Outcome

if TYPE_CHECKING:
    from stallwatch._ledger.activity import Activity
    from stallwatch._ledger.pools import Pool, PoolAccount

ASKED, WAITING, HELD, DONE = range(4)
UNKNOWN_HOLDER = "code:unknown"
_DEADLINE_AFTER = 1.0
_MAX_HEIRS = 8

# Child tasks inherit it, which links their waits to the slots that their parent holds.
last_lease: ContextVar["Lease | None"] = ContextVar("stallwatch_lease", default=None)
get_last_lease = last_lease.get


@dataclass(init=False, repr=False, eq=False, slots=True, weakref_slot=True)
class Lease:
    """Goes from asked to waiting to held to done. It may skip a step, and repeats do nothing.

    It keeps no frame, connection or exception, so it changes nothing about garbage collection.
    `Pool.ask` fills it in, which costs less than a constructor.
    """

    pool: "Pool"
    account: "PoolAccount"
    target: str
    holder: str
    state: int
    queued: float
    granted: float
    ended: float
    tally: Tally
    waiter: Meter
    slot: int
    outcome: Outcome
    failure: Failure | None
    timeouts: Timeouts | None
    code: Code | None
    offset: int
    activity: "Activity | None"
    outer: "Lease | None"
    owner: Owner
    spawner: Owner | None
    heirs: list[Owner] | None
    handle: Callable[[], object] | None
    trace: Any
    connecting: bool
    is_job: bool
    standing: bool
    """Meant to be held for good, like a subscription. It is never a leak or a slow call."""
    heard: float
    """When the remote end last sent something."""
    answer: tuple[int, float] | None
    """The HTTP status, and when it came."""
    calling: bool | None
    """Whether the holder is waiting for the remote end. If None, its stack has to tell."""
    query_began: float
    query_seconds: float | None
    """For a database connection, which is held for longer than its queries take."""

    def queue(self) -> None:
        """No slot is free, so the caller has to wait."""
        pool, account, activity = self.pool, self.account, self.activity
        waiter, now = account.waiters[(self.holder,)], monotonic()
        # Atomic.
        if self.state != ASKED:
            return
        self.state, self.waiter, self.queued = WAITING, waiter, now
        pool.waiting[self] = request = activity.request if activity else None
        if request is not None and request in open_requests:
            pool.inbound[self] = request.waits[self] = None
        elif activity is None and pool.kind == "threads":
            pool.inbound[self] = None  # A server's thread is asked for before there is a request.
        waiter.level += 1
        waiter.offset += now
        account.pending += 1

        account.time_queue(now)
        for observer in observers:
            observer.queued(self)

    def connect(self) -> None:
        """The caller has a slot, and is opening its connection. `grant` or `fail` follows."""
        if self.state < HELD:
            self.connecting = True
            self.grant()

    def grant(self, slot: Any = None) -> None:
        """The caller has its slot. `Pool.release(slot)` will find this lease again."""
        account = self.account
        try:
            tally = account.tallies[self.target][self.holder]
        except KeyError:
            tally = account.find_tally(self)
        now = monotonic()
        # Atomic.
        if self.state < HELD:
            self.state, self.tally, self.granted = HELD, tally, now
            self.pool.held[self] = None
            tally.timeouts = self.timeouts
            if self.queued:
                account.acquired_later += not self.connecting
                self._leave_queue(now)
            elif self.connecting:
                account.wait.counts[0] += 1
            else:
                account.acquired_at_once += 1
        elif self.connecting and self.state == HELD:
            self.connecting = False
            account.acquired_later += 1
        else:
            return
        if slot is None:
            return
        if self.pool.marks_slots:
            slot._stallwatch_lease = self
        else:
            self.pool.note_slot(id(slot), self)

    def kept_by(self, handle: object) -> None:
        """Only `handle` can give the slot back, so if it is collected first, that is a leak."""
        self.handle = weakref.ref(handle)

    def has_timeouts(self, timeouts: Timeouts) -> None:
        """For a library that reveals them only once the slot is taken."""
        self.timeouts = timeouts
        if self.state == HELD:
            self.tally.timeouts = timeouts

    def adopt(self) -> None:
        """The calling thread now runs the job that this lease is for."""
        self.owner, self.is_job = current_owner(), True
        last_lease.set(self)

    def serve(self, activity: "Activity") -> None:
        """A server's thread has found out which request it was taken for."""
        holder = activity.holder() or self.holder
        tally = self.account.holders[holder, self.target]
        if self.state == HELD:
            self.activity, self.holder, self.tally = activity, holder, tally

    def bequeath(self, heir: Owner) -> None:
        """A task or thread was started while this slot was held, and may be the one using it."""
        self.heirs = [*filter(running, self.heirs or ()), heir][:_MAX_HEIRS]

    def release(self, outcome: Outcome | None = None, error: BaseException | None = None) -> None:
        now = monotonic()
        # Atomic.
        if self.state != HELD:
            return
        self.state, self.ended = DONE, now
        pool, tally = self.pool, self.tally
        del pool.held[self]
        if outcome is not None:
            self.outcome = outcome
        if (
            self.outcome == "ok"
            and self.target == tally.target
            and self.query_seconds is None
            and not (self.standing or pool.is_cap or self.account.pending)
        ):
            tally.uncounted.append(now - self.granted)
            if len(tally.uncounted) > MAX_UNCOUNTED:
                tally.count()
        else:
            self._count(now - self.granted)

        if self.slot:
            pool.slots.pop(self.slot, None)
        if self.activity is not None:
            self.activity.heard = now
        if self.outer is not None:
            self._skip_ended_outers()
        if observers and not pool.is_cap:
            for observer in observers:
                observer.released(self, error)

    def fail(self, error: BaseException | None = None, reason: Failure | None = None) -> None:
        """The attempt ended in `error`, before or after it had a slot."""
        now, account = monotonic(), self.account
        outcome = outcome_of(error)
        # Atomic.
        state = self.state
        if state < HELD:
            self.state, self.ended = DONE, now
        elif state == HELD:
            if self.connecting:
                self.failure = reason or ("cancelled" if outcome == "cancelled" else "error")
                account.failed[self.failure] += 1
                account.connect_failures += self.failure == "error"
            self.release("error" if outcome == "ok" else outcome, error)
            return
        else:
            return

        reason = reason or ("error" if outcome == "ok" else outcome)
        # An outer deadline reaches the pool as a cancellation.
        if reason == "cancelled" and state == WAITING and now - self.queued >= _DEADLINE_AFTER:
            reason = "timeout"
        self.failure = reason
        account.failed[reason] += 1
        self._skip_ended_outers()
        if state == WAITING:
            self._leave_queue(now)
        else:
            account.wait.counts[0] += 1
            if reason in ("rejected", "timeout"):
                happened("pool.rejected", {"stallwatch.pool": account.name})

    def abandon(self) -> None:
        """End it without counting an attempt: its pool is gone, or the caller needs no slot."""
        now = monotonic()
        # Atomic.
        state = self.state
        if state < HELD:
            self.state, self.ended = DONE, now
        if self in self.pool.waiting:
            self._leave_queue(now)
        self.release("cancelled")

    def find_site(self, frame: FrameType) -> Code | None:
        """With no application code from `frame` up, use the line that started the task or job."""
        self.code, self.offset = find_caller(frame)
        if self.code is None:
            runner, outer = self.owner(), self.outer
            if spawn := (spawns.get(runner) if runner else None):
                self.spawner, self.code, self.offset = spawn
            elif outer is not None and outer.owner is self.owner:
                self.code, self.offset = outer.code, outer.offset
        return self.code

    def site(self) -> str:
        return self.code.site(self.offset) if self.code else ""

    def _count(self, held: float) -> None:
        account, tally = self.account, self.tally
        tally.holds.observe(held)
        # Atomic.
        tally.released += 1
        tally.released_seconds += held
        if not account.pending:
            tally.calm += 1
            tally.calm_seconds += held
        tally.timed_out += self.outcome not in ("ok", "error")

        if self.target and account.is_outbound and not (self.standing or self.pool.is_cap):
            if self.query_seconds is None:
                dependencies[self.target, self.outcome].observe(held)
            elif self.query_seconds:
                dependencies[self.target, self.outcome].observe(self.query_seconds)

    def _leave_queue(self, now: float) -> None:
        pool, account, waiter = self.pool, self.account, self.waiter
        # Atomic.
        if self not in pool.waiting:
            return
        request = pool.waiting[self]
        del pool.waiting[self]
        if self in pool.inbound:
            del pool.inbound[self]
        if request is not None and self in request.waits:
            del request.waits[self]
        waiter.level -= 1
        waiter.offset -= now
        account.pending -= 1

        account.time_queue(now)
        account.wait.observe(now - self.queued)
        for observer in observers:
            observer.waited(self)

    def _skip_ended_outers(self) -> None:
        # Or a caller whose leases overlap would keep all of them alive, each through the next.
        outer = self.outer
        while outer is not None and outer.state == DONE:
            outer = outer.outer
        self.outer = outer
