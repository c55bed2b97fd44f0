"""Every query of every dashboard, against the real Prometheus that scraped the demo."""

import math
import re

import pytest

from stallwatch_demo.incidents import INCIDENTS
from tests.dashboards.viewer import PANELS, Viewer, each_dashboard, each_panel, find
from tests.end_to_end.fleet import FLEET_TIMEOUT

pytestmark = pytest.mark.timeout(FLEET_TIMEOUT)

# No worker goes silent in the demo. tests/dashboards covers these with silent ones.
ABOUT_SILENCE = ("Silent workers", "Where workers are silent")
STAND_IN = re.compile(r" or (?:0|NaN) \* \(\(| or on \(\) (?:label_replace\()*0 \* count\(")
EXEMPLAR_TARGETS = {
    name: target for name, p in PANELS.items() for target in p["targets"] if target["exemplar"]
}


@pytest.fixture
def stalled(fleet):
    return Viewer(fleet.prometheus_url, fleet.start, fleet.stalled_at)


@pytest.fixture
def afterwards(fleet):
    return Viewer(fleet.prometheus_url, fleet.start, fleet.end)


def at_its_worst(fleet, job):
    return Viewer(fleet.prometheus_url, fleet.start, fleet.reports[job].worst.at, {"job": job})


def without_stand_in(target):
    """The query without the zero that it falls back on, which would pass any test for data."""
    expr, *stand_ins = STAND_IN.split(target["expr"])
    assert stand_ins
    return target | {"expr": expr}


@each_panel
def test_every_query_of_a_panel_returns_data(stalled, panel):
    for target in panel["targets"]:
        series = stalled.run(
            target if panel["title"] in ABOUT_SILENCE else without_stand_in(target)
        )
        assert series, target["expr"]
        assert all(math.isfinite(value) for one in series for value in one.values)


@each_panel
def test_a_healthy_service_fills_every_panel(fleet, panel):
    for job in fleet.reports:
        assert Viewer(fleet.prometheus_url, fleet.start, fleet.healthy_at, {"job": job}).series(
            panel
        )


@each_dashboard
def test_every_variable_has_options(stalled, dashboard):
    _, *filters = dashboard["templating"]["list"]
    assert [bool(stalled.options(variable)) for variable in filters] == [True] * 4


@each_dashboard
def test_every_annotation_shows_alerts(afterwards, dashboard):
    notes = dashboard["annotations"]["list"]
    assert [bool(afterwards.run(note)) for note in notes] == [True] * 2


@pytest.mark.parametrize("target", EXEMPLAR_TARGETS.values(), ids=EXEMPLAR_TARGETS)
def test_exemplars_carry_a_trace_id(afterwards, target):
    assert {len(exemplar["labels"]["trace_id"]) for exemplar in afterwards.exemplars(target)} == {
        32
    }


def test_nothing_is_stalled_before_the_fault(fleet):
    healthy = Viewer(fleet.prometheus_url, fleet.start, fleet.healthy_at)
    [verdict] = healthy.series(find("overview", "Is anything stalled?"))
    assert verdict.name == "Nothing is stalled"


@pytest.mark.parametrize("incident", INCIDENTS)
def test_the_first_tile_names_the_origin_of_each_incident(fleet, incident):
    [verdict] = at_its_worst(fleet, incident).series(find("overview", "Is anything stalled?"))
    answer = INCIDENTS[incident].answer
    assert (verdict.labels["service_name"], verdict.labels["cause"]) == (
        answer.service,
        answer.cause,
    )


def test_a_stall_that_has_healed_is_still_listed_with_its_holder(afterwards):
    rows = afterwards.rows(find("overview", "Stalls in this time range"))
    listed = {
        (row["Cause"], row.get("Holder", "")) for row in rows if row["Job"] == "noisy-neighbour"
    }
    answer = INCIDENTS["noisy-neighbour"].answer
    assert any(cause == answer.cause and answer.holder in holder for cause, holder in listed)
