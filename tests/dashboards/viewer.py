"""Runs a dashboard's queries as Grafana would, against a real Prometheus."""

import json
import re
import urllib.error
from dataclasses import dataclass, field
from urllib.parse import urlencode

import pytest

from stallwatch_alerts.config import Config
from stallwatch_dashboards.files import generate
from tests.support import get

STEP = 15


def load(config=None):
    """The dashboards, by the last word of their uid."""
    files = generate(config or Config())
    return {
        name.removeprefix("stallwatch-").removesuffix(".json"): json.loads(text)
        for name, text in files.items()
        if name.endswith(".json")
    }


def panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


DASHBOARDS = load()
each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)
PANELS = {f"{name}: {p['title']}": p for name, d in DASHBOARDS.items() for p in panels(d)}
each_panel = pytest.mark.parametrize("panel", PANELS.values(), ids=PANELS)


def find(dashboard, title, dashboards=DASHBOARDS):
    [panel] = [panel for panel in panels(dashboards[dashboard]) if panel["title"] == title]
    return panel


@dataclass(frozen=True)
class Series:
    labels: dict
    points: list

    @property
    def name(self):
        return self.labels["name"].strip()

    @property
    def values(self):
        return [float(value) for _, value in self.points]


@dataclass(frozen=True)
class Viewer:
    url: str
    start: float
    end: float
    chosen: dict = field(default_factory=dict)
    """A pattern for each variable that is not on All."""
    rate_interval: int = 4 * STEP

    def interpolate(self, query):
        values = dict.fromkeys(("job", "service", "instance", "pool"), ".+") | self.chosen
        values |= {
            "__interval": f"{STEP}s",
            "__rate_interval": f"{self.rate_interval}s",
            "__range": f"{round(self.end - self.start)}s",
        }
        return re.sub(r"\$([A-Za-z_]\w*)", lambda found: values[found[1]], query)

    def _ask(self, path, **parameters):
        try:
            answer = get(f"{self.url}/api/v1/{path}?{urlencode(parameters)}", timeout=100)
        except urllib.error.HTTPError as error:
            pytest.fail(error.read().decode())
        return json.loads(answer)["data"]

    def run(self, target):
        """The series of a panel's target, or of an annotation."""
        query = self.interpolate(target["expr"])
        if target.get("instant"):
            found = self._ask("query", query=query, time=self.end)["result"]
            return [Series(series["metric"], [series["value"]]) for series in found]
        start, end = (moment // STEP * STEP for moment in (self.start, self.end))
        found = self._ask("query_range", query=query, start=start, end=end, step=STEP)["result"]
        return [Series(series["metric"], series["values"]) for series in found]

    def series(self, panel):
        return [series for target in panel["targets"] for series in self.run(target)]

    def number(self, panel):
        [series] = self.series(panel)
        return series.values[-1]

    def rows(self, table):
        """A table's rows, as dictionaries by heading, in the order in which it shows them."""
        headings = table["transformations"][-1]["options"]["renameByName"]
        rows = {}
        for target in table["targets"]:
            column = headings.get(f"Value #{target['refId']}") or headings["Value"]
            for series in self.run(target):
                labels = {headings.get(k, k): v for k, v in sorted(series.labels.items())}
                rows.setdefault(str(labels), labels)[column] = series.values[-1]
        [order] = table["options"]["sortBy"]
        return sorted(
            rows.values(), key=lambda row: row.get(order["displayName"], -1), reverse=order["desc"]
        )

    def options(self, variable):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        match = {"match[]": self.interpolate(selector)}
        return self._ask(f"label/{label}/values", start=self.start, end=self.end, **match)

    def exemplars(self, target):
        query = self.interpolate(target["expr"])
        found = self._ask("query_exemplars", query=query, start=self.start, end=self.end)
        return [exemplar for series in found for exemplar in series["exemplars"]]
