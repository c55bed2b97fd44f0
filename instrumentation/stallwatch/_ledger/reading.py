"""Reads a pool's account, and checks it against what the library itself says."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from stallwatch._ledger.activity import Request
from stallwatch._ledger.leases import DONE, HELD, Lease
from stallwatch._ledger.loops import heartbeats
from stallwatch._ledger.owners import ThreadOwner, running
from stallwatch._ledger.pools import Pool, PoolAccount, PoolState
from stallwatch._ledger.tallies import Tally
from stallwatch._records import HolderSnapshot, PoolSnapshot, WaiterSnapshot

# Of the unused pools that share a name, read only so many. All they can add is idle connections.
_MAX_UNUSED_READ = 100


class _Gauges(NamedTuple):
    limit: int | None
    leased: int
    idle: int
    pending: int
    leaked: int


def leak_grace(stall_after: float) -> float:
    """Short enough that a leak is known by the time that its stall is diagnosed."""
    return stall_after / 2


def is_leaked(lease: Lease, now: float, grace: float) -> bool:
    """Whether nobody is left to give this slot back.

    A dead handle proves it. An ended owner only suggests it, since slots get handed on, so
    there must also be no heir and no sign of use for `grace` seconds.
    """
    if lease.handle is not None and lease.handle() is None:
        return True
    if lease.standing or lease.pool.outlives_owners:
        return False
    if now - lease.granted < grace or now - lease.heard < grace:
        return False
    root = lease.activity
    while root is not None and root.parent is not None:
        root = root.parent
    if (isinstance(root, Request) and not root.ended) or any(map(running, lease.heirs or ())):
        return False
    runner = running(lease.owner) or running(lease.spawner)
    if root is None or not root.ended:
        # Start-up code and long jobs often take a connection for good, through a task that ends.
        # That matters once others go without.
        is_missed = lease.handle is None or bool(lease.pool.waiting)
        return runner is None and is_missed and not lease.query_began
    if runner is None:
        return True
    # A server's threads outlive their requests. One that the request started is still at work.
    if job := job_around(lease):
        return job.state == DONE
    is_the_servers = isinstance(root, Request) and lease.owner is root.owner
    return is_the_servers and isinstance(runner, ThreadOwner) and lease.granted < root.ended


def job_around(lease: Lease) -> Lease | None:
    """The job of a pooled thread during which the slot was taken."""
    link: Lease | None = lease
    while link is not None and link.owner is lease.owner:
        if link.is_job:
            return link
        link = link.outer
    return None


def read_pool(account: PoolAccount, now: float, grace: float) -> PoolSnapshot | None:
    """None if the adapter has failed, since its numbers may be wrong."""
    members = list(account.members)
    busy = [pool for pool in members if pool.held or pool.waiting]
    unused = [pool for pool in members[-_MAX_UNUSED_READ:] if not (pool.held or pool.waiting)]
    held = [lease for pool in busy for lease in list(pool.held)]
    queues = [pool.waiting for pool in busy if pool.waiting]
    readings = [_read_gauges(pool, now, grace) for pool in dict.fromkeys(busy + unused)]
    if members and not any(pool.part.up for pool in members):
        return None
    gauges = [reading for reading in readings if reading]
    leased = sum(each.leased for each in gauges)
    pending = sum(each.pending for each in gauges)
    if gauges:
        account.limit = _shared_limit(gauges, leased)
    _sample_unseen(account, leased - len(held), pending > 0 and not queues, now)

    inbound = [pool.inbound for pool in busy]
    holders, leased_seconds = _read_holders(account, held, now)
    at_once = account.acquired_at_once
    return PoolSnapshot(
        kind=account.kind,
        name=account.name,
        site=account.site,
        limit=account.limit,
        leased=leased,
        idle=sum(each.idle for each in gauges),
        pending=pending,
        pending_inbound=min(sum(map(len, inbound)), pending),
        leaked=sum(each.leaked for each in gauges),
        oldest_wait=_oldest_wait(now, queues),
        oldest_inbound_wait=_oldest_wait(now, inbound),
        oldest_lease=_age(now, [lease.granted for lease in held]),
        acquired=at_once + account.acquired_later,
        failed=account.failed.copy(),
        connect_failures=account.connect_failures,
        discarded=account.discarded,
        created=account.created,
        queued_seconds=account.queued.seconds(now),
        leased_seconds=leased_seconds + account.unseen_leases.seconds(now),
        wait=account.wait.read(zeros=at_once),
        hold=account.hold.read(),
        holders=holders,
        waiters=tuple(
            WaiterSnapshot(waiter, meter.level, meter.seconds(now))
            for (waiter,), meter in account.waiters.copy().items()
        ),
        peak_rate=account.peak_rate,
    )


def _read_holders(
    account: PoolAccount, held: list[Lease], now: float
) -> tuple[tuple[HolderSnapshot, ...], float]:
    """Each holder, and the seconds of them all up to `now`."""
    leases: dict[Tally, list[Lease]] = defaultdict(list)
    for lease in held:
        leases[lease.tally].append(lease)
    holders, total = [], 0.0
    for key, tally in account.holders.copy().items():
        if tally.uncounted:
            tally.count()
        # In this order, a lease that ends meanwhile is missed once, and never counted twice.
        seconds, its_own, last = tally.released_seconds, leases.get(tally, ()), tally.last_read
        for lease in its_own:
            if lease.state == HELD:
                seconds += max(0.0, now - lease.granted)
        is_same = last and last.released == tally.released and last.leases == len(its_own)
        if last is None or not is_same or last.seconds < seconds:
            last = tally.last_read = _read_holder(key, tally, len(its_own), seconds)
        holders.append(last)
        total += seconds
    account.highest_leased_seconds = max(account.highest_leased_seconds, total)
    return tuple(holders), account.highest_leased_seconds


def _read_holder(key: tuple[str, ...], tally: Tally, leases: int, seconds: float) -> HolderSnapshot:
    holder, target = key
    return HolderSnapshot(
        holder=holder,
        target=target,
        leases=leases,
        seconds=max(seconds, tally.last_read.seconds if tally.last_read else 0.0),
        timeouts=tally.timeouts,
        released=tally.released,
        released_seconds=tally.released_seconds,
        calm=tally.calm,
        calm_seconds=tally.calm_seconds,
        timed_out=tally.timed_out,
        site=tally.site or "",
    )


def _oldest_wait(now: float, queues: Iterable[Iterable[Lease]]) -> float:
    starts = []
    for queue in queues:
        # Atomic.
        for first in queue:
            starts.append(first.queued)
            break
    return _age(now, starts)


def _age(now: float, starts: list[float]) -> float:
    return max(0.0, now - min(starts, default=now))


def _read_gauges(pool: Pool, now: float, grace: float) -> _Gauges | None:
    state = _read_state(pool)
    if state is None:
        return None
    _end_phantoms(pool, state, now, grace)
    held = list(pool.held)
    leased = len(held) if state.leased is None else max(0, state.leased)
    free = 0 if state.limit is None or pool.account.is_outbound else state.limit - leased
    return _Gauges(
        limit=state.limit,
        leased=leased,
        idle=max(0, free if state.idle is None else state.idle),
        pending=len(pool.waiting) if state.pending is None else max(0, state.pending),
        leaked=min(leased, state.orphaned + sum(is_leaked(lease, now, grace) for lease in held)),
    )


def _end_phantoms(pool: Pool, state: PoolState, now: float, grace: float) -> None:
    """End the leases that the library has denied at every reading for `grace` seconds.

    An exception from a signal handler can cut a hook short, and a wait that never ends would page.
    """
    denied = [(lease, True) for lease in list(pool.waiting)] if state.pending == 0 else []
    denied += [(lease, False) for lease in list(pool.held)] if state.leased == 0 else []
    # On a blocked loop, a caller that has been given its slot cannot run to tell us.
    if denied and any(each.blocked_for(now) for each in list(heartbeats.values())):
        denied = []
    pool.doubted = {each: pool.doubted.get(each, now) for each in denied}
    for (lease, _), since in pool.doubted.items():
        if now - since > grace:
            lease.abandon()


def _read_state(pool: Pool) -> PoolState | None:
    obj = pool.ref()
    if obj is None or not pool.part.up:
        return None
    for _ in range(3):
        try:
            return pool.read(obj)
        except RuntimeError:
            continue  # The library changed a container while we went through it.
        except Exception as error:
            pool.part.fault(error)
            return None
    return PoolState(pool.account.limit)


def _shared_limit(gauges: list[_Gauges], leased: int) -> int | None:
    """Scaled so that leased / limit is the fullest pool's share. A sum would hide a full one."""
    limited = [(each.leased, each.limit) for each in gauges if each.limit]
    if not limited:
        return next((each.limit for each in gauges if each.limit is not None), None)
    used, limit = max(limited, key=lambda pair: (pair[0] / pair[1], pair[1]))
    return round(leased * limit / used) if used else limit


def _sample_unseen(account: PoolAccount, leases: int, queue: bool, now: float) -> None:
    """Let the time counters include what no hook saw, once two readings in a row have shown it."""
    last_leases, last_queue = account.unseen_last_time
    account.unseen_last_time = (leases, queue)
    level = max(0, min(leases, last_leases))
    account.unseen_leases.add(level - account.unseen_leases.level, now)
    queued = min(queue, last_queue)
    account.pending += queued - account.unseen_queue
    account.time_queue(now)
    account.unseen_queue = queued
