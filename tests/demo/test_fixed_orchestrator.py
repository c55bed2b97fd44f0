"""The fixes themselves, against mock APIs on a real socket."""

import asyncio
import importlib
import sys

import httpx
import pytest
from aiohttp import web

from stallwatch_demo.fixed.tasks import State, Task
from stallwatch_demo.replay.processes import serving
from tests.support import until

MODULE = "stallwatch_demo.fixed.orchestrator"


class Apis:
    """Statistics hang until released. The others answer at once."""

    def __init__(self):
        self.asked = []
        self.stats_released = asyncio.Event()
        self.statuses = {}

    async def handle(self, request):
        api = request.match_info["api"]
        self.asked.append(api)
        if api == "stats":
            await self.stats_released.wait()
        return web.json_response({"best": 1}, status=self.statuses.get(api, 200))


@pytest.fixture
def orchestrate(monkeypatch):
    async def run(scenario):
        apis = Apis()
        async with serving(web.route("*", "/{api}{rest:.*}", apis.handle)) as url:
            for name in ("STATS_URL", "SEARCH_URL", "LLM_URL"):
                monkeypatch.setenv(name, url)
            monkeypatch.setenv("NO_PROXY", "*")
            transport = httpx.ASGITransport(importlib.import_module(MODULE).app)
            async with httpx.AsyncClient(transport=transport, base_url="http://app") as client:
                await scenario(client, apis)

    yield lambda scenario: asyncio.run(run(scenario))
    sys.modules.pop(MODULE, None)


async def submit(client):
    response = await client.post("/tasks", json={"question": "How are sales?"})
    assert (response.status_code, response.json()["state"]) == (202, "PENDING")
    return response.headers["Location"]


async def outcome(client, task):
    while True:
        answer = (await client.get(task, params={"wait": 5})).json()
        if answer["state"] not in ("PENDING", "RUNNING"):
            return answer


def test_independent_steps_run_while_statistics_hang_and_the_answer_is_degraded(orchestrate):
    async def scenario(client, apis):
        answer = await outcome(client, await submit(client))
        assert (answer["state"], answer["degraded"]) == ("SUCCEEDED", True)
        assert set(apis.asked[:2]) == {"stats", "search"}
        assert apis.asked[2:] == ["pages", "completions"]

    orchestrate(scenario)


def test_the_breaker_stops_calling_statistics_after_twenty_failures(orchestrate):
    async def scenario(client, apis):
        apis.statuses["stats"] = 503
        apis.stats_released.set()
        for _ in range(23):
            assert (await outcome(client, await submit(client)))["degraded"]
        assert apis.asked.count("stats") == 20

    orchestrate(scenario)


def test_a_task_fails_when_a_step_without_a_fallback_does(orchestrate):
    async def scenario(client, apis):
        apis.statuses["search"] = 500
        assert (await outcome(client, await submit(client)))["state"] == "FAILED"

    orchestrate(scenario)


def test_a_task_can_be_cancelled_and_an_unknown_one_is_not_found(orchestrate):
    async def scenario(client, apis):
        task = await submit(client)
        await client.delete(task)
        assert (await outcome(client, task))["state"] == "CANCELED"
        assert (await client.get("/tasks/unknown")).status_code == 404

    orchestrate(scenario)


def test_a_task_is_pending_until_it_has_a_runner_and_times_out_at_its_deadline():
    async def scenario():
        runners = asyncio.Semaphore(1)
        first = Task(asyncio.Event().wait, runners)
        second = Task(asyncio.Event().wait, runners, deadline=0.05)
        await asyncio.sleep(0)
        assert (first.state, second.state) == (State.RUNNING, State.PENDING)
        await until(lambda: second.state == State.TIMED_OUT)

    asyncio.run(scenario())
