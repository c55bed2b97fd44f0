"""The other alerts about pools, through promtool."""

import pytest

from stallwatch import catalog
from tests.alerts.scenario import during, given

scrapes = pytest.mark.parametrize("scrape", [15, 30, 60])
POOL = {"kind": "http", "pool": "tools"}


def starts_with(story, failed, acquired=0, rate=0, reason="timeout", **options):
    worker = story.worker(**options)
    worker.counter(catalog.POOL_FAILED, rate, start=failed, reason=reason, **POOL)
    worker.counter(catalog.POOL_ACQUIRED, 1, start=acquired, **POOL)


def uses(story, leased, **options):
    return story.worker(**options).pool(leased=leased)


@scrapes
@pytest.mark.parametrize("start", [120, 121, 164])
@given(lambda s, scrape, start: uses(s, during(start, start + 300 + scrape, 17), scrape=scrape))
def test_five_minutes_and_one_scrape_over_80_percent_always_warns(story, scrape, start):
    [(first, _)] = story.episodes("PoolNearLimit", "warning")
    assert start + 270 <= first <= start + 300 + 2 * scrape


@scrapes
@pytest.mark.parametrize("usual", [0, 10, 15])
@given(lambda s, scrape, usual: uses(s, during(127, 127 + 210, 20, usual), scrape=scrape))
def test_three_and_a_half_minutes_at_the_limit_do_not(story, scrape, usual):
    assert not story.episodes(state=None)


@scrapes
@pytest.mark.parametrize("leased", [16, lambda t: 20 if t % 15 == 0 else 4], ids=["80%", "spikes"])
@given(lambda s, scrape, leased: uses(s, leased, scrape=scrape))
def test_exactly_80_percent_or_coinciding_samples_are_not_near_the_limit(story, scrape, leased):
    assert not story.episodes(state=None)


@scrapes
@pytest.mark.parametrize(
    "trouble",
    [{"down": during(240, 241)}, {"down": during(600, 601)}, {"restarts": (250, 650)}],
    ids=["scrape before", "scrape after", "restarts"],
)
@given(lambda s, scrape, trouble: uses(s, during(60, value=18), scrape=scrape, **trouble))
def test_near_limit_is_not_reset_by_a_failed_scrape_or_a_restart(story, scrape, trouble):
    [(first, last)] = story.episodes("PoolNearLimit")
    assert first <= 360 + 2 * scrape
    assert last == 1080


@scrapes
@given(lambda s, scrape: uses(s, lambda t: 18 if t % 45 > 1 else 0, scrape=scrape))
def test_near_limit_is_not_reset_by_dips(story, scrape):
    [(first, last)] = story.episodes("PoolNearLimit")
    assert first <= 360
    assert last == 1080


@given(lambda s: [uses(s, lambda t, i=i: 20 if t // 120 % 3 == i else 0) for i in range(3)])
def test_workers_that_take_turns_being_busy_are_not_near_the_limit(story):
    assert not story.episodes(state=None)


@given(lambda s: s.worker().counter(catalog.POOL_LEASED_SECONDS, 60, **POOL))
def test_a_pool_with_no_limit_is_never_near_it(story):
    assert not story.episodes(state=None)


@scrapes
@given(lambda s, scrape: s.worker(scrape=scrape).pool(refusals=during(180, 400)))
def test_a_pool_that_fails_fast_pages_once_with_nobody_pending(story, scrape):
    [(first, last)] = story.episodes("PoolRejecting", "critical")
    assert 180 + 30 < first <= 180 + 90
    assert 400 + 300 < last < 1080
    assert len(story.episodes()) == 1


@scrapes
@pytest.mark.parametrize(
    ("grants", "refusals", "pages"),
    [
        (95, 4.9, False),
        (95, 5.2, True),
        (0, 0.07, False),
        (0, 0.09, True),
        (0.1, during(301, 310), False),
        (0.1, during(301, 311), True),
    ],
    ids=["4.9%", "5.2%", "8 in 2m", "11 in 2m", "burst of 9", "burst of 10"],
)
@given(lambda s, scrape, pages, **rates: s.worker(scrape=scrape).pool(**rates))
def test_rejecting_needs_five_percent_and_ten_failures(story, scrape, grants, refusals, pages):
    assert len(story.episodes("PoolRejecting")) == pages


@pytest.mark.parametrize("reason", catalog.FAILURES)
@given(lambda s, reason: starts_with(s, 0, rate=1, reason=reason))
def test_only_timeouts_and_rejections_count(story, reason):
    assert bool(story.episodes("PoolRejecting")) == (reason in ("timeout", "rejected"))


@scrapes
@given(lambda s, scrape: (s.worker(), starts_with(s, 98, born=300, scrape=scrape)))
def test_failures_before_the_first_scrape_of_a_new_pod_page(story, scrape):
    [(first, _)] = story.episodes("PoolRejecting", "critical")
    assert first == 330


@given(lambda s: (s.worker(), starts_with(s, 15, 5000, born=300, scrape=60)))
def test_they_are_weighed_against_the_grants_before_that_scrape(story):
    assert not story.episodes(state=None)


@scrapes
@given(lambda s, scrape: starts_with(s, 5000, scrape=scrape, down=during(480, 481)))
def test_old_failures_do_not_page_on_a_new_store_or_after_a_failed_scrape(story, scrape):
    assert not story.episodes(state=None)


@scrapes
@given(lambda s, scrape: s.worker(scrape=scrape, restarts=range(50, 1200, 97)).pool(refusals=1))
def test_rejecting_is_one_page_through_restarts(story, scrape):
    [(_, last)] = story.episodes("PoolRejecting", "critical")
    assert last == 1080


@given(lambda s: s.worker(restarts=range(50, 1200, 127)).pool(grants=100, refusals=1))
def test_restarts_do_not_inflate_the_share_of_failures(story):
    assert not story.episodes(state=None)


@pytest.mark.parametrize(("end", "episodes"), [(90, []), (400, [(120, 690)])])
@given(lambda s, end, episodes: s.worker().gauge(catalog.POOL_LEAKED, during(60, end), **POOL))
def test_a_leak_warns_once_it_has_lasted_a_minute(story, end, episodes):
    assert story.episodes("PoolLeaking", "warning") == episodes
