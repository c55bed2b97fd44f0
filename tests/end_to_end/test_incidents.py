"""The right answer for each incident, as real Prometheus and Alertmanager recorded it."""

import math

import pytest
from rich.console import Console

from stallwatch_demo.incidents import INCIDENTS
from stallwatch_demo.replay.summary import summary
from stallwatch_demo.replay.verdict import checks
from tests.end_to_end.fleet import FLEET_TIMEOUT

pytestmark = pytest.mark.timeout(FLEET_TIMEOUT)
each_incident = pytest.mark.parametrize("incident", INCIDENTS)


def ever(fleet, selector):
    """Every series that matched at any time, with its highest value."""
    seconds = math.ceil(fleet.end - fleet.start) + 120
    return fleet.query(f"max_over_time({selector}[{seconds}s])", at=fleet.end)


def diagnoses(fleet, job):
    """The stalls that Prometheus showed at the end of the fault, by kind of pool."""
    stalls = fleet.query(f'stallwatch_stall_info{{job="{job}"}}', at=fleet.reports[job].worst.at)
    return {labels["kind"]: labels for labels, _ in stalls}


def value(fleet, job, expression):
    [(_, number)] = fleet.query(expression, at=fleet.reports[job].worst.at)
    return number


@pytest.mark.parametrize("job", [name + ending for name in INCIDENTS for ending in ("", "-fixed")])
def test_the_replay_goes_as_described(fleet, job):
    report = fleet.reports[job]
    Console(width=120, markup=False).print(summary(report, checks(report)))
    assert [check.claim for check in checks(report) if not check.holds] == []


@each_incident
def test_a_broken_service_gets_at_most_one_page(fleet, incident):
    pages = fleet.reports[incident].pages
    services = {page.service for page in pages}
    assert INCIDENTS[incident].answer.service in services
    assert len({page.group for page in pages}) == len(services)


@pytest.mark.parametrize("incident", ["slow-tool", "tiny-pool", "retry-storm"])
def test_most_callers_of_a_broken_service_get_no_answer(fleet, incident):
    during = fleet.reports[incident].during.figures
    assert during.errors > during.requests / 2


@each_incident
def test_the_fixed_version_outlasts_the_page_with_warnings_only(fleet, incident):
    broken, fixed = fleet.reports[incident], fleet.reports[f"{incident}-fixed"]
    assert fixed.worst.at - fixed.fault.at > broken.seconds_to_page
    alerts = [labels for labels, _ in ever(fleet, f'ALERTS{{job="{fixed.job}"}}')]
    assert [alert for alert in alerts if alert["severity"] != "warning"] == []
    fired = {alert["alertname"] for alert in alerts if alert["alertstate"] == "firing"}
    assert INCIDENTS[incident].warning in fired
    assert fixed.pages == []


def test_slow_tool_blames_the_statistics_tool_and_not_the_threads(fleet):
    stalls = diagnoses(fleet, "slow-tool")
    assert (stalls["http"]["cause"], stalls["http"]["holder"]) == (
        "slow_dependency",
        "tool:fetch_stats",
    )
    assert "orchestrator.py:" in stalls["http"]["site"]
    assert (stalls["threads"]["cause"], stalls["threads"]["target"]) == (
        "other_pool",
        stalls["http"]["pool"],
    )


def test_slow_tool_fixed_opens_the_breaker_and_finishes_tasks_degraded(fleet):
    opened = ever(fleet, 'stallwatch_breaker_state{job="slow-tool-fixed", state="open"}')
    assert [labels["breaker"] for labels, was_open in opened if was_open] == ["stats"]
    during = fleet.reports["slow-tool-fixed"].during.figures
    assert during.degraded > during.requests / 2


def test_tiny_pool_pages_on_the_per_host_limit_while_the_whole_pool_is_a_tenth_used(fleet):
    stall = diagnoses(fleet, "tiny-pool")["http"]
    assert stall["cause"] == "slow_dependency"
    limit = f'stallwatch_pool_limit{{job="tiny-pool", pool="{stall["pool"]}"}}'
    assert value(fleet, "tiny-pool", limit) == 2
    whole = 'stallwatch_pool_leased / (stallwatch_pool_limit{job="tiny-pool"} == 20)'
    assert value(fleet, "tiny-pool", whole) == 0.1
    [page, *_] = fleet.reports["tiny-pool"].pages
    assert stall["pool"] in {alert.subject for alert in page.alerts}


def test_retry_storm_began_in_the_order_database_and_felled_all_three_services(fleet):
    report = fleet.reports["retry-storm"]
    [(first, _)] = fleet.query(
        'topk(1, stallwatch_stall_seconds{job="retry-storm"})', at=report.worst.at
    )
    assert (first["service_name"], first["kind"]) == ("orders", "db")
    assert {page.service for page in report.pages} == {"payment", "inventory", "orders"}


def test_retry_storm_amplifies_calls_at_inventory_sixfold(fleet):
    rate = (
        'sum(rate(stallwatch_retry_{}_total{{job="retry-storm", service_name="inventory"}}[45s]))'
    )
    amplification = f"{rate.format('attempts')} / {rate.format('calls')}"
    assert value(fleet, "retry-storm", amplification) == pytest.approx(6, abs=0.7)


def test_noisy_neighbour_leaves_its_evidence_behind_after_it_heals(fleet):
    report = fleet.reports["noisy-neighbour"]
    assert report.end.reading.stalls == []
    stalls = [labels for labels, _ in ever(fleet, 'stallwatch_stall_info{job="noisy-neighbour"}')]
    assert {(stall["kind"], stall["cause"]) for stall in stalls} == {("redis", "overload")}
    assert all("export" in stall["holder"] for stall in stalls)
    waited = ever(fleet, 'stallwatch_pool_waiter_seconds_total{job="noisy-neighbour"}')
    assert "route:POST /callbacks/{payment}" in {labels["waiter"] for labels, s in waited if s > 1}
