"""Tiles, graphs and timelines, with the settings that every one of them needs."""

from dataclasses import replace
from typing import Any

from grafanalib.core import DataLink, GridPos, Panel, Stat, StateTimeline, Target, TimeSeries

from . import colours
from .colours import Steps
from .queries import NONE, Grouped, named, or_zero, over_range, top

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}

COUNT = "short"
SECONDS = "s"
SHARE = "percentunit"
PER_SECOND = "suffix:/s"
PER_MINUTE = "suffix:/min"
TIMES = "suffix:x"

NO_DATA = "No data"
NOTHING_FINISHED = "nothing finished"

# Names are often module paths, whose telling end would be the part that is cut off.
LONG_NAME, SHORTENED = r"(.{6}).{2,}(.{22})", "$1…$2"
_SHORTEN_NAMES = {
    "id": "renameByRegex",
    "options": {"regex": f"/{LONG_NAME.replace('.', '[^ ]')}/g", "renamePattern": SHORTENED},
}


class Query(Target):  # type: ignore[misc]
    """A target with only the fields that Grafana still reads, and with exemplars."""

    def __init__(self, expr: str, *, exemplar: bool = False, **settings: Any) -> None:
        super().__init__(expr=expr, **settings)
        self.exemplar = exemplar

    def to_json_data(self) -> dict[str, Any]:
        return {
            "datasource": DATASOURCE,
            "editorMode": "code",
            "exemplar": self.exemplar,
            "expr": self.expr,
            "format": self.format,
            "instant": self.instant,
            "legendFormat": self.legendFormat,
            "range": not self.instant,
            "refId": self.refId,
        }


def common(title: str, description: str, queries: list[Query], width: int) -> dict[str, Any]:
    """The arguments that all panel types share. The layout fills in the rest of the position."""
    for index, query in enumerate(queries):
        query.refId = chr(ord("A") + index)
    return {
        "title": title,
        "description": description,
        "dataSource": DATASOURCE,
        "targets": queries,
        "gridPos": GridPos(h=0, w=width, x=0, y=0),
    }


def defaults(steps: Steps, **settings: Any) -> dict[str, Any]:
    """Field settings. Without thresholds of its own, a panel turns red at 80."""
    return {"thresholds": colours.thresholds(steps), "noValue": NO_DATA, **settings}


def override(matcher: str, target: str, settings: dict[str, Any]) -> dict[str, Any]:
    return {
        "matcher": {"id": matcher, "options": target},
        "properties": [{"id": key, "value": value} for key, value in settings.items()],
    }


def tile(
    title: str,
    description: str,
    expr: str,
    *,
    unit: str = COUNT,
    steps: Steps = colours.NEUTRAL,
    width: int = 3,
    link: DataLink | None = None,
) -> Panel:
    """One number, as it is at the end of the time range."""
    query = Query(or_zero(expr), instant=True)
    return _stat(common(title, description, [query], width), unit, steps, link, "value", "value")


def verdict(
    title: str, description: str, series: Grouped, *, otherwise: str, width: int, link: DataLink
) -> Panel:
    """The name of the one series on red, or the words `otherwise` on green."""
    query = Query(or_zero(named(series), name=otherwise), instant=True, legendFormat="{{name}}")
    arguments = common(title, description, [query], width)
    return _stat(
        arguments, SECONDS, colours.if_any(colours.FAILING), link, "name", "background_solid"
    )


def _stat(
    arguments: dict[str, Any], unit: str, steps: Steps, link: DataLink | None, text: str, fill: str
) -> Panel:
    # Missing data takes the first step's colour, so that step must not be the healthy one.
    (_, base), *rest = steps
    steps = ((None, colours.NO_DATA), (0, base), *rest)
    return Stat(
        **arguments,
        color={"mode": "thresholds"},
        colorMode=fill,
        format=unit,
        graphMode="none",
        reduceCalc="lastNotNull",
        textMode=text,
        extraJson={"fieldConfig": {"defaults": defaults(steps, links=[link] if link else [])}},
    )


