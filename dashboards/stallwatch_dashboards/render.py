"""Turns grafanalib's output, which is in the layout of Grafana 5 to 8, into today's schema."""

import json
from typing import Any

from grafanalib.core import Dashboard

Json = dict[str, Any]

# Grafana migrates nothing older than this version, so the JSON must really be in its layout.
SCHEMA_VERSION = 39

# fmt: off
_DASHBOARD_FIELDS = (
    "uid", "title", "description", "tags", "editable", "graphTooltip", "refresh", "time",
    "timezone", "links", "annotations",
)
_ROW_FIELDS = ("id", "type", "title", "gridPos", "collapsed", "panels")
_PANEL_FIELDS = (
    "id", "type", "title", "description", "gridPos", "datasource", "targets", "transformations",
    "fieldConfig", "options",
)
_VARIABLE_FIELDS = (
    "name", "label", "type", "datasource", "query", "refresh", "sort", "multi", "includeAll",
    "allValue",
)
# fmt: on


def render(dashboard: Dashboard) -> Json:
    old = json.loads(
        json.dumps(dashboard, default=lambda part: part.to_json_data()), object_hook=_without_unset
    )
    return _only(old, _DASHBOARD_FIELDS) | {
        "schemaVersion": SCHEMA_VERSION,
        "templating": {"list": [_variable(variable) for variable in old["templating"]["list"]]},
        "panels": [_panel(panel) for panel in old["panels"]],
    }


def _without_unset(fields: Json) -> Json:
    # A threshold's first step is the one place where null has a meaning.
    return {key: value for key, value in fields.items() if value is not None or key == "value"}


def _only(fields: Json, keys: tuple[str, ...]) -> Json:
    return {key: fields[key] for key in keys if key in fields}


def _variable(variable: Json) -> Json:
    current = {"current": {"text": ["All"], "value": ["$__all"]}} if variable["includeAll"] else {}
    return _only(variable, _VARIABLE_FIELDS) | current


def _panel(panel: Json) -> Json:
    if panel["type"] == "row":
        return _only(panel, _ROW_FIELDS)
    # A table's `displayMode` would defeat the `cellOptions` of every column.
    panel["fieldConfig"]["defaults"]["custom"].pop("displayMode", None)
    return _only(panel, _PANEL_FIELDS)
