"""Pools: everything that has slots, and callers who may have to queue for one."""

from collections.abc import Callable, Hashable
from functools import partial
from sys import _getframe
from time import monotonic
from typing import Any, NamedTuple

from stallwatch._collecting import assign
from stallwatch._guard import Part
from stallwatch._ledger.activity import Request, get_activity, observers
from stallwatch._ledger.leases import (
    ASKED,
    DONE,
    HELD,
    UNKNOWN_HOLDER,
    Lease,
    get_last_lease,
    last_lease,
)
from stallwatch._ledger.meters import Histogram, Meter, Table
from stallwatch._ledger.names import Account, Directory, Tracked
from stallwatch._ledger.owners import current_owner, running
from stallwatch._ledger.tallies import Tally
from stallwatch._records import Timeouts
from stallwatch._sites import get_app_code, library_files
from stallwatch.catalog import CONNECTION_KINDS, FAILURES, Kind, Outcome

MAX_HOLDERS = 50
ABOVE_HOOK = 3
"""From `Pool.ask`, the depth of the frame that has called a hooked function."""


class PoolState(NamedTuple):
    """What the library itself says. Where a count is None, the ledger's own is used."""

    limit: int | None
    """None if there is no hard limit."""
    leased: int | None = None
    idle: int | None = None
    pending: int | None = None
    orphaned: int = 0
    """Slots, counted in `leased`, that the library has lost and no caller holds."""


class PoolAccount(Account):
    kind: Kind
    members: dict["Pool", None]

    def __init__(self, kind: str, name: str, family: str) -> None:
        super().__init__(kind, name, family)
        self.is_outbound = kind in CONNECTION_KINDS
        self.acquired_at_once = self.acquired_later = 0
        """At once is with no queue and no connecting. Those are left out of `wait`."""
        self.pending = self.connect_failures = self.discarded = 0
        self.failed = dict.fromkeys(FAILURES, 0)
        self.queued = Meter()
        self.wait, self.hold = Histogram(), Histogram()
        self.holders = Table(partial(Tally, self.hold, self.is_outbound), MAX_HOLDERS, names=2)
        self.tallies: dict[str, dict[str, Tally]] = {}
        """Those of `holders` by target and then holder, which is quicker to look up."""
        self.waiters = Table(Meter, MAX_HOLDERS)
        self.limit: int | None = None
        self.peak_rate = self.highest_leased_seconds = 0.0
        # What the library shows and no hook saw, found by sampling.
        self.unseen_leases = Meter()
        self.unseen_queue = 0
        self.unseen_last_time = (0, 0)

    def is_unused(self) -> bool:
        return not (self.holders or self.waiters or any(self.failed.values()))

    def find_tally(self, lease: Lease) -> Tally:
        tally = self.holders[lease.holder, lease.target]
        if tally.site is None:
            tally.site, tally.target = lease.site(), lease.target
        if (lease.holder, lease.target) in self.holders:
            self.tallies.setdefault(lease.target, {})[lease.holder] = tally
        return tally

    def time_queue(self, now: float) -> None:
        """Run the clock of `queued` while anyone is pending, and stop it when nobody is."""
        queued = self.queued
        # Atomic.
        step = (self.pending > 0) - queued.level
        queued.level += step
        queued.offset += step * now


