from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, SpanKind
from rich.console import Console

from stallwatch_demo.replay import traces
from stallwatch_demo.replay.summary import waterfall
from stallwatch_demo.replay.traces import Traces


def span(trace, id, name, start, end, parent=None, service="app", **attributes):
    return ReadableSpan(
        name,
        context=SpanContext(trace, id, is_remote=False),
        parent=parent and SpanContext(trace, parent, is_remote=False),
        resource=Resource({"service.name": service}),
        attributes={f"stallwatch.{key}": value for key, value in attributes.items()},
        kind=SpanKind.SERVER if name.startswith("POST /") else SpanKind.INTERNAL,
        start_time=int(start * 1e9),
        end_time=int(end * 1e9),
    )


def received(*spans):
    store = Traces()
    store.add(encode_spans(spans).SerializeToString())
    return store


def names(trace):
    return [span.name for span in trace]


def test_the_worst_request_is_one_that_queued_during_the_fault():
    store = received(
        span(1, 1, "POST /before", 5, 90),
        span(2, 1, "POST /slow", 11, 80),
        span(3, 1, "POST /queued", 12, 20),
        span(3, 2, "pool.wait", 12, 19, parent=1, pool="tools"),
        span(4, 1, "pool.wait", 12, 60, pool="background"),
    )
    assert names(store.worst(10, 30)) == ["POST /queued", "pool.wait"]


def test_a_request_sent_while_stuck_and_again_at_its_end_is_shown_once():
    stuck = span(1, 1, "POST /tasks", 1, 11, unfinished=True)
    assert [s.end for s in received(stuck).worst(0, 5)] == [11]
    assert [s.end for s in received(stuck, span(1, 2, "POST /tasks", 1, 30)).worst(0, 5)] == [30]


def test_the_oldest_traces_make_way(monkeypatch):
    monkeypatch.setattr(traces, "MOST_TRACES", 2)
    store = received(*(span(n, 1, f"POST /{n}", 1, 10 - n) for n in (1, 2, 3)))
    assert names(store.worst(0, 5)) == ["POST /2"]


def test_the_waterfall_nests_spans_and_draws_them_to_scale():
    store = received(
        span(1, 3, "GET", 19, 25, parent=1),
        span(1, 2, "pool.wait", 1, 19, parent=1, pool="tools"),
        span(1, 1, "POST /tasks", 1, 25),
    )
    console = Console(width=100, force_terminal=False)
    with console.capture() as output:
        console.print(waterfall(store.worst(0, 5)))
    assert [line.rstrip() for line in output.get().splitlines()[1:]] == [
        "app      POST /tasks       24.00 s  ████████████████████████",
        "app       pool.wait tools  18.00 s  ░░░░░░░░░░░░░░░░░░",
        "app       GET               6.00 s                    ██████",
    ]
