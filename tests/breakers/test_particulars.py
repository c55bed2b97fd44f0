import asyncio
import contextlib
import threading

import circuitbreaker
import interlock
import purgatory
import pybreaker
import pytest
import redis

import stallwatch
from tests.breakers.test_every_library import fail, only_breaker
from tests.support import eventually, free_port, running

pytestmark = pytest.mark.usefixtures("watched")


@pytest.fixture(scope="module")
def redis_port(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("redis")
    command = ("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    with running(*command, log=folder / "log", cwd=folder):
        eventually(lambda: "Ready to accept" in (folder / "log").read_text())
        yield port


def test_a_breaker_without_a_name_is_named_after_its_variable():
    class Client:
        def __init__(self):
            self.payments = pybreaker.CircuitBreaker()

    _client = Client()
    assert only_breaker().name.endswith("Client.payments")


def test_reading_a_breaker_that_lives_in_redis_sends_no_command(redis_port):
    client = redis.Redis(host="127.0.0.1", port=redis_port)
    storage = pybreaker.CircuitRedisStorage(pybreaker.STATE_CLOSED, client)
    breaker = pybreaker.CircuitBreaker(state_storage=storage)
    breaker.open()
    client.flushall()
    client.config_resetstat()
    assert only_breaker().state == "open"
    assert set(client.info("commandstats")) == {"cmdstat_config|resetstat"}


def test_pybreakers_lock_shows_as_a_bulkhead_of_one():
    breaker, may_finish = pybreaker.CircuitBreaker(name="payments"), threading.Event()

    @stallwatch.tool("charge")
    def charge():
        breaker.call(breaker.call, may_finish.wait, 60)

    def lock():
        return stallwatch.snapshot().pool("payments/lock")

    breaker.call(int)
    threads = [threading.Thread(target=charge) for _ in range(4)]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: (lock().limit, lock().leased, lock().pending) == (1, 1, 3))
        assert [each.holder for each in lock().holders if each.leases] == ["tool:charge"]
    finally:
        may_finish.set()
        for thread in threads:
            thread.join()
    assert (lock().leased, lock().pending, lock().acquired) == (0, 0, 5)


def test_an_excluded_exception_is_no_failure():
    breaker = pybreaker.CircuitBreaker(exclude=[ConnectionError])
    with pytest.raises(ConnectionError):
        breaker.call(fail)
    assert only_breaker().calls == {"ok": 1, "failed": 0, "rejected": 0}


def test_a_call_that_gets_the_fallback_was_rejected_but_a_look_is_not():
    breaker = circuitbreaker.CircuitBreaker(1, 600, fallback_function=lambda: "cached")
    guarded = breaker(fail)
    with pytest.raises(ConnectionError):
        guarded()
    assert guarded() == "cached"
    assert breaker.opened
    assert list(circuitbreaker.CircuitBreakerMonitor.get_open()) == [breaker]
    circuitbreaker.CircuitBreakerMonitor.circuit_breakers.clear()
    assert only_breaker().name == "fail"
    assert only_breaker().calls == {"ok": 0, "failed": 1, "rejected": 1}


def test_interlock_keeps_its_own_listener_and_counts_forced_open_as_open():
    rejections = []

    class Listener:
        def on_rejected(self, *, name):
            rejections.append(name)

    breaker = interlock.CircuitBreaker(name="search", listener=Listener())
    breaker.force_open()
    with pytest.raises(interlock.CircuitOpenError), breaker:
        pass
    assert rejections == ["search"]
    assert (only_breaker().state, only_breaker().calls["rejected"]) == ("open", 1)


def test_purgatory_on_redis_is_one_breaker_although_each_call_loads_it_anew(redis_port):
    async def call_five_times():
        store = purgatory.AsyncRedisUnitOfWork(f"redis://127.0.0.1:{redis_port}")
        factory = purgatory.AsyncCircuitBreakerFactory(2, 600, uow=store)
        await factory.initialize()
        for _ in range(5):
            with contextlib.suppress(Exception):
                async with await factory.get_breaker("search"):
                    fail()
        await store.contexts.redis.aclose()
        return only_breaker()

    breaker = asyncio.run(call_five_times())
    assert (breaker.name, breaker.state, breaker.transitions["open"]) == ("search", "open", 1)
    assert breaker.calls == {"ok": 0, "failed": 2, "rejected": 3}
