"""The exit code is worth something only if a wrong answer fails it."""

from dataclasses import replace

import pytest

from stallwatch_demo.incidents import SLOW_TOOL
from stallwatch_demo.load import Call
from stallwatch_demo.pager import Alert, Page
from stallwatch_demo.replay.readings import parse
from stallwatch_demo.replay.report import Moment, Report
from stallwatch_demo.replay.traces import Span
from stallwatch_demo.replay.verdict import checks


def stalled(cause="slow_dependency", holder="tool:fetch_stats", threads="other_pool", at=100):
    series = 'stallwatch_stall_info{{service_name="orchestrator",kind="{}",pool="p",{}}} 1'
    root = series.format("http", f'cause="{cause}",holder="{holder}"')
    return Moment(parse(root, series.format("threads", f'cause="{threads}"')), at)


def calm(at):
    return Moment(parse(), at)


def calls(before="ok", during="ok", after="ok"):
    return [Call(5, 1, before), Call(50, 1, during), Call(115, 1, after)]


PENDING = Alert("StallwatchPoolPending", "critical", "firing", "orchestrator", "http", "p")
BREAKER = Alert("StallwatchBreakerOpen", "warning", "firing", "orchestrator", "", "stats")
PAGE = Page(
    95, "a", "slow-tool", "orchestrator", (PENDING,), "", "slow_dependency tool:fetch_stats"
)
BROKEN = Report(
    incident=SLOW_TOOL,
    fixed=False,
    job="slow-tool",
    monitored=True,
    start=calm(0),
    fault=calm(10),
    worst=stalled(),
    fault_ended=101,
    drained=calm(110),
    end=calm(120),
    calls=calls(during="error"),
    stalls=dict.fromkeys(stalled().reading.stalls, 25),
    alerts={PENDING: 85},
    pages=[PAGE],
    why="",
    why_afterwards="",
    trace=[Span(b"1", b"", "orchestrator", "pool.wait", 20, 30, pool="p")],
)
FIXED = replace(
    BROKEN, fixed=True, worst=calm(100), calls=calls(), stalls={}, alerts={BREAKER: 50}, pages=[]
)


def failed(report):
    return [check.claim for check in checks(report) if not check.holds]


def test_delays_are_measured_from_the_fault():
    assert (BROKEN.seconds_to_diagnosis, BROKEN.seconds_to_page) == (15, 85)


def test_a_call_that_the_fault_caught_open_counts_as_during_it():
    report = replace(BROKEN, calls=[*calls(), Call(9.9, 20, "error")])
    assert (report.before.figures.errors, report.during.figures.errors) == (0, 1)


@pytest.mark.parametrize("report", [BROKEN, FIXED, replace(BROKEN, pages=[PAGE, PAGE])])
def test_the_right_answer_passes_and_an_update_is_no_second_page(report):
    assert failed(report) == []


@pytest.mark.parametrize(
    ("report", "claim"),
    [
        (replace(BROKEN, fault=stalled(at=10)), "healthy before"),
        (replace(BROKEN, worst=stalled(cause="overload")), "is slow_dependency"),
        (replace(BROKEN, worst=stalled(holder="tool:search_docs")), "held by"),
        (replace(BROKEN, worst=stalled(threads="slow_dependency")), "other_pool"),
        (replace(BROKEN, trace=[]), "A trace"),
        (replace(BROKEN, pages=[]), "A page named"),
        (replace(BROKEN, pages=[replace(PAGE, text="no diagnosis yet")]), "A page named"),
        (replace(BROKEN, pages=[PAGE, replace(PAGE, group="b")]), "more than one page"),
        (replace(BROKEN, calls=calls(after="error")), "recovered"),
        (replace(FIXED, calls=calls(during="error")), "answered"),
        (replace(FIXED, stalls=BROKEN.stalls), "Nothing but a bulkhead"),
        (replace(FIXED, alerts={}), "raised a warning"),
        (replace(FIXED, alerts={BREAKER: 50, replace(PENDING, state="pending"): 60}), "critical"),
        (replace(FIXED, pages=[PAGE]), "nobody was paged"),
    ],
)
def test_each_wrong_answer_fails_its_own_check(report, claim):
    [failure] = failed(report)
    assert claim in failure
