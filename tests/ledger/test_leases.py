import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given, settings
from hypothesis import strategies as st

from stallwatch._ledger.activity import Request, current
from stallwatch._ledger.leases import Lease
from stallwatch._ledger.meters import Histogram
from stallwatch._ledger.pools import MAX_HOLDERS, PoolState
from stallwatch._ledger.tallies import MAX_UNCOUNTED, dependencies
from stallwatch._snapshot import reset_ledger
from tests.ledger.bench import Thing, stopped_clock, track


def test_counts_are_exact_under_threads():
    thing, rounds = Thing(), 3000
    pool = track(thing, name="shared")

    def work(_):
        for _ in range(rounds):
            lease = pool.ask("x:1", queue=True)
            lease.grant()
            lease.release()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with stopped_clock() as clock, ThreadPoolExecutor(8) as threads:
            list(threads.map(work, range(8)))
            seen = clock.read(pool)
    finally:
        sys.setswitchinterval(interval)
    assert (seen.acquired, seen.hold.count, seen.wait.count) == (8 * rounds,) * 3
    assert (seen.leased, seen.pending, pool.account.pending, seen.holders[0].leases) == (0,) * 4


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.lists(st.sampled_from([0.0, 2**-10, 0.25, 0.375, 1.0, 300.0, 512.0]), max_size=20))
def test_leases_that_are_counted_in_batches_add_up_as_they_would_one_by_one(holds):
    reset_ledger(keep_objects=False)
    thing, one_by_one = Thing(), Histogram()
    with stopped_clock() as clock:
        pool = track(thing, name="batched")
        for seconds in holds * 30:
            lease = pool.ask("x:1")
            lease.grant()
            clock.now += seconds
            lease.release()
            one_by_one.observe(seconds)
            assert len(lease.tally.uncounted) <= MAX_UNCOUNTED
        seen = clock.read(pool)

    assert seen.hold == dependencies["x:1", "ok"].read() == one_by_one.read()
    assert sum(each.calm for each in seen.holders) == seen.acquired == len(holds) * 30


def test_past_the_cap_on_holders_each_call_still_counts_for_its_own_dependency():
    thing, targets = Thing(), [f"host{number}:1" for number in range(MAX_HOLDERS + 10)]
    with stopped_clock() as clock:
        pool = track(thing, name="crawler")
        for target in targets * 2:
            lease = pool.ask(target)
            lease.grant()
            lease.release()
        clock.read(pool)

    counts = {target: each.read().count for (target, _), each in dependencies.items()}
    assert counts == dict.fromkeys(targets, 2)


def test_a_waiter_is_inbound_only_until_its_request_is_answered():
    thing = Thing()
    with stopped_clock() as clock:
        pool, requests = track(thing, name="background"), [Request("GET", {}) for _ in range(2)]
        for request in (*requests, None):
            token = current.set(request)
            pool.ask(queue=True)
            current.reset(token)
            clock.now += 1
        before = clock.read(pool)
        requests[0].answer()
        after = clock.read(pool)

    assert (before.pending, before.pending_inbound, before.oldest_inbound_wait) == (3, 2, 3)
    assert (after.oldest_wait, after.pending_inbound, after.oldest_inbound_wait) == (3, 1, 2)


def test_overlapping_leases_do_not_keep_each_other_alive():
    thing = Thing()
    pool = track(thing, name="prefetch")
    previous = pool.ask()
    for _ in range(1000):
        lease = pool.ask()
        lease.grant()
        previous.grant()
        previous.release()
        previous = lease
    gc.collect()
    assert sum(type(each) is Lease and each.pool is pool for each in gc.get_objects()) <= 3


def test_a_failed_connect_is_no_grant():
    with stopped_clock() as clock:
        thing = Thing()
        pool = track(thing, name="db")
        lease = pool.ask("db:5432")
        lease.connect()
        assert clock.read(pool).leased == 1
        lease.fail(ConnectionRefusedError())
        seen = clock.read(pool)
    assert (seen.leased, seen.acquired, seen.failed["error"], seen.connect_failures) == (0, 0, 1, 1)


def test_time_counters_include_what_only_the_library_shows():
    with stopped_clock() as clock:
        thing = Thing()
        pool = track(thing, name="sampled")
        thing.state = PoolState(limit=3, leased=3, pending=2)
        clock.read(pool)
        clock.read(pool)
        clock.now += 10
        seen = clock.read(pool)
    assert (seen.queued_seconds, seen.leased_seconds) == (10, 30)


def test_a_slot_leaks_when_its_handle_is_collected():
    with stopped_clock() as clock:
        thing, handle = Thing(), Thing()
        pool = track(thing, name="http")
        lease = pool.ask()
        lease.grant()
        lease.kept_by(handle)
        assert clock.read(pool).leaked == 0
        del handle
        assert clock.read(pool).leaked == 1


def test_a_permit_leaks_some_time_after_its_thread_has_ended():
    with stopped_clock() as clock:
        thing = Thing()
        pool = track(thing, "bulkhead", name="gate")
        thread = threading.Thread(target=lambda: pool.ask().grant())
        thread.start()
        thread.join()
        assert clock.read(pool).leaked == 0
        clock.now += 6
        assert clock.read(pool).leaked == 1


def test_holders_keep_their_leases_when_slots_turn_over_during_a_reading():
    thing = Thing()
    with stopped_clock() as clock:
        pool = track(thing, name="busy")

        def turn_over(_thing):
            pool.release(thing)
            pool.ask().grant(thing)
            return thing.state

        turn_over(thing)
        pool.read = turn_over
        clock.now += 3
        seen = clock.read(pool)

    assert seen.leased == sum(holder.leases for holder in seen.holders) == 1
    assert seen.leased_seconds == 3
