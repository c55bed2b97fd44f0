"""The report, as it is printed at the end of a replay."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from stallwatch_demo.load import PATIENCE
from stallwatch_demo.replay.report import Report
from stallwatch_demo.replay.traces import Trace, in_call_order
from stallwatch_demo.replay.verdict import Check
from stallwatch_demo.replay.view import plain_table, pools

WATERFALL_WIDTH = 24
WATERFALL_ROWS = 24


def summary(report: Report, checks: list[Check]) -> RenderableType:
    parts: list[RenderableType] = []
    for title, body in (*_sections(report), ("Checks", _checklist(checks))):
        parts += ["", Text(title, "bold"), Padding(body, (0, 0, 0, 2), expand=False)]
    if all(check.holds for check in checks):
        return Group(*parts, "", Text("The incident went as described.", "bold green"))
    return Group(*parts, "", Text("The incident did not go as described.", "bold red"))


def _sections(report: Report) -> Iterator[tuple[str, RenderableType]]:
    yield f"What callers saw (they give up after {PATIENCE} s)", _phases(report)
    yield "Pools at the end of the fault", pools(report.worst.reading)
    if not report.fixed:
        yield "From the fault", _delays(report)
    yield "Pages", _pages(report)
    yield "stallwatch why", _keep_indents(report.why)
    yield "The worst request, from its OTLP spans", waterfall(report.trace)


def _keep_indents(text: str) -> Group:
    """A line that wraps goes on under its own first word."""
    lines = ((line.lstrip(), len(line) - len(line.lstrip())) for line in text.splitlines())
    return Group(*(Padding.indent(line or " ", indent) for line, indent in lines))


def _phases(report: Report) -> Table:
    numbers = ("requests", "P99", "errors", "degraded", "CPU")
    table = plain_table("", *numbers, right=numbers)
    phases = {"before": report.before, "during": report.during, "after": report.after}
    for name, phase in phases.items():
        seen = phase.figures
        shares = (count / max(seen.requests, 1) for count in (seen.errors, seen.degraded))
        percentages = (f"{share:.0%}" for share in (*shares, phase.cpu))
        table.add_row(name, str(seen.requests), f"{seen.p99:.2f} s", *percentages)
    return table


def _delays(report: Report) -> str:
    delays = {"diagnosis": report.seconds_to_diagnosis}
    if report.monitored:
        delays["page"] = report.seconds_to_page
    return ", ".join(
        f"no {what}" if seconds is None else f"{seconds:.0f} s to the {what}"
        for what, seconds in delays.items()
    )


def _pages(report: Report) -> RenderableType:
    if not report.monitored:
        return "Prometheus and Alertmanager did not run."
    latest = {page.group: page for page in report.pages}
    return "\n\n".join(page.text for page in latest.values()) or "None."


def waterfall(trace: Trace) -> RenderableType:
    if not trace:
        return "No trace arrived."
    start = min(span.start for span in trace)
    scale = WATERFALL_WIDTH / max(max(span.end for span in trace) - start, 1e-6)
    rows = list(in_call_order(trace))
    table = plain_table("service", "span", "time", "", right=("time",))
    for depth, span in rows[:WATERFALL_ROWS]:
        left = min(int((span.start - start) * scale), WATERFALL_WIDTH - 1)
        width = max(1, min(round((span.end - span.start) * scale), WATERFALL_WIDTH - left))
        glyph, style = ("░", "yellow") if span.pool else ("█", "red" if span.failed else "blue")
        notes = (span.pool, "(failed)" * span.failed, "(unfinished)" * span.unfinished)
        table.add_row(
            span.service,
            " " * depth + " ".join(filter(None, (span.name, *notes))),
            f"{span.end - span.start:.2f} s",
            Text(" " * left + glyph * width, style, no_wrap=True),
        )
    if len(rows) > WATERFALL_ROWS:
        table.add_row("", f"and {len(rows) - WATERFALL_ROWS} more spans")
    return table


def _checklist(checks: list[Check]) -> Table:
    table = plain_table("", "")
    for claim, holds in checks:
        table.add_row(Text("ok", "green") if holds else Text("FAILED", "bold red"), claim)
    return table
