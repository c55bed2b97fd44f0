"""`track_pool` and `track_breaker`, for libraries without an adapter."""

import gc
import weakref

import pytest

import stallwatch
from stallwatch import PoolState
from tests.support import eventually, free_port, scrape


class Thing:
    state = "closed"

    def read(self):
        return PoolState(limit=4, leased=4, pending=2)


@pytest.fixture
def turn_on():
    """Unlike `watched`, this expects faults."""
    port = free_port()
    yield lambda: stallwatch.instrument(port=port, stall_after=1) or port
    stallwatch.uninstrument()


def pool():
    return stallwatch.snapshot().pool("mail")


def test_leases_are_counted_with_their_holder(watched):
    thing, connection = Thing(), object()
    tracked = stallwatch.track_pool(thing, "mail", kind="http", limit=1)
    with stallwatch.tool("send"):
        tracked.ask("smtp:25").grant(connection)
    waiting = tracked.ask("smtp:25", queue=True)
    assert (pool().kind, pool().limit, pool().leased, pool().pending) == ("http", 1, 1, 1)
    assert [(each.holder, each.target) for each in pool().holders] == [("tool:send", "smtp:25")]

    waiting.fail(TimeoutError())
    tracked.ask().fail(reason="rejected")
    tracked.release(connection)
    assert (pool().leased, pool().pending, pool().acquired) == (0, 0, 1)
    assert pool().failed == {"timeout": 1, "rejected": 1, "cancelled": 0, "error": 0}


def test_a_with_block_ends_its_lease_however_it_is_left(watched):
    thing = Thing()
    tracked = stallwatch.track_pool(thing, "mail", limit=1)
    with tracked.ask(queue=True):
        pass
    with pytest.raises(TimeoutError), tracked.ask(queue=True):
        raise TimeoutError
    with tracked.ask() as lease:
        lease.grant()
    assert (pool().leased, pool().pending, pool().acquired) == (0, 0, 1)
    assert sum(pool().failed.values()) == pool().failed["timeout"] == 1


def test_a_pool_that_is_only_read_gets_its_time_counters_by_sampling(watched):
    thing = Thing()
    stallwatch.track_pool(thing, "mail", read=Thing.read)
    gc.collect()
    assert (pool().limit, pool().leased, pool().pending) == (4, 4, 2)
    eventually(lambda: pool().queued_seconds and pool().leased_seconds)


def test_neither_the_handle_nor_a_method_keeps_the_object_alive(watched):
    thing = Thing()
    tracked, reference = stallwatch.track_pool(thing, "mail", read=thing.read), weakref.ref(thing)
    assert pool().leased == 4
    del thing
    assert reference() is None
    assert pool().leased == 0
    tracked.release()


def test_an_object_that_takes_no_weak_reference_can_be_tracked(watched):
    stallwatch.track_pool([1, 2], "mail", read=lambda held: PoolState(5, len(held)))
    gc.collect()
    assert (pool().limit, pool().leased) == (5, 2)


def test_calls_do_nothing_while_we_are_off_and_count_once_we_are_on(turn_on):
    thing = Thing()
    tracked = stallwatch.track_pool(thing, "mail", limit=2)
    for _ in range(2):
        early = tracked.ask()
        early.grant()
        assert not stallwatch.snapshot().pools
        turn_on()
        early.release()
        tracked.ask().grant()
        assert (pool().leased, pool().acquired) == (1, 1)
        stallwatch.uninstrument()


def test_a_breaker_is_told_or_read(watched):
    told, read = Thing(), Thing()
    breaker = stallwatch.track_breaker(told, "told")
    stallwatch.track_breaker(read, "read", read=lambda thing: thing.state)
    breaker.called("rejected")
    breaker.moved("open")
    breaker.moved("open")
    read.state = "open"
    metrics = scrape(watched)
    for name in ("told", "read"):
        assert metrics.value("breaker_state", breaker=name, state="open") == 1
        assert metrics.value("breaker_transitions_total", breaker=name) == 1
    assert metrics.value("breaker_calls_total", breaker="told", outcome="rejected") == 1


MISTAKES = {
    "kind": lambda thing: stallwatch.track_pool(thing, "mail", kind="smtp").ask().grant(),
    "limit": lambda thing: stallwatch.track_pool(thing, "mail", limit="many"),
    "read raises": lambda thing: stallwatch.track_pool(thing, "mail", read=lambda _: 1 / 0),
    "read gives None": lambda thing: stallwatch.track_pool(thing, "mail", read=lambda _: None),
    "target": lambda thing: stallwatch.track_pool(thing, "mail").ask(25).grant(),
    "reason": lambda thing: stallwatch.track_pool(thing, "mail").ask().fail(reason="busy"),
    "state": lambda thing: stallwatch.track_breaker(thing, "mail").moved("tripped"),
    "state read": lambda thing: stallwatch.track_breaker(thing, "mail", read=lambda _: "OPEN"),
    "outcome": lambda thing: stallwatch.track_breaker(thing, "mail").called("success"),
}


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_costs_one_log_line_and_never_the_scrape(turn_on, caplog, mistake):
    port, thing = turn_on(), Thing()
    caplog.clear()
    mistake(thing)
    scrape(port)
    metrics = scrape(port)
    assert metrics.value("adapter_up", adapter="track:Thing") == 0
    assert metrics.value("worker_up") == 1
    assert '"mail"' not in metrics.text
    assert len(caplog.records) == 1