class Pool(Tracked[PoolAccount]):
    """One live pool. An adapter tells it when a caller asks for a slot and gives one back."""

    def __init__(self, kind: Kind, part: Part, read: Callable[[Any], PoolState]) -> None:
        super().__init__(pools, kind, part)
        self.read = read
        # Dicts, for their order: the first entry is the oldest.
        self.waiting: dict[Lease, Request | None] = {}
        self.inbound: dict[Lease, None] = {}
        """Those of `waiting` for whose work a client is waiting."""
        self.held: dict[Lease, None] = {}
        self.slots: dict[int, Lease] = {}
        self.marks_slots = False
        """Whether a slot gets its lease as an attribute instead, which the adapter takes off."""
        self.outlives_owners = False
        """Whether a permit has come back after its taker ended. Then that is no sign of a leak."""
        self.starting: dict[Lease, None] = {}
        """Kept by adapters: callers for whom a slot is free, and who have yet to take it."""
        self.doubted: dict[tuple[Lease, bool], float] = {}
        """Since when the library has denied a lease, and whether that is as a waiter."""
        self.target = ""
        self.timeouts: Timeouts | None = None
        """Those of every lease, where they are the pool's and not the call's."""
        self.children: dict[Hashable, Pool] = {}
        self.parent: tuple[Pool, Hashable] | None = None
        self.is_cap = False
        """Whether its calls hold a slot of its parent too, and are counted there."""

    def ask(
        self,
        target: str = "",
        queue: object = False,
        encloses: bool = True,
        depth: int = ABOVE_HOOK,
    ) -> Lease:
        """A caller wants a slot, towards the remote host `target` if there is one.

        `queue` says that it has to wait. The lease `encloses` what its caller does next, unless
        another thread is to `adopt` it, or it ends before the application runs again. The caller's
        line is looked for from `depth` frames up.
        """
        if self.is_guest and not self.held and not self.waiting:
            self.settle()
        lease = Lease()
        lease.pool, lease.account, lease.target = self, self.account, target
        lease.state, lease.outcome, lease.timeouts = ASKED, "ok", self.timeouts
        lease.slot = 0
        lease.queued = lease.granted = lease.ended = lease.heard = lease.query_began = 0.0
        lease.connecting = lease.standing = lease.is_job = False
        lease.answer = lease.calling = lease.failure = lease.query_seconds = None
        lease.handle = lease.heirs = lease.spawner = lease.trace = None
        lease.owner = current_owner()

        outer = get_last_lease()
        while outer is not None and outer.state == DONE:
            outer = outer.outer
        lease.outer = outer
        try:
            frame = _getframe(depth)
        except ValueError:
            frame = _getframe(1)  # A thread or greenlet has begun inside the library.
        while (code := get_app_code(id(raw := frame.f_code))) is None:
            if raw.co_filename not in library_files or (above := frame.f_back) is None:
                code = lease.find_site(frame)
                break
            frame = above
        else:
            lease.code, lease.offset = code, frame.f_lasti
        lease.activity = activity = get_activity()
        lease.holder = (activity and activity.holder()) or (code.holder if code else UNKNOWN_HOLDER)

        if observers and self.account.is_outbound and not self.is_cap:
            for observer in observers:
                observer.asked(lease)
        if encloses:
            assign(last_lease, lease)
        if queue:
            lease.queue()
        return lease

    def asked(self) -> Lease | None:
        """The caller's latest lease on this pool, for hooks that run inside its request."""
        lease = get_last_lease()
        while lease is not None and lease.pool is not self:
            lease = lease.outer
        return lease

    def note_slot(self, slot: int, lease: Lease) -> None:
        lease.slot = slot
        # If the library hands out a slot that we think is taken, we missed its return.
        if stale := self.slots.get(slot):
            if stale.handle is not None and stale.handle() is None:
                stale.slot = 0  # It is leaked, and a new object has its address.
            else:
                stale.release()
        self.slots[slot] = lease

    def release(self, slot: object = None, outcome: Outcome | None = None) -> bool:
        """End the lease on `slot`, or without one the caller's permit. False if there is none."""
        if slot is not None:
            lease = self.slots.get(id(slot))
        else:
            lease = get_last_lease()
            while lease is not None and (lease.pool is not self or lease.state != HELD):
                lease = lease.outer
            lease = lease or self._any_permit()
            if lease is not None and not running(lease.owner) and not running(lease.spawner):
                self.outlives_owners = True
        if lease is None:
            return False
        lease.release(outcome)
        return True

    def rename(self, name: str, detail: str | None = None) -> None:
        super().rename(name, detail)
        for child in self.children.copy().values():
            child.rename(self.account.name)

    def close(self) -> None:
        super().close()
        for child in self.children.copy().values():
            child.close()

    def abandon_leases(self) -> None:
        for lease in (*self.waiting.copy(), *self.held.copy()):
            lease.abandon()

    def forget(self) -> None:
        self.abandon_leases()
        if self.parent is not None:
            parent, key = self.parent
            if parent.children.get(key) is self:
                del parent.children[key]
        super().forget()

    def _any_permit(self) -> Lease | None:
        """Permits are alike, and anyone may give one back."""
        held, owner = list(self.held), current_owner()
        own = (each for each in held if owner in (each.owner, each.spawner))
        return next(own, held[0] if held else None)


pools: Directory[PoolAccount, Pool] = Directory(PoolAccount)


def reset(keep_objects: bool) -> None:
    now = monotonic()
    for pool in list(pools.by_id.values()):
        pool.abandon_leases()
        pool.starting.clear()
        pool.born = now
    pools.reset(keep_objects)
