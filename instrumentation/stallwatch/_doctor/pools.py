"""Rules about a pool's size, its users and its life."""

import math
from collections.abc import Iterator

from stallwatch import _words as words
from stallwatch._doctor.remarks import Remark
from stallwatch._ledger.meters import OTHER
from stallwatch._records import HolderSnapshot, PoolSnapshot

HEADROOM = 1.2
MIN_CALLS = 20
MIN_CALLS_OF_HOLDER = 5
MIN_EVENTS = 10
HURTS_AFTER = 1.0
"""Seconds of queueing. Less than this happens to any pool in a burst."""
SLOW_HOLD = 0.25
SLOWER_BY = 10
MAX_CALLS_OF_THROWAWAY = 10


def leak(pool: PoolSnapshot) -> Iterator[Remark]:
    if pool.leaked:
        yield Remark(
            "leak",
            pool.name,
            is_finding=True,
            evidence=f"It has lost {words.count(pool.leaked, 'slot')} to owners that are gone.",
            advice="Give each slot back in a `with` or `finally` block, on error paths too.",
            site=pool.site,
        )


def size(pool: PoolSnapshot, uptime: float) -> Iterator[Remark]:
    if not pool.limit or pool.hold.count < MIN_CALLS:
        return
    # A run shorter than the peak's window still has a mean.
    rate = max(pool.peak_rate, pool.acquired / max(uptime, 1))
    mean = pool.hold.total / pool.hold.count
    hold = _usual_hold(pool) or mean
    slots = rate * hold * HEADROOM
    needed = max(1, math.ceil(slots))
    evidence = (
        f"It needs about {words.count(needed, 'slot')}: {rate:,.1f} calls/s at peak x "
        f"{hold:.3g} s mean hold x {HEADROOM} = {slots:,.1f}. Its limit is {pool.limit}."
    )
    turned_away = pool.failed.get("timeout", 0) + pool.failed.get("rejected", 0)
    harms = []
    if pool.queued_seconds >= HURTS_AFTER:
        harms.append(f"queued for {words.duration(pool.queued_seconds)}")
    if turned_away >= MIN_EVENTS:
        harms.append(f"were turned away {turned_away:,} times")
    if harms:
        evidence += f" Callers {words.listed(harms)}."
    if needed > pool.limit:
        advice = f"Raise the limit to {needed}, or hold each slot for less time."
        if pool.kind != "threads":
            advice += " Past what the remote end accepts, a larger pool only moves the queue."
    elif harms and (slowed := math.ceil(rate * mean * HEADROOM)) > pool.limit:
        advice = (
            f"It fits while calls keep their usual pace. With the slow spells, the mean hold is "
            f"{mean:.3g} s, which would need {slowed}. Bound those with a timeout first."
        )
    elif harms:
        advice = "It fits the rate, so look for bursts or for a spell of slow calls."
    else:
        advice = ""
    is_finding = needed > pool.limit and bool(harms)
    yield Remark("pool_size", pool.name, is_finding, evidence, advice, site=pool.site)


def _usual_hold(pool: PoolSnapshot) -> float | None:
    """From the times when nobody queued, or one hung dependency would ask for a huge pool."""
    holders = [each for each in pool.holders if each.released]
    if sum(each.calm for each in holders) < MIN_CALLS:
        return None
    seconds = sum(
        each.released * each.calm_seconds / each.calm
        if each.calm >= MIN_CALLS_OF_HOLDER
        else each.released_seconds
        for each in holders
    )
    return seconds / sum(each.released for each in holders)


def sharing(pool: PoolSnapshot) -> Iterator[Remark]:
    holders = [each for each in pool.holders if each.released + each.leases >= MIN_CALLS_OF_HOLDER]
    if pool.limit is None or not holders:
        return
    waited = {waiter.waiter: waiter.seconds for waiter in pool.waiters}
    remarks = []
    for slow in holders:
        for fast in holders:
            if not fast.released or _mean_hold(slow) <= SLOWER_BY * _mean_hold(fast):
                continue
            wait = waited.get(fast.holder, 0) if fast.holder != slow.holder else 0
            has_hurt = wait >= HURTS_AFTER and slow.seconds >= pool.leased_seconds / 2
            is_slow = _mean_hold(slow) >= SLOW_HOLD
            if has_hurt or is_slow:
                # One database has quick and slow queries. That is a flaw only once it hurts.
                is_finding = has_hurt or slow.target != fast.target
                rank = (is_finding, has_hurt, slow.seconds, wait, fast.released)
                remarks.append((rank, _shared(pool, slow, fast, wait * has_hurt, is_finding)))
    if remarks:
        yield max(remarks)[1]


def _shared(
    pool: PoolSnapshot, slow: HolderSnapshot, fast: HolderSnapshot, wait: float, is_finding: bool
) -> Remark:
    evidence = (
        f"{_who(slow)} holds a slot for {words.duration(_mean_hold(slow))} on average, and "
        f"{_who(fast)} for {words.duration(_mean_hold(fast))}."
    )
    if wait:
        evidence += f" The quick one's callers have waited {words.duration(wait)} in all."
    advice = "Give the slow one a pool or a bulkhead of its own, so that it cannot take every slot."
    return Remark("shared_pool", pool.name, is_finding, evidence, advice, site=pool.site)


def _mean_hold(holder: HolderSnapshot) -> float:
    return holder.seconds / (holder.released + holder.leases)


def _who(holder: HolderSnapshot) -> str:
    return f"`{holder.holder}`" + (f" (to {holder.target})" if holder.target else "")


def client_per_request(pool: PoolSnapshot, uptime: float) -> Iterator[Remark]:
    # An hourly job may make its own client. Past the cap on names, unrelated pools share one.
    is_often = pool.created >= max(MIN_EVENTS, uptime / 60) and OTHER not in pool.name.split("/")
    if is_often and 0 < pool.acquired <= MAX_CALLS_OF_THROWAWAY * pool.created:
        yield Remark(
            "client_per_request",
            pool.name,
            is_finding=True,
            evidence=f"It has been made {pool.created:,} times, for "
            f"{words.count(pool.acquired, 'call')}.",
            advice="Make one client at start-up and share it. Each new one opens its own "
            "connections, and no limit holds across them.",
            site=pool.site,
        )


def discards(pool: PoolSnapshot) -> Iterator[Remark]:
    if pool.discarded:
        yield Remark(
            "discarded_connections",
            pool.name,
            is_finding=pool.discarded >= max(MIN_EVENTS, pool.acquired / 100),
            evidence=f"It has discarded {words.count(pool.discarded, 'connection')} in "
            f"{words.count(pool.acquired, 'call')}, for lack of room to keep them.",
            advice="Raise `pool_maxsize` (`maxsize` in urllib3) to the number of threads that "
            "call at once. Each discarded connection costs a new handshake.",
            site=pool.site,
        )
