"""One connected trace, which reads the same whether it was live or kept late."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import httpx
import pybreaker
import pytest
import requests
import tenacity
from fastapi import BackgroundTasks, FastAPI
from fastapi.responses import StreamingResponse
from opentelemetry import trace

import stallwatch
from tests.support import free_port
from tests.tracing.collector import CLIENT, SERVER
from tests.tracing.shop import make_shop, traceparent, visit

ORDER = "GET /orders/{order}"
TOOL = f"{ORDER} > invoke_agent clerk > execute_tool look_up"
both_ways = pytest.mark.parametrize("live", [True, False], ids=["live", "late"])


@both_ways
def test_queueing_remote_time_and_body_are_told_apart(tracing, collector, dependency, live):
    with tracing(live):
        visit(make_shop(dependency.url), path="/items?wait=0.2&drip=0.1", calls=2)

    assert collector.paths() == [
        *(ORDER, f"{ORDER} > invoke_agent clerk", TOOL, TOOL),
        *(f"{TOOL} > GET", f"{TOOL} > GET", f"{TOOL} > pool.wait"),
    ]
    wait, (first, second) = collector.one("pool.wait"), collector.named("GET")
    assert wait.attributes["stallwatch.pool"] == "stock"
    assert wait.seconds >= 0.25
    assert (second.parent, second.start) == (wait.parent, pytest.approx(wait.end, abs=0.002))
    remote, body = (first.attributes[f"stallwatch.{part}_seconds"] for part in ("remote", "body"))
    assert remote >= 0.2
    assert body > 0
    assert remote + body == pytest.approx(first.seconds, abs=0.002)
    assert first.seconds >= 0.3
    assert (first.kind, collector.one(ORDER).kind) == (CLIENT, SERVER)
    assert {
        "http.request.method": "GET",
        "url.full": f"{dependency.url}/items?wait=REDACTED&drip=REDACTED",
        "server.address": "127.0.0.1",
        "server.port": dependency.port,
        "http.response.status_code": 200,
    }.items() <= first.attributes.items()
    request = collector.one(ORDER).attributes
    assert request.pop("stallwatch.kept", None) == (None if live else "queued")
    assert request == {
        "http.request.method": "GET",
        "http.route": "/orders/{order}",
        "http.response.status_code": 200,
        "url.scheme": "http",
        "url.path": "/orders/1",
        "url.query": "path=REDACTED&calls=REDACTED",
    }


@both_ways
def test_a_bulkhead_wait_names_who_held_it(tracing, collector, live):
    async def main():
        permits = stallwatch.watch(asyncio.Semaphore(1), name="reports")

        async def use(name):
            async with stallwatch.tool(name), permits:
                await asyncio.sleep(0.05)

        await asyncio.gather(use("export"), use("preview"))

    with tracing(live):
        asyncio.run(main())

    wait = collector.one("pool.wait")
    assert collector.lineage(wait) == ["execute_tool preview", "pool.wait"]
    assert wait.attributes["stallwatch.holder"] == "tool:export"
    assert wait.attributes["stallwatch.pool.kind"] == "bulkhead"


@both_ways
def test_a_pool_timeout_fails_the_wait_and_makes_no_client_span(
    tracing, collector, dependency, live
):
    limits, timeout = httpx.Limits(max_connections=1), httpx.Timeout(30, pool=0.05)
    with (
        tracing(live),
        httpx.Client(limits=limits, timeout=timeout) as client,
        client.stream("GET", dependency.url),
        pytest.raises(httpx.PoolTimeout),
        stallwatch.tool("late"),
    ):
        client.get(dependency.url)

    assert collector.paths() == ["execute_tool late", "execute_tool late > pool.wait"]
    assert collector.one("pool.wait").attributes["error.type"] == "timeout"
    assert collector.one("execute_tool late").attributes["error.type"] == "httpx.PoolTimeout"


@both_ways
def test_a_refused_connection_is_a_failed_client_span(tracing, collector, live):
    with tracing(live), pytest.raises(httpx.ConnectError), stallwatch.tool("call"):
        httpx.get(f"http://127.0.0.1:{free_port()}")

    assert collector.one("GET").failed
    assert collector.one("GET").attributes["error.type"].endswith("ConnectError")


@both_ways
def test_the_trace_holds_across_threads_tasks_and_streams(tracing, collector, live):
    def mark(name):
        with stallwatch.tool(name):
            pass

    @stallwatch.tool
    async def chunks():
        for _ in range(2):
            mark("in_stream")
            yield b"."

    app = FastAPI()

    @app.get("/work")
    def work(background: BackgroundTasks):
        mark("in_anyio_thread")
        with ThreadPoolExecutor(1) as executor:
            executor.submit(mark, "in_executor").result()
        thread = threading.Thread(target=mark, args=("in_thread",))
        thread.start()
        thread.join()
        background.add_task(mark, "in_background")
        return StreamingResponse(chunks(), status_code=500)

    with tracing(live):
        visit(app, "/work")

    places = ("anyio_thread", "background", "executor", "thread")
    assert [path for path in collector.paths() if "pool.wait" not in path] == [
        "GET /work",
        "GET /work > execute_tool chunks",
        *["GET /work > execute_tool chunks > execute_tool in_stream"] * 2,
        *(f"GET /work > execute_tool in_{place}" for place in places),
    ]


def test_a_generator_is_not_the_parent_of_its_consumers_spans(tracing, collector):
    tracer = trace.get_tracer("shop")

    @stallwatch.tool
    def rows():
        yield
        tracer.start_span("inside").end()

    with tracing(), tracer.start_as_current_span("job"):
        for _ in rows():
            tracer.start_span("outside").end()

    assert collector.paths() == [
        *("job", "job > execute_tool rows", "job > execute_tool rows > inside", "job > outside")
    ]


def test_the_application_can_add_to_our_spans(tracing, collector):
    with tracing(), stallwatch.tool("search"):
        trace.get_current_span().set_attribute("shop.hits", 3)

    assert collector.one("execute_tool search").attributes["shop.hits"] == 3


@both_ways
def test_breakers_and_retries_show_where_they_happen(tracing, collector, live):
    with tracing(live):
        breaker = pybreaker.CircuitBreaker(fail_max=1, name="payments")

        @stallwatch.tool
        @tenacity.retry(stop=tenacity.stop_after_attempt(2))
        def pay():
            breaker.call(lambda: 1 / 0)

        with stallwatch.agent("clerk"), pytest.raises(tenacity.RetryError):
            pay()

    events = collector.one("execute_tool pay").events
    assert events.pop("breaker.transition")["stallwatch.breaker.state"] == "open"
    assert events.pop("breaker.rejected") == {"stallwatch.breaker": "payments"}
    assert [name.partition(".")[0] for name in events] == ["retry"]
    assert not collector.one("invoke_agent clerk").events


def _with_aiohttp(url):
    async def run():
        async with aiohttp.ClientSession() as session, session.get(url) as response:
            await response.read()

    asyncio.run(run())


def _with_httpx2(url):
    import httpx2

    httpx2.get(url)


CLIENTS = {
    "httpx": httpx.get,
    "httpx2": _with_httpx2,
    "requests": requests.get,
    "aiohttp": _with_aiohttp,
}


@both_ways
@pytest.mark.parametrize("library", CLIENTS)
def test_each_http_client_makes_a_span_that_the_next_service_joins(
    tracing, collector, dependency, library, live
):
    with tracing(live), stallwatch.tool("fetch"):
        CLIENTS[library](f"{dependency.url}/items?status=503")

    assert collector.paths() == ["execute_tool fetch", "execute_tool fetch > GET"]
    call = collector.one("GET")
    assert call.failed
    assert call.attributes["http.response.status_code"] == 503
    assert call.attributes["url.full"] == f"{dependency.url}/items?status=REDACTED"
    assert dependency.traceparents == [f"00-{call.trace}-{call.id}-01" if live else None]


@pytest.mark.parametrize("captured", ["", "accept"], ids=["directly", "through the instrumentor"])
def test_an_httpx_request_can_be_sent_again_and_keeps_its_own_headers(
    tracing, collector, dependency, captured
):
    capture = {"OTEL_INSTRUMENTATION_HTTP_CAPTURE_HEADERS_CLIENT_REQUEST": captured}
    with tracing(**capture), httpx.Client() as client:
        request = client.build_request("GET", dependency.url)
        for _ in range(2):
            stallwatch.tool(client.send)(request)
        stallwatch.tool(client.get)(dependency.url, headers=traceparent("01"))

    ours = [f"00-{span.trace}-{span.id}-01" for span in collector.named("GET")[:2]]
    assert dependency.traceparents == [*ours, traceparent("01")["traceparent"]]
    assert "traceparent" not in request.headers


def test_http2_streams_are_client_spans_with_status(tracing, collector):
    from hypercorn.asyncio import serve
    from hypercorn.config import Config

    async def app(scope, _receive, send):
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 204})
            await send({"type": "http.response.body"})

    async def run():
        config, stop = Config.from_mapping(bind=[f"127.0.0.1:{free_port()}"]), asyncio.Event()
        serving = asyncio.create_task(serve(app, config, shutdown_trigger=stop.wait))
        transport = httpx.AsyncHTTPTransport(http1=False, http2=True, retries=8)
        async with httpx.AsyncClient(transport=transport) as client, stallwatch.tool("fetch"):
            await client.get(f"http://{config.bind[0]}")
        stop.set()
        await serving

    with tracing():
        asyncio.run(run())

    assert collector.paths() == ["execute_tool fetch", "execute_tool fetch > GET"]
    assert collector.one("GET").attributes["http.response.status_code"] == 204


def test_the_httpx_instrumentor_captures_headers_on_request(tracing, collector, dependency):
    capture = {"OTEL_INSTRUMENTATION_HTTP_CAPTURE_HEADERS_CLIENT_RESPONSE": "content-type"}
    with tracing(**capture), stallwatch.tool("fetch"):
        httpx.get(dependency.url)

    assert collector.one("GET").attributes["http.response.header.content_type"] == [
        "application/json"
    ]


@both_ways
def test_exemplars_point_to_the_kept_trace(tracing, collector, dependency, live):
    with tracing(live):
        visit(make_shop(dependency.url), path="/items?wait=0.05", calls=2)
        snapshot = stallwatch.snapshot()

    for histogram in (
        snapshot.pool("stock").wait,
        snapshot.tools[0].durations["ok"],
        snapshot.requests[0].duration,
    ):
        ids = {exemplar.trace_id for exemplar in histogram.exemplars.values()}
        assert ids == {collector.one(ORDER).trace}


def test_runaway_recursion_leaves_no_tool_call_open(tracing):
    @stallwatch.tool
    def plan():
        plan()

    def start_deeper(frames):
        return start_deeper(frames - 1) if frames else plan()

    with tracing():
        for frames in range(3):
            with pytest.raises(RecursionError):
                start_deeper(frames)
        assert [tool.in_flight for tool in stallwatch.snapshot().tools] == [0]


def test_spans_are_sent_even_if_no_thread_could_be_started_at_first(
    tracing, collector, monkeypatch
):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    with tracing():
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", refuse)
            with stallwatch.tool("first"):
                pass
        with stallwatch.tool("second"):
            pass

    assert [span.name for span in collector.spans] == ["execute_tool first", "execute_tool second"]
