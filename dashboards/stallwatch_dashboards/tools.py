"""Agents, their tools and the dependencies behind them."""

from grafanalib.core import Dashboard, Panel

from stallwatch import catalog
from stallwatch.catalog import Metric
from stallwatch_alerts.config import Thresholds

from . import links, stalls
from .colours import DURATION, ERRORS, FAILING, STRAINED, USAGE, WAITING, from_value
from .page import Row, dashboard, row, section
from .panels import NOTHING_FINISHED, PER_SECOND, SECONDS, SHARE, graph, layers, lines, tile
from .queries import (
    Grouped,
    finished,
    mean,
    one_of,
    over_range,
    p99,
    rate,
    ratio,
    select,
    top,
    total,
    worst,
)
from .tables import Column, Label, table

_TOOLS = catalog.TOOL_DURATION
_FAILED = 'outcome!="ok"'
_IN_FLIGHT = total(select(catalog.TOOL_IN_FLIGHT), "tool")
_OLDEST = worst(select(catalog.TOOL_OLDEST_CALL), "tool")


def _by_tool(expr: str, label: str) -> Grouped:
    return total(f'label_replace({expr}, "tool", "$1", "{label}", "tool:(.+)")', "tool")


_QUEUED = _by_tool(rate(catalog.POOL_WAITER_SECONDS, 'waiter=~"tool:.+"'), "waiter")
_CONNECTED = rate(
    catalog.POOL_HOLDER_SECONDS, 'holder=~"tool:.+"', one_of("kind", *catalog.CONNECTION_KINDS)
)
# A connection under both a per-host and a total limit is in two pools, and must count once.
_REMOTE = _by_tool(f"max without (pool) ({_CONNECTED})", "holder")


def build(limits: Thresholds) -> Dashboard:
    failing = from_value(limits.failing, FAILING)
    return dashboard(
        links.TOOLS,
        "Rate, errors and latency of agents, tools and dependencies, and where their time goes.",
        row(
            3,
            stalls.first(width=9),
            tile(
                "Tool calls",
                "Tool calls that finish each second. It falls when calls hang.",
                f"sum({finished(_TOOLS)})",
                unit=PER_SECOND,
            ),
            tile(
                "Calls failing",
                "The share of finished tool calls that ended in an error, timed out or were "
                "cancelled.",
                f"sum({finished(_TOOLS, _FAILED)}) / (sum({finished(_TOOLS)}) > 0)",
                unit=SHARE,
                steps=failing,
            ),
            tile(
                "Calls in flight",
                "Tool calls that are still open. They are in no latency or error figure yet.",
                f"sum({select(catalog.TOOL_IN_FLIGHT)})",
            ),
            tile(
                "Oldest call",
                "The age of the oldest tool call that is still open. Far above the tool's P99, "
                "it is hung.",
                f"max({select(catalog.TOOL_OLDEST_CALL)})",
                unit=SECONDS,
            ),
            tile(
                "Agents in flight",
                "Agent runs that are still open. They pile up behind a slow tool.",
                f"sum({select(catalog.AGENT_IN_FLIGHT)})",
            ),
        ),
        row(
            6,
            table(
                "Tools, oldest open call first",
                "A hung tool is on top. Queued and Remote are its mean calls that wait for a "
                "slot and that hold a connection. A tool that is only queued is a victim; the "
                "one with many calls remote fills the pool.",
                Column("Oldest call", _OLDEST, SECONDS, width=120),
                Column("In flight", _IN_FLIGHT),
                Column("Queued", _QUEUED, steps=from_value(0.1, STRAINED)),
                Column("Remote", _REMOTE),
                Column("Calls", total(finished(_TOOLS), "tool"), PER_SECOND),
                Column("Failing", _failing(_TOOLS), SHARE, failing, missing_is_zero=False),
                Column("P99", p99(_TOOLS, "tool"), SECONDS, missing_is_zero=False),
                labels={"service_name": Label(link=links.from_row(links.POOLS))},
            ),
        ),
        row(
            9,
            _queued_against_remote(),
            graph(
                "Tool calls in flight",
                "Calls that are still open. The tool whose line climbs first is the slow one; "
                "others follow when they share its pool.",
                _IN_FLIGHT,
                colour=USAGE,
            ),
            graph(
                "Oldest open tool call",
                "A straight ramp is a call that hangs and has no deadline. A flat top is a "
                "deadline at work.",
                _OLDEST,
                colour=DURATION,
                unit=SECONDS,
            ),
        ),
        section("Tools"),
        _rate_errors_latency(_TOOLS, "Tool calls", "It includes queueing. Dots open a trace."),
        section("Dependencies"),
        _rate_errors_latency(
            catalog.DEPENDENCY_DURATION,
            "Outbound calls",
            "Queueing is left out, so a slow line here is the remote end.",
        ),
        section("Agents"),
        _rate_errors_latency(
            catalog.AGENT_DURATION, "Agent runs", "It includes their tool calls. Dots open a trace."
        ),
        row(
            9,
            graph(
                "Agent runs in flight",
                "Runs that are still open. A ramp means that they start faster than they end.",
                total(select(catalog.AGENT_IN_FLIGHT), "agent"),
                colour=USAGE,
                width=12,
            ),
            graph(
                "Oldest open agent run",
                "A straight ramp is a run that is stuck. The table of tools shows on what.",
                worst(select(catalog.AGENT_OLDEST_CALL), "agent"),
                colour=DURATION,
                unit=SECONDS,
                width=12,
            ),
        ),
    )


def _queued_against_remote() -> Panel:
    return layers(
        "Time queued against time remote",
        "Seconds spent each second, which is the mean number of calls: orange waiting for a slot "
        "in any pool, blue holding a connection. Blue that rises first is a slow dependency. "
        "Orange without blue is a tool that waits behind another.",
        {
            USAGE: lines(top(_REMOTE, count=4), suffix=" · remote"),
            WAITING: lines(top(_QUEUED, count=4), suffix=" · queued"),
        },
    )


def _failing(histogram: Metric) -> Grouped:
    by = histogram.labels[0]
    return ratio(total(finished(histogram, _FAILED), by), total(finished(histogram), by))


def _rate_errors_latency(histogram: Metric, calls: str, latency_note: str) -> Row:
    by = histogram.labels[0]
    return row(
        9,
        graph(
            f"{calls} finished",
            f"Per second, by {by}. A fall with no fall in demand means that they hang.",
            total(finished(histogram), by),
            colour=USAGE,
            unit=PER_SECOND,
        ),
        graph(
            f"{calls} failing",
            "The share that ended in an error, timed out or were cancelled. Those that hang "
            "count only when they end.",
            _failing(histogram),
            colour=ERRORS,
            unit=SHARE,
            otherwise=NOTHING_FINISHED,
            at_least=0.1,
        ),
        graph(
            f"{calls}, P99 latency",
            f"Of those that finished. {latency_note}",
            p99(histogram, by),
            colour=DURATION,
            unit=SECONDS,
            rank=over_range("max", mean(histogram, by)),
            otherwise=NOTHING_FINISHED,
            exemplar=histogram is not catalog.DEPENDENCY_DURATION,
        ),
    )