def lines(
    series: Grouped, *, suffix: str = "", otherwise: str = NONE, exemplar: bool = False
) -> Query:
    expr = or_zero(named(series), name=otherwise)
    return Query(expr, legendFormat="{{name}}" + suffix, exemplar=exemplar)


def graph(
    title: str,
    description: str,
    series: Grouped,
    *,
    colour: str,
    unit: str = COUNT,
    rank: str | None = None,
    otherwise: str = NONE,
    exemplar: bool = False,
    **settings: Any,
) -> Panel:
    """The few series that rank highest, in shades of one colour."""
    query = lines(top(series, rank), otherwise=otherwise, exemplar=exemplar)
    return layers(title, description, {colour: query}, unit=unit, **settings)


def shares(title: str, description: str, series: Grouped, *, colour: str, width: int) -> Panel:
    """A stack in which the series with the highest peak stands out from the muted rest."""
    first = top(series, count=1)
    rest = replace(series, expr=f"{top(series)} unless topk(1, {over_range('max', series)})")
    queries = {colour: lines(first), colours.MUTED[colour]: lines(rest, otherwise="no others")}
    return layers(title, description, queries, stacked=True, width=width)


def layers(
    title: str,
    description: str,
    queries: dict[str, Query],
    *,
    unit: str = COUNT,
    width: int = 8,
    stacked: bool = False,
    line_at: float | None = None,
    at_least: float | None = None,
    link: DataLink | None = None,
) -> Panel:
    """A graph of several queries, each in shades of the colour that is its key."""
    arguments = common(title, description, list(queries.values()), width)
    (first, _), *others = queries.items()
    steps = colours.from_value(line_at, colours.STRAINED) if line_at else colours.flat(first)
    fields = defaults(steps, color=_shades(first), links=[link] if link else [])
    axis = {"axisSoftMax": at_least or (0.1 if unit == SECONDS else 1)}
    legend = {"showLegend": True, "sortBy": "Max", "sortDesc": True}
    return TimeSeries(
        **arguments,
        fillOpacity=70 if stacked else 0,
        legendCalcs=["max", "last"],
        legendDisplayMode="table",
        lineWidth=1 if stacked else 2,
        overrides=[
            override("byFrameRefID", query.refId, {"color": _shades(colour)})
            for colour, query in others
        ],
        stacking={"mode": "normal" if stacked else "none", "group": "A"},
        thresholdsStyleMode="dashed" if line_at else "off",
        tooltipMode="multi",
        tooltipSort="desc",
        transformations=[_SHORTEN_NAMES],
        unit=unit,
        valueMin=0,
        extraJson={
            "fieldConfig": {"defaults": fields | {"custom": axis}},
            "options": {"legend": legend},
        },
    )


def _shades(colour: str) -> dict[str, str]:
    return {"mode": "shades", "fixedColor": colour}


def timeline(
    title: str,
    description: str,
    series: Grouped,
    states: list[tuple[str, str]],
    *,
    rank: str,
    otherwise: str,
    width: int,
    link: DataLink | None = None,
) -> Panel:
    """A lane for each series, whose value is an index into `states`, as (text, colour)."""
    query = Query(or_zero(named(top(series, rank)), name=otherwise), legendFormat="{{name}}")
    fields = defaults(colours.flat(colours.NO_DATA), unit="none", links=[link] if link else [])
    return StateTimeline(
        **common(title, description, [query], width),
        colorMode="fixed",  # In thresholds mode, bands replace the mapped texts.
        fillOpacity=80,
        mappings=[colours.mapped({str(index): state for index, state in enumerate(states)})],
        rowHeight=0.85,
        transformations=[_SHORTEN_NAMES],
        extraJson={
            "fieldConfig": {"defaults": fields | {"color": {"fixedColor": colours.NO_DATA}}},
            "options": {"legend": {"showLegend": False}},
        },
    )
