import gc
import time
import weakref

import circuitbreaker
import pytest

import stallwatch
from tests.breakers.libraries import LIBRARIES
from tests.support import free_port, scrape

PAUSE = 0.02


@pytest.fixture(params=LIBRARIES)
def make(request):
    build, is_async = LIBRARIES[request.param]
    return lambda name="payments", pause=600: build(name, pause, is_async)


def succeed():
    return "fine"


def fail():
    raise ConnectionError("down")


def outcomes(guarded, *functions):
    seen = []
    for function in functions:
        try:
            seen.append(guarded.call(function))
        except Exception as error:
            seen.append(type(error))
    return seen


def only_breaker():
    (breaker,) = stallwatch.snapshot().breakers
    return breaker


def test_a_new_breaker_has_all_its_series_at_zero(watched, make):
    _guarded = make()
    metrics = scrape(watched)
    states = metrics.series("breaker_state", breaker="payments")
    assert {s.labels["state"]: s.value for s in states} == {"closed": 1, "open": 0, "half_open": 0}
    assert [s.value for s in metrics.series("breaker_calls_total")] == [0, 0, 0]
    assert [s.value for s in metrics.series("breaker_transitions_total")] == [0, 0, 0]


def test_the_call_that_trips_it_has_failed_and_later_ones_are_rejected(watched, make):
    guarded = make()
    outcomes(guarded, succeed, fail, fail, succeed, succeed, succeed)
    breaker = only_breaker()
    assert breaker.state == "open"
    assert breaker.calls == {"ok": 1, "failed": 2, "rejected": 3}
    assert breaker.transitions == {"closed": 0, "open": 1, "half_open": 0}


def test_a_trial_call_opens_it_again_or_closes_it(watched, make):
    guarded = make(pause=PAUSE)
    outcomes(guarded, fail, fail)
    time.sleep(PAUSE * 2)
    outcomes(guarded, fail)
    time.sleep(PAUSE * 2)
    assert guarded.call(lambda: only_breaker().state) == "half_open"
    breaker = only_breaker()
    assert breaker.state == "closed"
    assert breaker.calls == {"ok": 1, "failed": 3, "rejected": 0}
    assert breaker.transitions == {"closed": 1, "open": 2, "half_open": 2}


def test_the_application_sees_the_same_as_without_us(watched, make):
    calls = (succeed, fail, succeed, fail, fail, succeed, fail)
    with_us = outcomes(make(), *calls)
    assert all(stallwatch.snapshot().adapters.values())
    stallwatch.uninstrument()
    assert outcomes(make(), *calls) == with_us


def test_two_breakers_of_one_name_are_kept_apart(watched, make):
    _first, second = make(), make()
    outcomes(second, fail, fail)
    states = {each.name: each.state for each in stallwatch.snapshot().breakers}
    assert states == {"payments": "closed", "payments#2": "open"}


def test_watch_renames_it(watched, make):
    guarded = make()
    stallwatch.watch(guarded.breaker, name="card-issuer")
    outcomes(guarded, succeed)
    assert (only_breaker().name, only_breaker().calls["ok"]) == ("card-issuer", 1)


def test_one_made_before_instrument_is_found_when_it_is_used(make):
    guarded = make()
    stallwatch.instrument(port=free_port())
    try:
        outcomes(guarded, fail, fail, succeed)
        breaker = only_breaker()
    finally:
        stallwatch.uninstrument()
    assert (breaker.name, breaker.state) == ("payments", "open")
    assert breaker.calls == {"ok": 0, "failed": 2, "rejected": 1}


def test_an_open_breaker_can_be_collected_and_is_then_no_longer_open(watched, make):
    guarded = make()
    outcomes(guarded, fail, fail, fail)
    reference = weakref.ref(guarded.breaker)
    del guarded
    circuitbreaker.CircuitBreakerMonitor.circuit_breakers.clear()
    gc.collect()
    assert reference() is None
    assert only_breaker().state == "closed"
