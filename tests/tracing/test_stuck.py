"""Calls that are stuck show in traces while they are stuck."""

import asyncio

import pytest
from fastapi import FastAPI

import stallwatch
from stallwatch._tracing import keeping
from tests.support import eventually, until
from tests.tracing.shop import make_shop, visit, visitor

ORDER = "GET /orders/{order}"
TOOL = f"{ORDER} > invoke_agent clerk > execute_tool look_up"


@pytest.fixture
def stall_after():
    return 0.5


def unfinished(collector):
    return [span for span in collector.spans if span.attributes.get("stallwatch.unfinished")]


def stall(dependency, requests, meanwhile):
    async def run():
        shop = make_shop(dependency.url)
        async with visitor(shop) as client, shop.state.client:
            stuck = asyncio.gather(*(client.get("/orders/1?path=/hold") for _ in range(requests)))
            try:
                await meanwhile(client)
            finally:
                dependency.opened.set()
                await stuck

    asyncio.run(run())


@pytest.mark.parametrize("live", [True, False], ids=["live", "skipped"])
def test_stuck_calls_are_sent_once_and_the_real_spans_follow(tracing, collector, dependency, live):
    async def watch(_client):
        await until(lambda: len(collector.spans) >= 8)
        lasted = stallwatch.snapshot().stalls[0].seconds
        await until(lambda: stallwatch.snapshot().stalls[0].seconds > lasted + 0.5)
        assert collector.spans == unfinished(collector)
        assert {f"{TOOL} > GET", f"{TOOL} > pool.wait"} < set(collector.paths())

    with tracing(live):
        stall(dependency, 2, watch)

    early = unfinished(collector)
    assert len(early) == 8
    assert len({span.id for span in collector.spans}) == len(collector.spans) == 8 + 9
    assert {span.trace for span in early} == {span.trace for span in collector.spans}
    assert len({span.trace for span in early}) == 2
    (wait,) = (span for span in early if span.name == "pool.wait")
    assert wait.attributes["stallwatch.holder"] == "tool:look_up"
    assert wait.seconds > 0.2


def test_a_crowd_is_sent_within_a_rate_with_the_holder_first(
    tracing, collector, dependency, monkeypatch
):
    monkeypatch.setattr(keeping, "monotonic", lambda: 0.0)
    with tracing(live=False):
        stall(dependency, 50, lambda _client: until(lambda: len(unfinished(collector)) >= 80))

    names = [span.name for span in unfinished(collector)]
    assert (names.count(ORDER), names.count("GET")) == (keeping.STUCK.burst, 1)


def test_a_stalled_route_is_traced_live_past_the_usual_rate(tracing, collector, dependency):
    async def visit_once_more(client):
        await until(lambda: unfinished(collector))
        await client.get("/orders/2?calls=0")

    with tracing(live=False):
        stall(dependency, 2, visit_once_more)

    (request,) = (s for s in collector.named(ORDER) if s.attributes["url.path"] == "/orders/2")
    assert "stallwatch.kept" not in request.attributes
    children = [span.name for span in collector.spans if span.parent == request.id]
    assert children == ["invoke_agent clerk"]


def test_a_hung_tool_is_sent_with_its_agent(tracing, collector):
    @stallwatch.tool
    async def ask(answer):
        await answer

    async def run():
        for _ in range(50):
            await ask(asyncio.sleep(0))
        with stallwatch.agent("clerk"):
            await ask(until(lambda: unfinished(collector), timeout=90))

    with tracing(live=False):
        asyncio.run(run())

    assert [collector.lineage(span) for span in unfinished(collector)] == [
        ["invoke_agent clerk"],
        ["invoke_agent clerk", "execute_tool ask"],
    ]


def test_a_request_that_blocks_the_loop_is_sent(tracing, collector):
    app = FastAPI()

    @app.get("/report")
    async def report():
        eventually(lambda: unfinished(collector))

    with tracing(live=False):
        visit(app, "/report")

    assert [span.name for span in unfinished(collector)] == ["GET /report"]
