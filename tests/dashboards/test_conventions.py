"""What every dashboard and panel must have, whatever it shows."""

import itertools
import json
import re

from stallwatch import catalog
from stallwatch_dashboards import colours
from tests.dashboards.viewer import DASHBOARDS, PANELS, each_dashboard, each_panel, panels

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
FILTERS = ["job", "service", "instance", "pool"]
UIDS = ["stallwatch-overview", "stallwatch-pools", "stallwatch-bulkheads", "stallwatch-tools"]


def under(key, document):
    """Every value of `key`, at any depth."""
    if isinstance(document, dict):
        if key in document:
            yield document[key]
        document = list(document.values())
    if isinstance(document, list):
        for part in document:
            yield from under(key, part)


def selectors(expr):
    """(metric, matchers) for each selector of one of our metrics."""
    for name, matchers in re.findall(r"(stallwatch\w+)(\{[^}]*\})?", expr):
        base = re.sub("_(bucket|count|sum)$", "", name)
        metric = catalog.METRICS[base]
        assert (metric.type == "histogram") == (base != name)
        yield metric, matchers


def test_uids_are_stable():
    assert [dashboard["uid"] for dashboard in DASHBOARDS.values()] == UIDS


@each_dashboard
def test_panels_fill_the_grid_without_overlapping(dashboard):
    cells = [
        cell
        for at in under("gridPos", dashboard)
        for cell in itertools.product(
            range(at["y"], at["y"] + at["h"]), range(at["x"], at["x"] + at["w"])
        )
    ]
    assert sorted(cells) == list(itertools.product(range(max(cells)[0] + 1), range(24)))


@each_dashboard
def test_panels_have_their_own_ids_and_titles(dashboard):
    ids = [panel["id"] for panel in dashboard["panels"]]
    assert len(set(ids)) == len(ids)
    titles = [panel["title"] for panel in panels(dashboard)]
    assert len(set(titles)) == len(titles)


@each_dashboard
def test_the_first_panel_says_whether_anything_is_stalled(dashboard):
    assert dashboard["panels"][0]["title"] == "Is anything stalled?"


@each_dashboard
def test_any_data_source_works_without_an_import_dialog(dashboard):
    source, *filters = dashboard["templating"]["list"]
    assert (source["name"], source["type"]) == ("datasource", "datasource")
    targets = itertools.chain(*under("targets", dashboard))
    for part in (*filters, *dashboard["annotations"]["list"], *panels(dashboard), *targets):
        assert part["datasource"] == DATASOURCE
    assert not {"__inputs", "id"} & set(dashboard)


@each_dashboard
def test_filters_start_at_all_and_follow_the_time_range(dashboard):
    _, *filters = dashboard["templating"]["list"]
    assert [variable["name"] for variable in filters] == FILTERS
    for variable in filters:
        assert variable["current"]["value"] == ["$__all"]
        assert (variable["allValue"], variable["refresh"], variable["multi"]) == (".+", 2, True)


@each_dashboard
def test_each_links_to_the_others_with_filters_and_time(dashboard):
    kept = [link["url"] for link in dashboard["links"] if link["includeVars"] and link["keepTime"]]
    assert kept == [f"/d/{uid}" for uid in UIDS if uid != dashboard["uid"]]


@each_dashboard
def test_data_links_keep_time_and_filters_and_encode_what_was_clicked(dashboard):
    urls = list(under("url", dashboard["panels"]))
    assert urls
    for url in urls:
        uid, parameters = re.fullmatch(r"/d/(.+)\?\$\{__url_time_range}&(.+)", url).groups()
        assert uid in UIDS
        for name, parameter in zip(["datasource", *FILTERS], parameters.split("&"), strict=True):
            clicked = rf"var-{name}=\$\{{__[\w.]+:percentencode}}"
            assert parameter == f"${{{name}:queryparam}}" or re.fullmatch(clicked, parameter)


