import asyncio
import dataclasses
import itertools

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from stallwatch_demo import load
from stallwatch_demo.incidents import TINY_POOL
from stallwatch_demo.load import Call, Load, arrivals, figures
from stallwatch_demo.replay.processes import serving
from tests.support import until


def send(condition, *routes):
    """Run a quick load against the routes until its calls meet the condition."""

    async def scenario():
        async with serving(*routes) as url:
            traffic = Load(dataclasses.replace(TINY_POOL, rate=50), url)
            sending = asyncio.create_task(traffic.run())
            await until(lambda: condition(list(traffic.calls)))
            sending.cancel()
            await asyncio.wait([sending])
            return list(traffic.calls)

    return asyncio.run(scenario())


def answering(body, status=200, **headers):
    async def handle(request):
        return web.json_response(body, status=status, headers=headers)

    return handle


async def hang(request):
    await asyncio.sleep(60)


def first_has_ended(calls):
    return calls and calls[0].outcome


def test_arrivals_repeat_exactly_and_keep_the_rate():
    first, second = (list(itertools.islice(arrivals(4), 4000)) for _ in range(2))
    assert first == second
    assert first[-1] == pytest.approx(1000, rel=0.02)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 20), min_size=1, max_size=300))
def test_p99_is_the_least_time_that_covers_99_percent_of_calls(seconds):
    p99 = figures([Call(0, each, "ok") for each in seconds]).p99
    assert sum(each <= p99 for each in seconds) >= 0.99 * len(seconds)
    assert sum(each < p99 for each in seconds) < 0.99 * len(seconds)


def test_requests_keep_coming_while_none_is_answered():
    calls = send(lambda calls: len(calls) >= 10, web.post("/users/{user}", hang))
    assert figures(calls).requests == 0


def test_a_caller_who_gives_up_counts_as_an_error(monkeypatch):
    monkeypatch.setattr(load, "PATIENCE", 0.5)
    assert send(first_has_ended, web.post("/users/{user}", hang))[0].outcome == "error"


@pytest.mark.parametrize(
    ("handler", "outcome"),
    [
        (answering({}), "ok"),
        (answering({"degraded": True}), "degraded"),
        (answering({}, status=502), "error"),
    ],
)
def test_the_answer_decides_the_outcome(handler, outcome):
    assert send(first_has_ended, web.post("/users/{user}", handler))[0].outcome == outcome


@pytest.mark.parametrize(("state", "outcome"), [("SUCCEEDED", "ok"), ("TIMED_OUT", "error")])
def test_a_submitted_task_is_followed_to_its_end(state, outcome):
    submit = web.post("/users/{user}", answering({"state": "PENDING"}, 202, Location="/task"))
    poll = web.get("/task", answering({"state": state}))
    assert send(first_has_ended, submit, poll)[0].outcome == outcome
