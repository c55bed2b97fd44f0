"""The terminal while a replay runs: the story line by line, with the pools live below it."""

import re
import time

from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from stallwatch_demo.load import figures
from stallwatch_demo.replay.observer import Event, Observer, Topic
from stallwatch_demo.replay.processes import local_url
from stallwatch_demo.replay.readings import Reading
from stallwatch_demo.replay.story import Progress

BAR = 10
RECENT = 10
_OUR_PACKAGE = re.compile(r"^stallwatch_demo\.\w+\.")

_STYLES: dict[Topic, str] = {
    "healthy": "green",
    "fault": "bold magenta",
    "full": "yellow",
    "breaker": "yellow",
    "stall": "bold red",
    "alert": "red",
    "page": "bold white on red",
    "update": "red",
    "recovery": "green",
}


def plain_table(*headers: str, right: tuple[str, ...] = ()) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headers))
    for header in headers:
        table.add_column(header, justify="right" if header in right else "left", overflow="fold")
    return table


def show(console: Console, *parts: RenderableType) -> None:
    """Print without the spaces that tables pad their lines with, so that it can be pasted."""
    lines = []
    for segments in console.render_lines(Group(*parts), pad=False):
        lines.append(Text.assemble(*((segment.text, segment.style or "") for segment in segments)))
        lines[-1].rstrip()
    console.print(Group(*lines))


class Narrator:
    """Prints each event, timed from the first fault."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._fault_at: float | None = None

    def __call__(self, event: Event) -> None:
        if event.topic == "fault":
            self._fault_at = event.at
        line = Table.grid(padding=(0, 1))
        line.add_column(width=6, justify="right", style="dim")
        line.add_column(width=8)
        line.add_column(overflow="fold")
        when = "" if self._fault_at is None else f"+{event.at - self._fault_at:.0f} s"
        line.add_row(when, Text(event.topic.upper(), _STYLES[event.topic]), event.text)
        show(self._console, line)


def pools(reading: Reading) -> Table:
    causes = {stall.pool: stall.cause for stall in reading.stalls}
    table = plain_table(
        "kind", "pool", "", "leased", "pending", "stall", right=("leased", "pending")
    )
    for name, pool in reading.pools.items():
        filled = min(BAR, round(BAR * pool.leased / pool.limit)) if pool.limit else 0
        style = "red" if name in causes else "yellow" if pool.pending else "green"
        table.add_row(
            name.kind,
            _OUR_PACKAGE.sub("…", name.name),
            Text.assemble(("█" * filled, style), ("░" * (BAR - filled), "dim")),
            f"{pool.leased}/{pool.limit or '∞'}",
            str(pool.pending),
            Text(causes.get(name, ""), "red"),
        )
    return table


def live(observer: Observer, progress: Progress) -> RenderableType:
    now = time.time()
    steps = [
        Text(phase, "bold reverse" if phase == progress.phase else "dim")
        for phase in ("healthy", "fault", "recovery", "yours")
        if phase != "yours" or progress.phase == phase
    ]
    top = Table.grid(padding=(0, 2))
    elapsed = now - progress.began
    bar = ProgressBar(progress.expected, elapsed, width=20) if progress.expected else ""
    fault = Text("fault on", "magenta") if observer.fault_is_on else Text("fault off", "dim")
    top.add_row(Text(" > ").join(steps), bar, f"{elapsed:.0f} s", fault)

    calls = list(observer.stage.load.calls)
    recent = figures([call for call in calls if call.started + call.seconds > now - RECENT])
    traffic = (
        f"Last {RECENT} s: {recent.requests} ended, P99 {recent.p99:.2f} s, "
        f"{recent.errors} errors, {recent.degraded} degraded. "
        f"Still open: {sum(not call.outcome for call in calls)}."
    )
    return Panel(Group(top, traffic, "", pools(observer.reading)), border_style="dim")


def addresses(observer: Observer) -> Table:
    stage = observer.stage
    table = plain_table("", "")
    for service, port in stage.side_ports.items():
        table.add_row(
            service, f"{stage.urls[service]}, live page and /metrics at {local_url(port)}"
        )
    for api in stage.incident.apis:
        table.add_row(f"{api} API", stage.urls[api])
    if observer.monitoring:
        table.add_row("Prometheus", observer.monitoring.prometheus_url)
        table.add_row("Alertmanager", observer.monitoring.alertmanager_url)
    table.add_row("logs", str(stage.directory))
    table.add_row("fault on", f"curl -X PUT {stage.fault_url}")
    table.add_row("fault off", f"curl -X DELETE {stage.fault_url}")
    return table
