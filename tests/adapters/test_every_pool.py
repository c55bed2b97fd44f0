"""What must hold for every pool adapter, against the real library and a real server."""

import asyncio
import gc

import pytest

import stallwatch
from stallwatch._ledger.pools import pools
from tests.adapters.callers import calling, failures, is_async, pool, reaches
from tests.adapters.rigs import RIGS
from tests.servers import PASSWORD
from tests.support import free_port, until

SIZE = 2


def rigs(condition=lambda rig: True):
    return pytest.mark.parametrize("Rig", [each for each in RIGS if condition(each)])


def name_of(rig, base=None):
    """By default, the attribute that the rig keeps its client in."""
    base = base or f"{rig.make.__module__}.{rig.make.__qualname__}.client"
    return f"{base}/{rig.target}" if rig.per_host else base


def busiest():
    return max(stallwatch.snapshot().pools, key=lambda each: (each.leased, -(each.limit or 0)))


@rigs(lambda rig: rig.when_full == "waits")
async def test_a_full_pool_shows_who_holds_and_who_waits_and_then_is_empty(Rig, servers, watched):
    rig = await Rig(servers).open(SIZE)
    async with calling(rig) as callers:
        await callers.fill(SIZE)
        callers.start(3, tool="victim")

        await reaches(name_of(rig), pending=3)
        await until(lambda: sum(each.pending for each in pool(name_of(rig)).waiters) == 3)
        full = pool(name_of(rig))
        assert (full.kind, full.limit, full.leased, full.idle) == (rig.kind, SIZE, SIZE, 0)
        assert (full.acquired, full.leaked) == (SIZE, 0)
        holders = {(each.holder, each.target): each.leases for each in full.holders}
        assert holders == {("tool:search", rig.target): SIZE}
        assert {each.waiter: each.pending for each in full.waiters} == {"tool:victim": 3}
        assert min(full.queued_seconds, full.oldest_wait, full.oldest_lease) > 0
        assert sum(each.pending for each in stallwatch.snapshot().pools) == 3
        assert PASSWORD not in repr(stallwatch.snapshot())

        assert len(set(await callers.finish())) == 1
        empty = await reaches(name_of(rig), leased=0, pending=0, leaked=0, oldest_lease=0)
        assert (empty.acquired, empty.wait.count, empty.hold.count) == (5, 5, 5)
        assert not failures(empty)
        assert pool(name_of(rig)).queued_seconds == empty.queued_seconds
        assert pool(name_of(rig)).leased_seconds == pytest.approx(empty.leased_seconds)
        calls = {each.target: each.duration.count for each in stallwatch.snapshot().dependencies}
        assert calls == ({rig.target: 5} if rig.target else {})


@rigs()
async def test_callers_who_fit_never_count_as_queued_even_while_connecting(Rig, servers, watched):
    rig = await Rig(servers).open(SIZE)
    async with calling(rig) as callers:
        await callers.fill(SIZE)

        used = await reaches(name_of(rig), leased=SIZE, acquired=SIZE)
        assert (used.queued_seconds, used.waiters) == (0, ())
        assert used.site.startswith("tests/adapters/rigs.py:")


@rigs(lambda rig: rig.when_full == "rejects" or (rig.when_full == "waits" and rig.can_time_out))
async def test_a_caller_who_gets_no_slot_is_counted_with_the_reason(Rig, servers, watched):
    rig = await Rig(servers).open(SIZE, timeout=0.2)
    async with calling(rig) as callers:
        await callers.fill(SIZE)

        await asyncio.wait(callers.start(2))

        full = await reaches(name_of(rig), leased=SIZE, pending=0)
        assert failures(full) == {"timeout" if rig.when_full == "waits" else "rejected": 2}
        assert (full.queued_seconds > 0) == (rig.when_full == "waits")
        assert (full.acquired, full.wait.count, full.connect_failures) == (SIZE, 4, 0)
        await callers.finish()
        await reaches(name_of(rig), leased=0, oldest_lease=0)


@rigs(lambda rig: rig.when_full == "waits" and is_async(rig))
async def test_a_cancelled_waiter_or_holder_leaves_nothing_behind(Rig, servers, watched):
    rig = await Rig(servers).open(SIZE)
    async with calling(rig) as callers:
        holders = callers.start(SIZE)
        await until(lambda: len(callers.inside) == SIZE)
        (waiter,) = callers.start(1)
        await reaches(name_of(rig), pending=1)

        waiter.cancel()
        full = await reaches(name_of(rig), leased=SIZE, pending=0, oldest_wait=0)
        # On a slow machine the wait can pass a second, and then counts as an outer deadline.
        assert failures(full) == {"cancelled" if full.queued_seconds < 1 else "timeout": 1}

        for holder in holders:
            holder.cancel()
        await reaches(name_of(rig), leased=0, leaked=0, oldest_lease=0, acquired=SIZE)


@rigs()
async def test_the_application_sees_the_same_results_and_errors(Rig, servers):
    async def outcomes():
        rig = await Rig(servers).open(SIZE, timeout=0.1)
        async with calling(rig) as callers:
            await callers.fill(SIZE)
            extra = callers.start(1)
            if rig.when_full == "rejects" or rig.can_time_out:
                await asyncio.wait(extra)
            return [(type(each), str(each)) for each in await callers.finish()]

    without_us = await outcomes()
    stallwatch.instrument(port=free_port())
    try:
        assert await outcomes() == without_us
        assert all(stallwatch.snapshot().adapters.values())
    finally:
        stallwatch.uninstrument()


@rigs()
async def test_a_used_pool_can_still_be_collected(Rig, servers, watched):
    rig = await Rig(servers).open(SIZE)
    async with calling(rig) as callers:
        await callers.fill(SIZE)
        references = [each.ref for each in pools.by_id.values() if each.held]
    assert references

    del rig, callers

    def is_gone():
        gc.collect()
        return not any(reference() for reference in references)

    await until(is_gone, timeout=10)


@pytest.mark.parametrize("order", ["after", "made before", "watched before"])
@rigs()
async def test_watch_names_it(Rig, order, servers, request):
    if order == "after":
        request.getfixturevalue("watched")
    rig = await Rig(servers).open(SIZE)
    if order == "made before":
        request.getfixturevalue("watched")
    assert stallwatch.watch(rig.client, name="payments") is rig.client
    request.getfixturevalue("watched")

    async with calling(rig) as callers:
        await callers.fill(SIZE)
        limit = None if rig.when_full == "overflows" else SIZE
        await reaches(name_of(rig, "payments"), limit=limit, leased=SIZE, acquired=SIZE)
        assert not [each for each in stallwatch.snapshot().pools if "rigs" in each.name]


@rigs(lambda rig: rig.is_found_late)
async def test_one_made_before_instrument_is_found_at_first_use(Rig, servers, request):
    rig = await Rig(servers).open(SIZE)
    request.getfixturevalue("watched")

    async with calling(rig) as callers:
        await callers.fill(SIZE)

        found = busiest()
        assert (found.kind, found.leased, found.acquired) == (rig.kind, SIZE, SIZE)
        assert rig.target in found.name
