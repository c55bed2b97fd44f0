"""One caller's wait for a slot, and its use of it."""

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic
from types import FrameType
from typing import TYPE_CHECKING, Any

from stallwatch._ledger.activity import current, happened, observers
from stallwatch._ledger.meters import Histogram, Meter, Table, outcome_of
from stallwatch._ledger.owners import Owner, current_owner, running, spawns
from stallwatch._records import Timeouts
from stallwatch._sites import find_caller
from stallwatch.catalog import Failure, Outcome

if TYPE_CHECKING:
    from stallwatch._ledger.activity import Activity
    from stallwatch._ledger.pools import Pool, Tally

ASKED, WAITING, HELD, DONE = range(4)
MAX_DEPENDENCY_SERIES = 200
UNKNOWN_HOLDER = "code:unknown"
_DEADLINE_AFTER = 1.0
_MAX_HEIRS = 8

dependencies: Table[Histogram] = Table(Histogram, MAX_DEPENDENCY_SERIES)

# Child tasks inherit it, which links their waits to the slots that their parent holds.
last_lease: ContextVar["Lease | None"] = ContextVar("stallwatch_lease", default=None)


class Lease:
    """Goes from asked to waiting to held to done. It may skip a step, and repeats do nothing.

    It keeps no frame, connection or exception, so it changes nothing about garbage collection.
    """

    __slots__ = (
        *("account", "activity", "code", "connecting", "ended", "failure", "granted", "handle"),
        *("heard", "heirs", "holder", "offset", "outcome", "outer", "owner", "pool", "queued"),
        *("slot", "spawner", "standing", "state", "tally", "target", "timeouts", "trace", "waiter"),
        *("__weakref__", "answer", "calling", "is_job", "query_began", "query_seconds"),
    )
    tally: "Tally"
    waiter: Meter

    def __init__(self, pool: "Pool", target: str, frame: FrameType) -> None:
        self.pool, self.account, self.target = pool, pool.account, target
        self.state = ASKED
        self.queued = self.granted = self.ended = 0.0
        self.heard = 0.0
        """When the remote end last sent something."""
        self.answer: tuple[int, float] | None = None
        """The HTTP status, and when it came."""
        self.calling: bool | None = None
        """Whether the holder is waiting for the remote end. If None, its stack has to tell."""
        self.query_began = 0.0
        self.query_seconds: float | None = None
        """For a database connection, which is held for longer than its queries take."""
        self.connecting = self.is_job = False
        self.standing = False
        """Meant to be held for good, like a subscription. It is never a leak or a slow call."""
        self.slot = 0
        self.outcome: Outcome = "ok"
        self.failure: Failure | None = None
        self.timeouts: Timeouts | None = pool.timeouts
        self.handle: Callable[[], object] | None = None
        self.heirs: list[Owner] | None = None
        self.spawner: Owner | None = None
        self.trace: Any = None
        self.owner = current_owner()

        outer = last_lease.get()
        while outer is not None and outer.state == DONE:
            outer = outer.outer
        self.outer: Lease | None = outer

        self.code, self.offset = find_caller(frame)
        if self.code is None:
            self._borrow_site()
        self.activity = activity = current.get()
        holder = activity.holder() if activity is not None else None
        self.holder = holder or (self.code.holder if self.code else UNKNOWN_HOLDER)
        if observers and self.account.is_outbound and not pool.is_cap:
            for observer in observers:
                observer.asked(self)

    def queue(self) -> None:
        """No slot is free, so the caller has to wait."""
        account = self.account
        waiter, now = account.waiters[(self.holder,)], monotonic()
        # Atomic.
        if self.state != ASKED:
            return
        self.state, self.waiter, self.queued = WAITING, waiter, now
        self.pool.waiting[self] = None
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
            self._take()

    def grant(self, slot: object = None) -> None:
        """The caller has its slot. `Pool.release(slot)` will find this lease again."""
        if self.state < HELD:
            if not self._take():
                return
        elif self.connecting and self.state == HELD:
            self.connecting = False
        else:
            return
        self.account.acquired += 1
        if slot is not None:
            self.slot = id(slot)
            # If the library hands out a slot that we think is taken, we missed its return.
            if stale := self.pool.slots.get(self.slot):
                if stale.handle is not None and stale.handle() is None:
                    stale.slot = 0  # It is leaked, and a new object has its address.
                else:
                    stale.release()
            self.pool.slots[self.slot] = self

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
        tally, now = self.account.holders[holder, self.target], monotonic()
        if self.state == HELD:
            self.tally.add(-1, now)
            tally.add(1, now)
            self.activity, self.holder, self.tally = activity, holder, tally

    def bequeath(self, heir: Owner) -> None:
        """A task or thread was started while this slot was held, and may be the one using it."""
        self.heirs = [*filter(running, self.heirs or ()), heir][:_MAX_HEIRS]

    def release(self, outcome: Outcome | None = None, error: BaseException | None = None) -> None:
        now, account, pool = monotonic(), self.account, self.pool
        # Atomic.
        if self.state != HELD:
            return
        self.state, self.ended = DONE, now
        tally = self.tally
        tally.level -= 1
        tally.offset -= now
        held = now - self.granted
        tally.released += 1
        tally.released_seconds += held
        if not account.pending:
            tally.calm += 1
            tally.calm_seconds += held
        del pool.held[self]
        if self.slot:
            pool.slots.pop(self.slot, None)

        if outcome is not None:
            self.outcome = outcome
        if self.outcome != "ok":
            tally.timed_out += self.outcome != "error"
        account.hold.observe(held)
        if self.target and account.is_outbound and not (self.standing or pool.is_cap):
            if self.query_seconds is None:
                dependencies[self.target, self.outcome].observe(held)
            elif self.query_seconds:
                dependencies[self.target, self.outcome].observe(self.query_seconds)
        if self.activity is not None:
            self.activity.heard = now
        if self.outer is not None:
            self._skip_ended_outers()
        for observer in () if pool.is_cap else observers:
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

    def site(self) -> str:
        return self.code.site(self.offset) if self.code else ""

    def is_inbound(self) -> bool:
        """Whether a client is waiting for the work that this lease is part of."""
        if self.activity is None:
            return self.account.kind == "threads"
        request = self.activity.request
        return request is not None and not request.answered

    def _take(self) -> bool:
        account = self.account
        tally, now = account.holders[self.holder, self.target], monotonic()
        # Atomic.
        state = self.state
        if state >= HELD:
            return False
        self.state, self.tally, self.granted = HELD, tally, now
        tally.level += 1
        tally.offset += now
        tally.timeouts = self.timeouts
        self.pool.held[self] = None

        if tally.site is None:
            tally.site = self.site()
        if state == WAITING:
            self._leave_queue(now)
        else:
            account.wait.counts[0] += 1
        return True

    def _leave_queue(self, now: float) -> None:
        account, waiter = self.account, self.waiter
        # Atomic.
        if self not in self.pool.waiting:
            return
        del self.pool.waiting[self]
        waiter.level -= 1
        waiter.offset -= now
        account.pending -= 1

        account.time_queue(now)
        account.wait.observe(now - self.queued)
        for observer in observers:
            observer.waited(self)

    def _borrow_site(self) -> None:
        """With no application code on this stack, use the line that started the task or job."""
        runner, outer = self.owner(), self.outer
        if spawn := (spawns.get(runner) if runner else None):
            self.spawner, self.code, self.offset = spawn
        elif outer is not None and outer.owner is self.owner:
            self.code, self.offset = outer.code, outer.offset

    def _skip_ended_outers(self) -> None:
        # Or a caller whose leases overlap would keep all of them alive, each through the next.
        outer = self.outer
        while outer is not None and outer.state == DONE:
            outer = outer.outer
        self.outer = outer
