import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from stallwatch._ledger.leases import Lease
from stallwatch._ledger.pools import PoolState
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
