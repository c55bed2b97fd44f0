"""StallwatchPoolPending, through promtool."""

import pytest

from stallwatch import catalog
from tests.alerts.scenario import during, given

scrapes = pytest.mark.parametrize("scrape", [15, 30, 60])
phases = pytest.mark.parametrize("start", [120, 121, 134, 173])


def queues(story, queued, **options):
    return story.worker(**options).pool(queued)


@scrapes
@phases
@given(lambda s, scrape, start: queues(s, during(start, start + 60 + scrape), scrape=scrape))
def test_a_minute_and_one_scrape_of_queueing_always_pages(story, scrape, start):
    [(first, _)] = story.episodes("PoolPending", "critical")
    assert start + 50 <= first <= start + 60 + scrape
    assert not story.episodes(severity="warning")


@pytest.mark.parametrize("scrape", [15, 30, 45, 60])
@phases
@given(lambda s, scrape, start: queues(s, lambda t: int((t - start) % 60 < 49), scrape=scrape))
def test_under_fifty_seconds_in_each_minute_never_alerts(story, scrape, start):
    assert not story.episodes("PoolPending", state=None)


@scrapes
@given(lambda s, scrape: queues(s, lambda t: int(t % 15 == 0), scrape=scrape))
def test_samples_that_merely_coincide_raise_nothing(story, scrape):
    assert not story.episodes(state=None)


@scrapes
@given(lambda s, scrape: queues(s, lambda t: int(t >= 120 and t % 40 > 1), scrape=scrape))
def test_a_queue_that_drains_for_a_moment_is_one_alert(story, scrape):
    [(first, last)] = story.episodes("PoolPending")
    assert first <= 180 + scrape
    assert last == 1080


@scrapes
@pytest.mark.parametrize("at", [120, 180, 360])
@given(lambda s, scrape, at: queues(s, during(100), scrape=scrape, down=during(at, at + 1)))
def test_a_failed_scrape_delays_it_little_and_never_flaps_it(story, scrape, at):
    [(first, last)] = story.episodes("PoolPending")
    assert first <= 180 + 2 * scrape
    assert last == 1080
    assert not story.episodes("Silent")


@scrapes
@given(lambda s, scrape: queues(s, during(100), scrape=scrape, restarts=(307, 610)))
def test_it_keeps_firing_through_restarts(story, scrape):
    [(_, last)] = story.episodes("PoolPending")
    assert last == 1080


@scrapes
@given(lambda s, scrape: queues(s, lambda t: int(t % 10 == 0), scrape=scrape, restarts=(307, 610)))
def test_restarts_of_a_healthy_worker_raise_nothing(story, scrape):
    assert not story.episodes(state=None)


def killed_by_its_probe(story, queued):
    worker = queues(story, queued, restarts=range(7, 1200, 45))
    worker.stall("slow_dependency", lambda t: int(all(map(queued, range(t - 10, t)))))


@given(lambda s: killed_by_its_probe(s, lambda t: int(t > 120 and (t - 7) % 45 > 2)))
def test_a_worker_that_is_killed_before_its_minute_is_up_still_pages(story):
    [(first, last)] = story.episodes("PoolPending", "critical")
    assert first <= 300
    assert last == 1080


@given(lambda s: killed_by_its_probe(s, lambda t: int(t % 15 < 3)))
def test_frequent_restarts_with_brief_queues_raise_nothing(story):
    assert not story.episodes(state=None)


@given(lambda s: queues(s, lambda t: int(t % 60 < 45), restarts=(307,)).stall("overload"))
def test_a_diagnosis_is_no_substitute_for_the_minute_unless_the_worker_keeps_dying(story):
    assert not story.episodes("PoolPending")


@given(lambda s: queues(s, lambda t: int(60 <= t < 150 or 300 <= t < 390)))
def test_a_queue_that_returns_is_the_same_page_and_ends_after_the_hold(story):
    assert story.episodes() == [(120, 390 + 300)]


def fleet(story, size, queueing, grants=5):
    for index in range(size):
        stalled = index < queueing
        story.worker().pool(during(60) if stalled else 0, grants=grants if stalled else 5)


@pytest.mark.parametrize(
    ("size", "queueing", "grants", "severity"),
    [(4, 2, 5, "critical"), (3, 1, 5, "warning"), (5, 2, 5, "warning"), (5, 1, 0, "critical")],
)
@given(lambda s, severity, **shape: fleet(s, **shape))
def test_it_pages_for_half_the_workers_or_a_wedged_one(story, size, queueing, grants, severity):
    assert story.episodes("PoolPending") == [(120, 1080)]
    assert story.episodes("PoolPending", severity)


@given(lambda s: (fleet(s, 2, 1), s.worker(down=during(300, 301)).pool()))
def test_another_pods_failed_scrape_does_not_turn_a_warning_into_a_page(story):
    assert story.episodes("PoolPending", "warning")
    assert not story.episodes(severity="critical", state=None)


@given(lambda s: [queues(s, during(start, 500)) for start in (60, 300, 300)])
def test_a_warning_that_spreads_becomes_a_page_and_leaves_no_warning_behind(story):
    assert story.episodes("PoolPending", "warning") == [(120, 345)]
    assert story.episodes("PoolPending", "critical") == [(360, 795)]


def namesakes(story, label):
    queues(story, during(60), labels={label: f"{story.name}-a"})
    for _ in range(3):
        queues(story, 0, labels={label: f"{story.name}-b", "service_name": story.name})


@pytest.mark.parametrize("label", ["cluster", "namespace", "job", "service_name"])
@given(namesakes)
def test_healthy_workers_elsewhere_do_not_dilute_a_stall(story, label):
    assert story.episodes("PoolPending", "critical", **{label: f"{story.name}-a"})
    assert len(story.episodes("PoolPending")) == 1


def changing_diagnosis(story):
    worker = queues(story, during(60))
    worker.stall("overload", during(150, 300)).stall("leak", during(300), holder="tool:other")


@given(changing_diagnosis)
def test_a_change_of_cause_or_holder_is_not_a_new_alert(story):
    assert story.episodes("PoolPending") == [(120, 1080)]


def bulkhead(story, cause, inbound_wait, **_):
    pool = {"kind": "bulkhead", "pool": "jobs"}
    worker = story.worker().pool(during(60), refusals=during(60), **pool)
    worker.gauge(catalog.POOL_PENDING_INBOUND, 5 if inbound_wait else 0, **pool)
    worker.gauge(catalog.POOL_OLDEST_INBOUND_WAIT, inbound_wait, **pool)
    if cause:
        worker.stall(cause, during(70), **pool)


@pytest.mark.parametrize(
    ("cause", "inbound_wait", "pages"),
    [
        (None, 30, False),
        ("overload", 30, False),
        ("slow_dependency", None, False),
        ("slow_dependency", 0, False),
        ("slow_dependency", 0.5, False),
        ("slow_dependency", 10, False),
        ("slow_dependency", 11, True),
        ("leak", 0, True),
        ("deadlock", 0, True),
    ],
)
@given(bulkhead)
def test_a_bulkhead_pages_only_if_broken_or_holding_up_requests(story, cause, inbound_wait, pages):
    for alert in ("PoolPending", "PoolRejecting"):
        assert bool(story.episodes(alert, "critical", state=None)) == pages
        assert bool(story.episodes(alert, "warning")) != pages
