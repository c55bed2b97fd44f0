"""The alerts about services, breakers, tools and adapters, through promtool."""

import pytest

from stallwatch import catalog
from tests.alerts.scenario import during, given

scrapes = pytest.mark.parametrize("scrape", [15, 30, 60])
LOOP = {"kind": catalog.LOOP_KIND, "pool": catalog.LOOP_POOL}


def serves(story, ok, bad, status, scrape=15, **_):
    story.worker(scrape=scrape).requests(ok, 200).requests(bad, status)


@scrapes
@pytest.mark.parametrize(
    ("ok", "bad", "status", "pages"),
    [(95, 5.2, 500, 1), (95, 4.9, 503, 0), (0, 0.07, 500, 0), (0, 0.09, 504, 1), (1, 9, 429, 0)],
)
@given(serves)
def test_failing_needs_five_percent_and_ten_5xx(story, scrape, ok, bad, status, pages):
    assert len(story.episodes("RequestsFailing", "critical")) == pages
    assert len(story.episodes()) == pages


@given(
    lambda s: (
        s.worker().requests(1, 200).requests(during(300, value=0, otherwise=None), 500, start=40)
    )
)
def test_the_burst_that_creates_a_status_series_is_seen(story):
    assert [first for first, _ in story.episodes("RequestsFailing")] == [330]


@given(
    lambda s: (
        s.worker()
        .requests(100, 200)
        .requests(during(300, 301, 700), 500)
        .requests(during(330, 331, 9000), 204)
    )
)
def test_a_share_that_is_high_for_under_30_seconds_is_not_stretched_into_a_page(story):
    assert story.episodes("RequestsFailing", state="pending")
    assert not story.episodes()


def blocks(story, blocked, **options):
    worker = story.worker(**options).counter(catalog.LOOP_BLOCKED_SECONDS, blocked)
    return worker.stall("blocked_loop", lambda t: int(all(map(blocked, range(t - 10, t)))), **LOOP)


@scrapes
@given(lambda s, scrape: blocks(s, during(200, 290), scrape=scrape))
def test_a_loop_blocked_for_90_seconds_pages_while_it_is_blocked(story, scrape):
    [(first, _)] = story.episodes("LoopBlocked", "critical")
    assert 236 < first < 290


@scrapes
@pytest.mark.parametrize(
    "blocked", [during(215, 245), lambda t: int(t % 10 < 3)], ids=["once", "30%"]
)
@given(lambda s, scrape, blocked: blocks(s, blocked, scrape=scrape, restarts=(600,)))
def test_shorter_blocks_do_not(story, scrape, blocked):
    assert not story.episodes(state=None)


@given(lambda s: blocks(s, during(200, 230), born=200))
def test_a_slow_start_does_not(story):
    assert not story.episodes(state=None)


def killed_by_gunicorn(story, scrape, cycle):
    def blocked(t):
        return int(t >= 200 and (t - 200) % cycle < 30)

    blocks(story, blocked, scrape=scrape, restarts=range(230, 1200, cycle))


@scrapes
@pytest.mark.parametrize("cycle", [31, 33, 37])
@given(killed_by_gunicorn)
def test_a_worker_killed_after_each_30_seconds_blocked_pages_once(story, scrape, cycle):
    [(first, _)] = story.episodes("LoopBlocked", "critical")
    assert first <= 200 + (120 if scrape == 15 else 420)


def pods(story, size, quiet, scrape=15, **trouble):
    for index in range(size):
        story.worker(scrape=scrape, **(trouble if index < quiet else {}))


@scrapes
@pytest.mark.parametrize("trouble", [{"down": during(120)}, {"answers": during(0, 120)}])
@pytest.mark.parametrize(("size", "severity"), [(1, "critical"), (2, "critical"), (3, "warning")])
@given(lambda s, scrape, trouble, size, severity: pods(s, size, 1, scrape, **trouble))
def test_two_minutes_of_silence_alert_for_as_long_as_it_lasts(
    story, scrape, trouble, size, severity
):
    assert story.episodes("Silent", severity, service_name=story.name) == [(240, 1080)]
    assert len(story.episodes()) == 1


