"""What is kept, what is skipped, and what the next service is told."""

import asyncio

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import sampling

import stallwatch
from stallwatch._tracing import keeping, opening, telling
from tests.tracing.shop import PARENT_ID, TRACE_ID, make_shop, traceparent, visit

ORDER = "GET /orders/{order}"
FAILING = "/items?status=500"


@pytest.fixture(autouse=True)
def _nothing_is_slow(monkeypatch):
    """On a loaded machine, any request might be."""
    monkeypatch.setattr(keeping.Pace, "lateness", lambda _pace, _seconds: 0)


def test_a_skipped_request_leaves_no_span_header_or_exemplar(tracing, collector, dependency):
    tracer = trace.get_tracer("library")
    with tracing(live=False):
        shop = make_shop(dependency.url)

        @shop.get("/library")
        async def library():
            with tracer.start_as_current_span("outer"), tracer.start_as_current_span("inner"):
                await shop.state.client.get("/")

        visit(shop, "/library")
        with tracer.start_as_current_span("job"), tracer.start_as_current_span("step"):
            pass
        assert not stallwatch.snapshot().requests[0].duration.exemplars

    assert (collector.spans, dependency.traceparents) == ([], [None])


def test_a_sampled_parent_is_honoured_past_the_rate(tracing, collector, dependency):
    with tracing(live=False):
        visit(make_shop(dependency.url), headers=traceparent("01") | {"tracestate": "shop=1"})

    assert (collector.one(ORDER).trace, collector.one(ORDER).parent) == (TRACE_ID, PARENT_ID)
    assert dependency.traceparents == [f"00-{TRACE_ID}-{collector.one('GET').id}-01"]
    assert dependency.headers[0]["tracestate"] == "shop=1"


@pytest.mark.parametrize("flags", ["00", "02"])
def test_an_unsampled_parent_is_passed_on_and_late_spans_join_it(
    tracing, collector, dependency, flags
):
    with tracing():
        visit(make_shop(dependency.url), headers=traceparent(flags))
        visit(make_shop(dependency.url), headers=traceparent(flags), path=FAILING)

    request = collector.one(ORDER)
    assert (request.trace, request.parent, request.failed) == (TRACE_ID, PARENT_ID, True)
    assert {span.trace for span in collector.spans} == {TRACE_ID}
    assert dependency.traceparents[0].split("-")[1::2] == [TRACE_ID, flags]
    assert dependency.traceparents[1] == f"00-{TRACE_ID}-{request.id}-{flags}"


@pytest.mark.parametrize("header", [b"", b"nonsense", b"00-" + b"0" * 32 + b"-1-01", b"\xff" * 900])
def test_a_broken_traceparent_is_ignored_and_baggage_goes_on(tracing, dependency, header):
    with tracing(live=False):
        visit(make_shop(dependency.url), headers={"traceparent": header, "baggage": "tenant=7"})

    assert (dependency.traceparents, dependency.headers[0]["baggage"]) == ([None], "tenant=7")


def test_a_users_sampler_is_asked_once_and_propagates_as_usual(
    tracing, collector, dependency, monkeypatch
):
    asked, ask = [], sampling.TraceIdRatioBased.should_sample
    monkeypatch.setattr(
        sampling.TraceIdRatioBased, "should_sample", lambda *a: asked.append(a[2]) or ask(*a)
    )
    with tracing(live=False, OTEL_TRACES_SAMPLER="traceidratio", OTEL_TRACES_SAMPLER_ARG="0.5"):
        visit(make_shop(dependency.url), times=40)

    sent = [header.split("-")[1::2] for header in dependency.traceparents]
    assert [int(trace_id, 16) for trace_id, _ in sent] == asked
    assert {flags for _, flags in sent} == {"00", "01"}
    sampled = [trace_id for trace_id, flags in sent if flags == "01"]
    assert [span.trace for span in collector.named(ORDER)] == sampled


@pytest.mark.parametrize(("sampler", "kept"), [("always_off", 0), ("traceidratio", 1)])
def test_only_always_off_stops_late_spans(tracing, collector, dependency, sampler, kept):
    with tracing(OTEL_TRACES_SAMPLER=sampler, OTEL_TRACES_SAMPLER_ARG="0"):
        visit(make_shop(dependency.url), path=FAILING)

    assert len(collector.spans) == 4 * kept
    assert dependency.traceparents[0].endswith("-00")


@pytest.mark.parametrize(
    "setting",
    [
        {"OTEL_EXPORTER_OTLP_ENDPOINT": ""},
        {"OTEL_SDK_DISABLED": "true"},
        {"OTEL_TRACES_EXPORTER": "none"},
    ],
)
def test_with_nowhere_to_send_nothing_is_sent_or_added(tracing, collector, dependency, setting):
    with tracing(**setting):
        visit(make_shop(dependency.url), headers=traceparent("01"), path=FAILING)

    assert (collector.spans, dependency.traceparents) == ([], [None])


def fail():
    with pytest.raises(KeyError), stallwatch.tool("fail"):
        raise KeyError


def test_a_flood_of_failures_is_bounded_and_hides_no_queueing(tracing, collector, monkeypatch):
    async def queue():
        permits = stallwatch.watch(asyncio.Semaphore(1), name="permits")
        await permits.acquire()
        asyncio.get_running_loop().call_later(0.05, permits.release)
        async with stallwatch.tool("queue"), permits:
            pass

    monkeypatch.setattr(keeping, "monotonic", lambda: 0.0)
    with tracing(live=False):
        for _ in range(500):
            fail()
        asyncio.run(queue())

    assert len(collector.named("execute_tool fail")) == keeping.LATE.burst
    assert collector.one("execute_tool queue").attributes["stallwatch.kept"] == "queued"


def test_live_traces_keep_to_their_rate(tracing, collector, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(keeping, "monotonic", lambda: clock[0])
    with tracing():
        for step in range(1001):
            clock[0] = step / 100
            with stallwatch.tool("quick"):
                pass

    expected = keeping.LIVE.burst + 10 * keeping.LIVE.per_second
    assert len(collector.spans) == pytest.approx(expected, abs=1)


def test_a_long_request_keeps_a_bounded_number_of_records(tracing, collector):
    with tracing(live=False), stallwatch.agent("busy"):
        for _ in range(2000):
            fail()

    limit = 2 * telling.MAX_RECORDS
    assert len(collector.named("execute_tool fail")) == limit
    assert collector.one("invoke_agent busy").attributes["stallwatch.dropped_spans"] == 2000 - limit


@pytest.mark.parametrize(("outlives_for", "joins"), [(60, True), (0, False)])
def test_a_task_left_behind_stays_in_the_trace_for_a_while(
    tracing, collector, monkeypatch, outlives_for, joins
):
    @stallwatch.tool
    async def follow_up():
        pass

    async def main():
        with stallwatch.agent("clerk"):
            task = asyncio.create_task(follow_up())
        await task

    monkeypatch.setattr(opening, "OUTLIVES_FOR", outlives_for)
    with tracing():
        asyncio.run(main())

    assert len({span.trace for span in collector.spans}) == (1 if joins else 2)
