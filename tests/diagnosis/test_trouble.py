"""Simulated queues, run through the real ledger, against what counts as a stall."""

import heapq
import itertools
import random
from collections import deque

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallwatch._diagnosis.trouble import LoopHistory, PoolHistory
from stallwatch._snapshot import reset_ledger
from tests.ledger.bench import Thing, stopped_clock, track

LIMIT = 10
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=15)
seeds = st.integers(0, 10_000)


def simulate(arrivals, hold, seconds, fail_fast=False, callers=0):
    """A FIFO pool. Each of `callers` asks again as soon as it is done.

    Returns the seconds at which it was stalled, and its history.
    """
    thing, history, stalled, queue = Thing(LIMIT), PoolHistory(10), [], deque()
    order = itertools.count()
    events = [(time, next(order), "arrive") for time in [*arrivals, *[0.0] * callers]]
    events += [(second + 0.5, next(order), "look") for second in range(seconds)]
    heapq.heapify(events)
    with stopped_clock() as clock:
        start, pool = clock.now, track(thing, name="simulated")
        while events and events[0][0] < seconds:
            time, _, event = heapq.heappop(events)
            clock.now = start + time
            if event == "look":
                history.add(clock.now, clock.read(pool))
                stalled += [int(time)] * history.is_stalled
            elif event != "arrive":
                event.release()
                if callers:
                    heapq.heappush(events, (time, next(order), "arrive"))
            elif fail_fast and len(pool.held) == LIMIT:
                pool.ask(encloses=False).fail(reason="rejected")
            else:
                queue.append(pool.ask(encloses=False, queue=len(pool.held) == LIMIT))
            while queue and len(pool.held) < LIMIT:
                queue[0].grant()
                heapq.heappush(events, (time + hold(time), next(order), queue.popleft()))
    reset_ledger(keep_objects=False)
    return stalled, history


def poisson(rng, rate, until):
    times = itertools.accumulate(iter(lambda: rng.expovariate(rate), None))
    return list(itertools.takewhile(lambda time: time < until, times))


def about(rng, mean):
    return mean * rng.lognormvariate(-0.125, 0.5)


@seeded
@given(seeds)
def test_a_pool_at_seventy_percent_never_stalls(seed):
    rng = random.Random(seed)
    stalled, _ = simulate(poisson(rng, 14, 120), lambda _: about(rng, 0.5), 120)
    assert stalled == []


@seeded
@given(seeds, st.sampled_from([0.05, 0.5, 2.0]))
def test_a_batch_that_drains_never_stalls(seed, hold):
    rng = random.Random(seed)
    stalled, _ = simulate([0.0] * 600, lambda _: about(rng, hold), 150)
    assert stalled == []


def test_a_batch_of_long_jobs_is_draining_once_the_first_have_ended():
    stalled, _ = simulate([0.0] * 100, lambda _: 25.0, 200)
    assert max(stalled) < 30


def test_a_batch_that_hangs_half_way_stalls():
    stalled, _ = simulate([0.0] * 600, lambda time: 0.5 if time < 15 else 1e6, 60)
    assert stalled == list(range(stalled[0], 60))
    assert 15 < stalled[0] <= 27


@seeded
@given(seeds, st.sampled_from([2.0, 1e6]))
def test_a_slowdown_or_hang_is_one_unbroken_stall_that_keeps_the_usual_pace(seed, slow):
    rng = random.Random(seed)
    stalled, history = simulate(
        poisson(rng, 10, 90), lambda time: about(rng, 0.5 if time < 30 else slow), 90
    )
    assert stalled == list(range(stalled[0], 90))
    assert 39 <= stalled[0] <= 46
    (pace,) = history.trouble().paces.values()
    assert pace.usual == pytest.approx(0.5, rel=0.3)


@seeded
@given(seeds)
def test_a_queue_of_steady_length_is_not_draining(seed):
    rng = random.Random(seed)
    stalled, _ = simulate([], lambda _: about(rng, 1.0), 60, callers=30)
    assert stalled == list(range(10, 60))


@seeded
@given(seeds)
def test_a_pool_that_fails_fast_stalls_without_a_queue(seed):
    rng = random.Random(seed)
    stalled, _ = simulate(poisson(rng, 30, 40), lambda _: about(rng, 0.5), 60, fail_fast=True)
    assert stalled[0] <= 12
    assert stalled == list(range(stalled[0], stalled[-1] + 1))
    assert 39 <= stalled[-1] <= 50


def test_one_burst_of_rejections_is_no_stall():
    stalled, _ = simulate([5.0] * 100, lambda _: 0.1, 40, fail_fast=True)
    assert stalled == []


@pytest.mark.parametrize(("share", "is_stalled"), [(1.0, True), (0.85, True), (0.2, False)])
def test_a_loop_stalls_when_it_is_blocked_most_of_the_time(share, is_stalled):
    history = LoopHistory(10)
    for second in range(1, 15):
        history.add(100 + second, share * second)
    assert history.is_stalled == is_stalled