@scrapes
@pytest.mark.parametrize(
    "trouble",
    [
        {"gone": 300},
        {"down": during(240), "gone": 330},
        {"down": during(240, 330)},
        {"answers": during(240, 330, 0, 1)},
        {"down": lambda t: t in (240, 360)},
    ],
    ids=["scaled down", "terminating", "briefly down", "briefly frozen", "two failed scrapes"],
)
@given(lambda s, scrape, trouble: pods(s, 2, 2, scrape, **trouble))
def test_scaling_down_or_a_brief_silence_raises_nothing(story, scrape, trouble):
    assert not story.episodes(state=None)


@given(lambda s: [s.worker(down=during(100 + 90 * i, 190 + 90 * i)) for i in range(4)])
def test_a_rolling_restart_raises_nothing(story):
    assert not story.episodes(state=None)


def never_answers(story, job, healthy, **_):
    for index in range(healthy + 1):
        story.worker(labels={"job": f"{job}-{story.name}"}, down=int(index == 0))


@pytest.mark.parametrize(
    ("job", "healthy", "severities"),
    [("ops/stallwatch", 0, {"critical"}), ("stallwatch", 2, {"warning"}), ("node", 1, set())],
)
@given(never_answers)
def test_a_target_that_never_answered_counts_only_in_our_own_job(story, job, healthy, severities):
    assert {dict(key)["severity"] for key in story.states} == severities


def breaker(story, state, rejects, **_):
    worker = story.worker().gauge(catalog.BREAKER_STATE, state, breaker="stats", state="open")
    worker.counter(catalog.BREAKER_CALLS, rejects, breaker="stats", outcome="rejected")


@pytest.mark.parametrize(
    ("state", "rejects", "warnings"),
    [(1, 1, 1), (lambda t: int(t % 45 < 30), 1, 1), (1, 0, 0), (0, 1, 0)],
    ids=["open", "half open at times", "unused", "not open"],
)
@given(breaker)
def test_a_breaker_warns_once_when_open_and_rejecting(story, state, rejects, warnings):
    assert len(story.episodes("BreakerOpen", "warning", breaker="stats")) == warnings


def retries(story, calls, attempts, **_):
    worker = story.worker().counter(catalog.RETRY_CALLS, calls, holder="tool:a")
    worker.counter(catalog.RETRY_ATTEMPTS, attempts, holder="tool:a")
    for metric in (catalog.RETRY_CALLS, catalog.RETRY_ATTEMPTS):
        worker.counter(metric, 100, holder="tool:healthy")


@pytest.mark.parametrize(
    ("calls", "attempts", "warnings"), [(1, 6, 1), (1, 1.9, 0), (0.01, 0.09, 0)]
)
@given(retries)
def test_retries_warn_when_one_holder_more_than_doubles_its_load(story, calls, attempts, warnings):
    assert len(story.episodes("RetryStorm", "warning")) == warnings


@pytest.mark.parametrize(
    ("cause", "end", "warnings"), [("hung_call", 400, 1), ("hung_call", 90, 0), ("leak", 400, 0)]
)
@given(lambda s, cause, end, warnings: s.worker().stall(cause, during(60, end), kind="tool"))
def test_a_call_that_stays_hung_warns(story, cause, end, warnings):
    assert len(story.episodes("CallHung", "warning")) == warnings


@pytest.mark.parametrize("up", [0, 1])
@given(lambda s, up: s.worker().gauge(catalog.ADAPTER_UP, up, adapter="httpx"))
def test_a_failed_adapter_warns(story, up):
    assert bool(story.episodes("AdapterBroken", "warning", adapter="httpx")) != up
