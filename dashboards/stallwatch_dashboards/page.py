"""What surrounds the panels: the layout, the variables and the alert annotations."""

from typing import Any

from grafanalib.core import (
    GRAPH_TOOLTIP_MODE_SHARED_CROSSHAIR,
    REFRESH_ON_TIME_RANGE_CHANGE,
    Annotations,
    Dashboard,
    GridPos,
    Panel,
    RowPanel,
    Template,
    Templating,
    Time,
)

from stallwatch import catalog

from . import colours, links
from .panels import DATASOURCE
from .queries import ANY_JOB, FIRING, INSTANCE, JOB, SERVICE, within_step

_COLUMNS = 24
_SORT_NATURAL = 7

Row = tuple[int, tuple[Panel, ...]]


def row(height: int, *panels: Panel) -> Row:
    """Panels side by side."""
    return height, panels


def section(title: str) -> Row:
    return row(1, RowPanel(title=title, gridPos=GridPos(h=1, w=_COLUMNS, x=0, y=0)))


def dashboard(uid: str, description: str, *rows: Row) -> Dashboard:
    return Dashboard(
        uid=uid,
        title=f"stallwatch: {links.TITLES[uid]}",
        description=description,
        tags=["stallwatch"],
        annotations=Annotations(
            [
                _alerts("Pages", _firing("critical"), colours.FAILING),
                # Bands add up, and a fleet's standing warnings would paint over the graphs.
                _alerts("Warnings", f"max by (alertname) ({_firing('warning')})", colours.STRAINED),
            ]
        ),
        graphTooltip=GRAPH_TOOLTIP_MODE_SHARED_CROSSHAIR,
        links=links.to_others(uid),
        panels=_stack(rows),
        refresh="30s",
        templating=Templating(_variables()),
        time=Time("now-30m", "now"),
        timezone="browser",
    ).auto_panel_ids()


def _stack(rows: tuple[Row, ...]) -> list[Panel]:
    y = 0
    for height, panels in rows:
        x = 0
        for panel in panels:
            panel.gridPos = GridPos(h=height, w=panel.gridPos.w, x=x, y=y)
            x += panel.gridPos.w
        y += height
    return [panel for _, panels in rows for panel in panels]


def _variables() -> list[Template]:
    workers = catalog.WORKER_UP
    return [
        Template(name="datasource", label="Data source", type="datasource", query="prometheus"),
        _filter("job", f"label_values({workers}{{{ANY_JOB}}}, job)"),
        _filter("service", f"label_values({workers}{{{JOB}}}, service_name)"),
        _filter("instance", f"label_values({workers}{{{JOB}, {SERVICE}}}, instance)"),
        _filter(
            "pool", f"label_values({catalog.POOL_LEASED}{{{JOB}, {SERVICE}, {INSTANCE}}}, pool)"
        ),
    ]


def _filter(name: str, query: str) -> Template:
    return Template(
        name=name,
        label=name.capitalize(),
        query=query,
        dataSource=DATASOURCE,
        allValue=".+",
        includeAll=True,
        multi=True,
        refresh=REFRESH_ON_TIME_RANGE_CHANGE,
        sort=_SORT_NATURAL,
    )


def _firing(severity: str) -> str:
    # The empty alternatives keep alerts that are about no one pool, or no one service.
    return within_step(
        f'ALERTS{{alertname=~"Stallwatch.+", {FIRING}, severity="{severity}", '
        'job=~"$job|", service_name=~"$service|", pool=~"$pool|"}'
    )


def _alerts(name: str, expr: str, colour: str) -> dict[str, Any]:
    return {
        "name": name,
        "datasource": DATASOURCE,
        "enable": True,
        "iconColor": colour,
        "expr": expr,
        "step": "15s",
        "titleFormat": "{{alertname}}",
        "tagKeys": "cluster,namespace,service_name,pool,breaker,tool",
    }
