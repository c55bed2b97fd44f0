"""What the panels say, when real Prometheus runs their queries on samples with known answers."""

import subprocess
from dataclasses import replace

import pytest

from stallwatch_alerts.config import Config
from tests.dashboards.recording import END, START, record
from tests.dashboards.viewer import DASHBOARDS, Viewer, each_panel, find, load
from tests.support import eventually, free_port, get, running

VERDICT = find("overview", "Is anything stalled?")
STALLS = find("overview", "Current stalls, oldest first")


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prometheus")
    (directory / "samples").write_text(record())
    (directory / "prometheus.yml").touch()
    backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
    subprocess.run(backfill, cwd=directory, check=True, capture_output=True)
    address = f"127.0.0.1:{free_port()}"
    flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    ]
    with running("prometheus", *flags, cwd=directory, log=directory / "log"):
        eventually(lambda: get(f"http://{address}/-/ready"), timeout=90)
        yield lambda job, **chosen: Viewer(f"http://{address}", START, END, {"job": job, **chosen})


@each_panel
def test_an_idle_service_with_no_pools_tools_or_breakers_shows_zeros(view, panel):
    series = view("bare").series(panel)
    # NaN is a table's blank cell, such as the limit of no pool.
    blank = {"NaN"} if panel["type"] == "table" else set()
    assert {value for one in series for _, value in one.points} - blank == {"0"}


@each_panel
def test_no_query_of_an_idle_service_is_empty(view, panel):
    assert all(view("bare").run(target) for target in panel["targets"])


@each_panel
def test_when_nothing_reports_no_panel_claims_zero(view, panel):
    assert view("no-such-job").series(panel) == []


@each_panel
def test_a_hundred_services_and_a_thousand_workers_stay_readable(view, panel):
    if panel["type"] == "table":
        assert 1 <= len(view("fleet").rows(panel)) <= 100
    else:
        assert 1 <= len(view("fleet").series(panel)) <= (1 if panel["type"] == "stat" else 8)


def test_one_wedged_worker_in_a_thousand_is_not_averaged_away(view):
    fleet = view("fleet")
    assert [series.name for series in fleet.series(VERDICT)] == ["s73 · db · deadlock"]
    fullest = fleet.rows(find("overview", "Fullest pools"))[0]
    assert (fullest["Service"], fullest["Full"], fullest["Queued"]) == ("s73", 1, 3)
    workers = fleet.rows(find("pools", "Workers, longest wait first"))
    assert workers[0]["Instance"] == "s73-4:9465"
    assert {len(row) for row in workers} == {len(workers[0])}
    for title in ("Leased against limit", "Share of time queued"):
        peaks = {s.name: max(s.values) for s in fleet.series(find("pools", title))}
        assert peaks["s73 · db"] == 1


def test_a_stalled_service_is_on_the_cpu_graph_although_it_is_the_idlest(view):
    lines = view("fleet").series(find("overview", "CPU of the busiest worker"))
    assert "s73" in [line.name for line in lines]


def test_the_verdict_is_the_first_stall_that_is_not_a_knock_on(view):
    assert [series.name for series in view("cascade").series(VERDICT)] == ["orders · db · leak"]


def test_a_knock_on_is_still_a_stall_when_its_origin_is_filtered_out(view):
    [verdict] = view("cascade", pool="threads").series(VERDICT)
    assert verdict.name == "front · threads · other_pool"


def test_stalls_are_listed_by_their_true_age_whenever_they_were_scraped(view):
    rows = view("cascade").rows(STALLS)
    assert [(row["Pool"], row["For"]) for row in rows] == [
        ("threads", 120),
        ("db", 100),
        ("api", 95),
    ]
    assert (rows[1]["Holder"], rows[1]["Line"]) == ("tool:search", "app.py:7")


def test_the_history_gives_the_second_at_which_each_stall_began(view):
    rows = view("cascade").rows(find("overview", "Stalls in this time range"))
    assert [END - row["Began"] / 1000 for row in rows] == [120, 100, 95]


def states(viewer, timeline):
    """The texts that each lane goes through."""
    [mapping] = timeline["fieldConfig"]["defaults"]["mappings"]
    return {
        lane.name: list(dict.fromkeys(mapping["options"][v]["text"] for _, v in lane.points))
        for lane in viewer.series(timeline)
    }


def test_the_timeline_has_a_lane_for_each_troubled_pool_only(view):
    assert states(view("cascade"), find("overview", "Which pool stalled first")) == {
        "orders · db": ["ok", "stalled"],
        "front · api": ["ok", "stalled"],
        "front · threads": ["behind another pool"],
    }


def test_the_breaker_timeline_follows_each_state(view):
    lanes = states(view("tools"), find("bulkheads", "Breaker state"))
    assert lanes == {"agent · api": ["closed", "open", "half open"]}


def test_a_connection_under_two_limits_counts_once_as_time_remote(view):
    [row] = view("tools").rows(find("tools", "Tools, oldest open call first"))
    assert (row["Tool"], row["Queued"], row["Remote"]) == ("search", 5, 2)
    assert (row["Calls"], row["Failing"]) == (4, 0.25)


def test_the_retry_factor_is_attempts_over_calls(view):
    assert view("tools").number(find("bulkheads", "Retry factor")) == 6


def test_silent_workers_are_counted_and_are_not_called_healthy(view):
    mute = replace(view("mute"), start=START - 60)
    assert mute.number(find("overview", "Silent workers")) == 2
    assert mute.series(VERDICT) == []


def test_a_rate_window_too_short_for_the_scrapes_is_no_data_and_not_zero(view):
    failures = find("pools", "Failed attempts")
    assert view("slow-scrape").series(failures) == []
    assert replace(view("slow-scrape"), rate_interval=240).number(failures) == 0


def fullness(viewer, config=None):
    graph = find("pools", "Leased against limit", load(config))
    return {series.name: series.values[-1] for series in viewer.series(graph)}


def test_a_service_in_two_namespaces_is_two_lines(view):
    assert fullness(view("twins")) == {"prod api · db": 1, "staging api · db": 0.2}


def test_group_by_adds_its_label_to_the_names(view):
    names = fullness(view("twins"), Config(group_by=["team"]))
    assert {name.split()[0] for name in names} == {"$prod[[x]]", "$staging[[x]]"}


@pytest.mark.parametrize(
    "config", [Config(selector={"team": "$prod[[x]]"}), Config(exclude={"team": "$staging[[*"})]
)
def test_a_selector_that_looks_like_a_grafana_variable_stays_text(view, config):
    assert fullness(view("twins"), config) == {"prod api · db": 1}
    assert "[[" not in str(load(config))


@pytest.mark.parametrize(
    ("selector", "count"),
    [({"namespace": "prod"}, 1), ({"namespace": "staging"}, 0), ({"pod": "not-on-alerts"}, 1)],
)
def test_annotations_are_filtered_by_the_labels_that_alerts_keep(view, selector, count):
    pages, _ = load(Config(selector=selector))["pools"]["annotations"]["list"]
    assert len(view("twins", pool="db").run(pages)) == count


def test_each_variable_offers_only_what_the_earlier_ones_leave(view):
    *_, service, _, pool = DASHBOARDS["pools"]["templating"]["list"]
    assert view("cascade").options(service) == ["front", "orders"]
    assert view("cascade", service="front").options(pool) == ["api", "quiet"]
