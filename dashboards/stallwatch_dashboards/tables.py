"""Tables: a row for each series, and a column for each label and each query."""

from dataclasses import dataclass, field
from typing import Any

from grafanalib.core import DataLink, Panel, Table, TableSortByField

from . import colours
from .colours import Steps
from .panels import COUNT, LONG_NAME, SHARE, SHORTENED, Query, common, defaults, override
from .queries import SERVICE_LABELS, Grouped, or_zero

BLANK = "-"
NAME_WIDTH = 235
"""Room for a shortened name."""
_HEADINGS = {"service_name": "Service", "site": "Line"}


@dataclass(frozen=True)
class Label:
    """How the column of a label looks, where it is more than plain text."""

    width: int | None = None
    link: DataLink | None = None
    shorten: bool = False
    values: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The (text, background) for each value."""
    if_empty: str = BLANK
    """What it says in the one row of a table with nothing to list."""

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        if self.width:
            settings["custom.width"] = self.width
        if self.link:
            settings["links"] = [self.link]
        if self.shorten:
            shortened = {"pattern": LONG_NAME, "result": {"text": SHORTENED}}
            settings["mappings"] = [{"type": "regex", "options": shortened}]
            settings["custom.inspect"] = True
        if self.values:
            settings["mappings"] = [colours.mapped(self.values)]
            settings["custom.cellOptions"] = {"type": "color-background", "mode": "basic"}
        return settings


@dataclass(frozen=True)
class Column:
    """A column of numbers."""

    heading: str
    series: Grouped
    unit: str = COUNT
    steps: Steps | None = None
    width: int = 100
    bar: bool = False
    missing_is_zero: bool = True

    def filled(self, rows: str) -> str:
        """A value for each of the rows. A query with no result would lose its whole column."""
        return f"({self.series}) or {0 if self.missing_is_zero else 'NaN'} * ({rows})"

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"unit": self.unit, "custom.width": self.width}
        if not self.missing_is_zero:
            blank = {"match": "nan", "result": {"text": BLANK, "color": colours.NO_DATA}}
            settings["mappings"] = [{"type": "special", "options": blank}]
        if self.unit == SHARE:
            settings["decimals"] = 0
        if self.steps:
            settings["thresholds"] = colours.thresholds(self.steps)
            settings["custom.cellOptions"] = {"type": "color-text"}
        if self.bar:
            gauge = {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"}
            settings |= {"min": 0, "max": 1, "custom.cellOptions": gauge}
        return settings


def table(
    title: str,
    description: str,
    *columns: Column,
    labels: dict[str, Label],
    width: int = 24,
    earliest: str | None = None,
) -> Panel:
    """A table with the highest value of its first column on top, or else with the `earliest`."""
    first, *others = columns
    labels = {"job": Label(width=125)} | labels
    named = ("service_name", *first.series.by)
    placeholder = {label: labels.get(label, Label()).if_empty for label in (*named, "job")}
    rows = or_zero(first.series.expr, **placeholder)
    exprs = [rows, *(column.filled(rows) for column in others)]
    queries = [Query(expr, instant=True, format="table") for expr in exprs]
    arguments = common(title, description, queries, width)

    headings = {label: _heading(label) for label in named}
    for query, column in zip(queries, columns, strict=True):
        headings[f"Value #{query.refId}" if others else "Value"] = column.heading
    headings |= {label: _heading(label) for label in SERVICE_LABELS}
    organize = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(headings)},
        "renameByName": headings,
    }
    custom = {"cellOptions": {"type": "auto"}, "minWidth": 100}
    fields = defaults(colours.NEUTRAL, color={"mode": "thresholds"})
    return Table(
        **arguments,
        overrides=[
            override("byRegexp", "/.*/", {"noValue": BLANK}),
            *(override("byName", _heading(name), look.settings()) for name, look in labels.items()),
            *(override("byName", column.heading, column.settings()) for column in columns),
        ],
        sortBy=[TableSortByField(earliest or first.heading, desc=not earliest)],
        transformations=[{"id": "merge", "options": {}}, {"id": "organize", "options": organize}],
        unit="none",
        extraJson={
            "fieldConfig": {"defaults": fields | {"custom": custom}},
            "options": {"cellHeight": "sm"},
        },
    )


def _heading(label: str) -> str:
    return _HEADINGS.get(label, label.capitalize())
