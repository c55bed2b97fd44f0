import asyncio
import contextlib

import anthropic
import openai
import pytest
import requests
import stamina
import tenacity
import urllib3

import stallwatch
from stallwatch._ledger import activity
from tests.support import free_port, scrape

pytestmark = pytest.mark.usefixtures("watched")

THRICE = {"stop": tenacity.stop_after_attempt(3), "reraise": True}
NO_WAIT = {"wait_initial": 0, "wait_max": 0, "wait_jitter": 0}


def counts():
    (count,) = stallwatch.snapshot().retries
    return count.calls, count.attempts, count.layers


def holder():
    (count,) = stallwatch.snapshot().retries
    return count.holder.replace(f"{__name__}.", "")


def run(function):
    result = function()
    return asyncio.run(result) if asyncio.iscoroutine(result) else result


@tenacity.retry(**THRICE)
def decorated():
    raise ConnectionError


@tenacity.retry(**THRICE)
async def decorated_async():
    raise ConnectionError


def looped():
    for attempt in tenacity.Retrying(**THRICE):
        with attempt:
            raise ConnectionError


async def looped_async():
    async for attempt in tenacity.AsyncRetrying(**THRICE):
        with attempt:
            raise ConnectionError


@stamina.retry(on=ConnectionError, attempts=3, **NO_WAIT)
def with_stamina():
    raise ConnectionError


@stamina.retry(on=ConnectionError, attempts=3, **NO_WAIT)
async def with_stamina_async():
    raise ConnectionError


def looped_with_stamina():
    for attempt in stamina.retry_context(on=ConnectionError, attempts=3, **NO_WAIT):
        with attempt:
            raise ConnectionError


@pytest.mark.parametrize(
    "function",
    [
        *(decorated, decorated_async, looped, looped_async),
        *(with_stamina, with_stamina_async, looped_with_stamina),
    ],
)
def test_each_form_counts_calls_and_attempts_under_its_function(function):
    for _ in range(2):
        with pytest.raises(ConnectionError):
            run(function)
    assert counts() == (2, 6, 1)
    assert holder() == f"code:{function.__name__}"


def test_the_holder_is_the_tool(watched):
    with pytest.raises(ConnectionError), stallwatch.tool("lookup"):
        decorated()
    metrics = scrape(watched)
    assert metrics.value("retry_calls_total", holder="tool:lookup") == 1
    assert metrics.value("retry_attempts_total", holder="tool:lookup") == 3


@pytest.mark.parametrize(
    "sdk", [openai.OpenAI, openai.AsyncOpenAI, anthropic.Anthropic, anthropic.AsyncAnthropic]
)
def test_three_attempts_around_an_sdk_are_one_call_and_nine_attempts(server, sdk):
    client = sdk(base_url=server.url, api_key="test")

    def ask():
        return client.get("/broken", cast_to=object)

    async def ask_async():
        return await ask()

    with pytest.raises((openai.InternalServerError, anthropic.InternalServerError)):
        run(tenacity.retry(**THRICE)(ask_async if "Async" in sdk.__name__ else ask))
    assert counts() == (1, 9, 2)
    assert server.requests == 9


def test_an_sdk_that_may_not_retry_is_no_layer(server):
    client = openai.OpenAI(base_url=server.url, api_key="test", max_retries=0)
    with pytest.raises(openai.InternalServerError):
        tenacity.Retrying(**THRICE)(client.get, "/broken", cast_to=object)
    assert counts() == (1, 3, 1)


def test_retries_of_requests_multiply_with_those_around_it(server):
    session = requests.Session()
    retry = urllib3.Retry(total=1, status_forcelist=[500])
    session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
    with pytest.raises(requests.exceptions.RetryError):
        tenacity.Retrying(**THRICE)(session.get, server.url)
    assert counts() == (1, 6, 2)
    assert server.requests == 6


def test_urllib3_counts_failed_connections():
    with pytest.raises(urllib3.exceptions.MaxRetryError):
        urllib3.PoolManager().request("GET", f"http://127.0.0.1:{free_port()}/")
    assert counts() == (1, 4, 1)


def test_a_redirect_is_no_retry(server):
    pool = urllib3.HTTPConnectionPool("127.0.0.1", server.server_port)
    assert pool.request("GET", "/moved").status == 200
    assert counts() == (1, 1, 1)


def test_requests_has_no_retry_layer_by_default(server):
    requests.get(server.url)
    assert not stallwatch.snapshot().retries


def test_many_different_calls_in_one_attempt_are_no_amplification():
    @tenacity.retry(**THRICE)
    async def step():
        await asyncio.sleep(0)

    @tenacity.retry(**THRICE)
    async def job():
        await asyncio.gather(*(step() for _ in range(50)))

    run(job)
    assert counts() == (50, 50, 2)


def test_a_reconnect_loop_does_not_turn_its_later_calls_into_retries():
    with contextlib.suppress(ConnectionError):
        for connection in tenacity.Retrying(**THRICE):
            with connection:
                for _ in range(200):
                    tenacity.Retrying()(int)
                raise ConnectionError
    calls, attempts, _ = counts()
    assert attempts == 600
    assert attempts / calls < 1.1


def test_a_loop_that_was_left_is_not_around_later_calls():
    for _attempt in tenacity.Retrying():
        break
    del _attempt
    tenacity.Retrying()(int)
    assert counts() == (2, 2, 1)


def test_a_retry_that_is_cancelled_in_its_pause_is_no_attempt():
    async def cancelled(_seconds):
        raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        run(decorated_async.retry_with(sleep=cancelled))
    assert counts() == (1, 1, 1)


def test_each_retry_is_told_to_observers(monkeypatch):
    heard = []

    class Observer:
        def happened(self, name, attributes):
            heard.append((name, *attributes.values()))

    monkeypatch.setattr(activity, "observers", [Observer()])
    with pytest.raises(ConnectionError):
        with_stamina()
    assert heard == [("retry.attempt", "stamina", 2), ("retry.attempt", "stamina", 3)]
