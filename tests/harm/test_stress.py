import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import stallwatch
from tests.adapters.callers import pool
from tests.adapters.rigs import RIGS
from tests.harm.storm import POOL_TIMEOUT, SIZE, Storm
from tests.support import eventually


@pytest.fixture
def stall_after():
    """So long that the watchdog cannot tidy a wrong count away."""
    return 1000


@pytest.mark.parametrize("Rig", RIGS)
async def test_after_a_storm_our_numbers_are_the_librarys(Rig, servers, watched):
    rig = await Rig(servers).open(SIZE, POOL_TIMEOUT)
    try:
        storm = Storm(rig)
        await storm.blow(rounds=15)
        await storm.check_against_the_library()
    finally:
        await rig.close()


def test_an_executor_that_is_dropped_shows_until_its_jobs_have_ended(watched):
    go = threading.Event()
    executor = stallwatch.watch(ThreadPoolExecutor(2), name="jobs")
    try:
        for _ in range(5):
            executor.submit(go.wait)
        threads = list(executor._threads)
        del executor
        gc.collect()
        eventually(lambda: (pool("jobs").leased, pool("jobs").pending) == (2, 3))
    finally:
        go.set()

    eventually(lambda: not any(thread.is_alive() for thread in threads))
    assert (pool("jobs").leased, pool("jobs").pending, pool("jobs").acquired) == (0, 0, 5)
