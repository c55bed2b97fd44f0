"""Beside an application's own OpenTelemetry, nothing is skipped and nothing is doubled."""

import sys
from collections import Counter

import pytest

from tests.adapters.callers import run_python
from tests.support import BIN, ROOT, eventually, free_port, running
from tests.tracing.collector import CLIENT, SERVER


@pytest.fixture
def neighbour(collector, dependency, tmp_path):
    def run(set_up, order, launcher=(), meanwhile=lambda: None, **environment):
        env = {"THEIR_ENDPOINT": collector.url, "STALLWATCH_PORT": free_port(), **environment}
        command = [*launcher, sys.executable, "-m", "tests.tracing.neighbour", set_up, order]
        log = tmp_path / "log"
        with running(*command, dependency.url, log=log, env=env, cwd=ROOT) as process:
            meanwhile()
            assert process.wait(100) == 0, log.read_text()
        assert "Overriding" not in log.read_text()
        assert "already instrumented" not in log.read_text()

    return run


def assert_whole_and_single(collector, requests):
    kinds = Counter(span.kind for span in collector.spans)
    assert (kinds[SERVER], kinds[CLIENT]) == (requests, 2 * requests)
    assert len({span.trace for span in collector.spans}) == requests
    assert len(collector.named("execute_tool look_up")) == 2 * requests
    assert len(collector.named("pool.wait")) == requests
    for span in collector.named("pool.wait") + collector.named("GET"):
        lineage = collector.lineage(span)
        assert lineage[0] == "GET /orders/{order}"
        assert lineage.count(lineage[0]) == 1
        assert "invoke_agent clerk > execute_tool look_up" in " > ".join(lineage)


@pytest.mark.parametrize("order", ["before", "after"])
@pytest.mark.parametrize("set_up", ["provider", "instrumentors", "logfire"])
def test_our_spans_join_theirs(neighbour, collector, dependency, set_up, order):
    # Logfire would send to that endpoint as well.
    endpoint = "" if set_up == "logfire" else collector.url
    neighbour(set_up, order, REQUESTS=30, OTEL_EXPORTER_OTLP_ENDPOINT=endpoint)

    assert_whole_and_single(collector, 30)
    called_from = {header.split("-")[2] for header in dependency.traceparents}
    assert called_from == {span.id for span in collector.named("GET")}


def test_under_opentelemetry_instrument_too(neighbour, collector):
    neighbour(
        *("launcher", "none", [BIN / "opentelemetry-instrument"]),
        OTEL_EXPORTER_OTLP_ENDPOINT=collector.url,
        OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf",
        OTEL_METRICS_EXPORTER="none",
        OTEL_LOGS_EXPORTER="none",
        CALLED="/items?api_key=hunter2",
    )
    assert_whole_and_single(collector, 1)
    # The httpx instrumentor is there only because stallwatch depends on it.
    urls = {span.attributes["http.url"].partition("?")[2] for span in collector.named("GET")}
    assert urls == {"api_key=REDACTED"}


@pytest.mark.parametrize("order", ["before", "after"])
def test_instrumentors_without_a_provider_use_ours(neighbour, collector, order):
    neighbour("instrumentors_alone", order, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    assert_whole_and_single(collector, 1)


def test_a_request_that_nobody_traces_gets_our_span_but_no_header(neighbour, collector, dependency):
    neighbour("provider", "after", PLAIN_STARLETTE=1)

    assert_whole_and_single(collector, 1)
    assert {span.scope for span in collector.spans} == {"stallwatch"}
    assert dependency.traceparents == [None, None]


def test_their_sampler_decides(neighbour, collector):
    neighbour(
        *("provider", "after"),
        CALLED="/items?wait=0.2",
        OTEL_TRACES_SAMPLER="parentbased_traceidratio",
        OTEL_TRACES_SAMPLER_ARG="0",
        OTEL_EXPORTER_OTLP_ENDPOINT=collector.url,
    )
    assert collector.spans == []


def test_stuck_calls_go_through_their_provider(neighbour, collector, dependency):
    def release_once_seen():
        eventually(lambda: collector.named("pool.wait"), timeout=90)
        dependency.opened.set()

    neighbour(
        "provider", "after", meanwhile=release_once_seen, CALLED="/hold", STALLWATCH_STALL_AFTER=0.5
    )

    waits = collector.named("pool.wait")
    assert [span.attributes.get("stallwatch.unfinished") for span in waits] == [True, None]
    assert len({span.trace for span in collector.spans}) == 1


def test_a_url_that_they_exclude_gets_no_request_span(neighbour, collector):
    neighbour("instrumentors", "after", OTEL_PYTHON_FASTAPI_EXCLUDED_URLS="orders")

    assert SERVER not in {span.kind for span in collector.spans}
    assert collector.lineage(collector.one("pool.wait"))[0] == "invoke_agent clerk"


def test_with_fastapis_own_spans_on_a_request_made_inside_another_is_counted():
    script = """
import asyncio, fastapi, httpx, stallwatch
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

stallwatch.instrument()
trace.set_tracer_provider(TracerProvider())
app = fastapi.FastAPI()
client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://service")
app.get("/inner")(lambda: "done")

@app.get("/outer")
async def outer():
    await client.get("/inner")

asyncio.run(client.get("/outer"))
print(sorted((each.route, each.duration.count) for each in stallwatch.snapshot().requests))
"""
    assert run_python(script) == "[('/inner', 1), ('/outer', 1)]\n"
