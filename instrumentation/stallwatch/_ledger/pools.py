"""Pools: everything that has slots, and callers who may have to queue for one."""

import sys
from collections.abc import Callable, Hashable
from time import monotonic
from typing import Any, NamedTuple

from stallwatch._collecting import assign
from stallwatch._guard import Part
from stallwatch._ledger.leases import HELD, Lease, last_lease
from stallwatch._ledger.meters import Histogram, Meter, Table
from stallwatch._ledger.names import Account, Directory, Tracked
from stallwatch._ledger.owners import current_owner, running
from stallwatch._records import Timeouts
from stallwatch.catalog import CONNECTION_KINDS, FAILURES, Kind, Outcome

MAX_HOLDERS = 50


class PoolState(NamedTuple):
    """What the library itself says. Where a count is None, the ledger's own is used."""

    limit: int | None
    """None if there is no hard limit."""
    leased: int | None = None
    idle: int | None = None
    pending: int | None = None
    orphaned: int = 0
    """Slots, counted in `leased`, that the library has lost and no caller holds."""


class Tally(Meter):
    """One holder's use of a pool, towards one target."""

    __slots__ = (
        *("calm", "calm_seconds", "released", "released_seconds", "site", "timed_out", "timeouts"),
    )

    def __init__(self) -> None:
        super().__init__()
        self.released = self.calm = self.timed_out = 0
        self.released_seconds = self.calm_seconds = 0.0
        self.timeouts: Timeouts | None = None
        self.site: str | None = None
        """The line of its first lease."""


class PoolAccount(Account):
    kind: Kind
    members: dict["Pool", None]

    def __init__(self, kind: str, name: str, family: str) -> None:
        super().__init__(kind, name, family)
        self.is_outbound = kind in CONNECTION_KINDS
        self.acquired = self.pending = self.connect_failures = self.discarded = 0
        self.failed = dict.fromkeys(FAILURES, 0)
        self.queued = Meter()
        self.wait, self.hold = Histogram(), Histogram()
        self.holders = Table(Tally, MAX_HOLDERS, names=2)
        self.waiters = Table(Meter, MAX_HOLDERS)
        self.limit: int | None = None
        self.peak_rate = 0.0
        # What the library shows and no hook saw, found by sampling.
        self.unseen_leases = Meter()
        self.unseen_queue = 0
        self.unseen_last_time = (0, 0)

    def is_unused(self) -> bool:
        return not (self.holders or self.waiters or any(self.failed.values()))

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
        self.waiting: dict[Lease, None] = {}
        self.held: dict[Lease, None] = {}
        self.slots: dict[int, Lease] = {}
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

    def ask(self, target: str = "", *, queue: bool = False, job: bool = False) -> Lease:
        """A caller wants a slot, towards the remote host `target` if there is one.

        `queue` says that it has to wait. A `job` is work that another thread will `adopt`.
        """
        if self.is_guest and not self.held and not self.waiting:
            self.settle()
        lease = Lease(self, target, sys._getframe(1))
        if not job:
            assign(last_lease, lease)
        if queue:
            lease.queue()
        return lease

    def asked(self) -> Lease | None:
        """The caller's latest lease on this pool, for hooks that run inside its request."""
        lease = last_lease.get()
        while lease is not None and lease.pool is not self:
            lease = lease.outer
        return lease

    def release(self, slot: object = None, outcome: Outcome | None = None) -> bool:
        """End the lease on `slot`, or without one the caller's permit. False if there is none."""
        lease = self._callers_permit() if slot is None else self.slots.get(id(slot))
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

    def _callers_permit(self) -> Lease | None:
        lease = last_lease.get()
        while lease is not None and (lease.pool is not self or lease.state != HELD):
            lease = lease.outer
        if lease is None:
            # Permits are alike, and anyone may give one back.
            held, owner = list(self.held), current_owner()
            own = (each for each in held if owner in (each.owner, each.spawner))
            lease = next(own, held[0] if held else None)
        if lease is not None and not running(lease.owner) and not running(lease.spawner):
            self.outlives_owners = True
        return lease


pools: Directory[PoolAccount, Pool] = Directory(PoolAccount)


def reset(keep_objects: bool) -> None:
    now = monotonic()
    for pool in list(pools.by_id.values()):
        pool.abandon_leases()
        pool.starting.clear()
        pool.born = now
    pools.reset(keep_objects)