@each_dashboard
def test_firing_alerts_are_annotations(dashboard):
    shown = [note for note in dashboard["annotations"]["list"] if note["enable"]]
    assert [note["iconColor"] for note in shown] == ["red", "orange"]
    assert all('alertstate="firing"' in note["expr"] for note in shown)


@each_panel
def test_a_panel_has_a_unit_a_description_and_thresholds_of_its_own(panel):
    defaults = panel["fieldConfig"]["defaults"]
    assert defaults["unit"]
    assert defaults["thresholds"]["steps"][0]["value"] is None
    assert len(panel["description"]) > 50


@each_panel
def test_queries_obey_the_filters_and_use_only_the_catalog(panel):
    for expr in under("expr", panel):
        for metric, matchers in selectors(expr):
            expected = FILTERS if "pool" in metric.labels else FILTERS[:-1]
            assert re.findall(r'=~"\$(\w+)"', matchers) == expected
            labels = re.findall(r'(\w+)[=!]~?=?"', matchers)
            assert set(labels) <= {"job", "instance", *catalog.WORKER_LABELS, *metric.labels}


@each_panel
def test_queries_need_no_recording_rule(panel):
    for expr in under("expr", panel):
        assert not re.search(r"\w:\w", re.sub(r'"[^"]*"', "", expr))


@each_panel
def test_windows_follow_the_time_range(panel):
    for expr in under("expr", panel):
        # A rate over the whole range only ranks series.
        windows = re.findall(r"rate\([^\[]*(\[.*?\](?: @ end)?)", expr)
        assert set(windows) <= {"[$__rate_interval]", "[$__range] @ end"}
        assert not re.search(r"\[\d", expr)


def test_tiles_show_the_present_and_go_grey_without_data():
    tiles = [panel for panel in PANELS.values() if panel["type"] == "stat"]
    assert tiles
    for tile in tiles:
        assert all(target["instant"] for target in tile["targets"])
        assert tile["options"]["reduceOptions"]["calcs"] == ["lastNotNull"]
        assert tile["fieldConfig"]["defaults"]["thresholds"]["steps"][0]["color"] == colours.NO_DATA


@each_panel
def test_no_colour_is_left_to_chance(panel):
    assert panel["fieldConfig"]["defaults"]["color"]["mode"] in ("shades", "fixed", "thresholds")
    assert "palette" not in json.dumps(panel)
    for steps in under("steps", panel):
        states = [s["color"] for s in steps if s["color"] in ("green", "orange", "red")]
        assert states == sorted(states, key=["green", "orange", "red"].index)


def test_a_metric_has_one_colour_on_every_graph():
    seen = {}
    for panel in PANELS.values():
        if panel["type"] == "timeseries":
            expr = panel["targets"][0]["expr"]
            metric, matchers = next(selectors(expr))
            is_failure = bool(re.search("outcome|status", matchers))
            key = (metric.name, "histogram_quantile" in expr, is_failure)
            colour = panel["fieldConfig"]["defaults"]["color"]["fixedColor"]
            assert seen.setdefault(key, colour) == colour, panel["title"]
    assert set(seen.values()) == {"blue", "purple", "orange", "red"}


def test_the_graphs_that_promise_a_trace_ask_for_exemplars():
    promising = [name for name, p in PANELS.items() if "open a trace" in p["description"]]
    assert "tools: Tool calls, P99 latency" in promising
    assert promising == [name for name, p in PANELS.items() if any(under("exemplar", p))]


def test_a_long_name_keeps_its_telling_end():
    [shorten] = PANELS["pools: Who holds the slots"]["transformations"]
    pattern = shorten["options"]["regex"].removeprefix("/").removesuffix("/g")
    name = "shop · code:shop.reports.nightly.export_shard · request-threads"
    assert (
        re.sub(pattern, r"\1…\2", name) == "shop · code:s…s.nightly.export_shard · request-threads"
    )
