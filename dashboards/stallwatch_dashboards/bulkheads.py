"""What limits and protects a service: bulkheads, threads, breakers, retries and the event loop."""

from grafanalib.core import Dashboard, Panel

from stallwatch import catalog
from stallwatch_alerts.config import Thresholds

from . import links, signals, stalls
from .colours import (
    ERRORS,
    FAILING,
    HEALTHY,
    STRAINED,
    USAGE,
    WAITING,
    from_value,
    if_any,
    rising_to,
)
from .page import dashboard, row
from .panels import PER_MINUTE, PER_SECOND, SHARE, TIMES, graph, tile, timeline
from .queries import Grouped, one_of, rate, select, share_of_time, total, within_step, worst

_KINDS = [kind for kind in catalog.KINDS if kind not in catalog.CONNECTION_KINDS]
_BULKHEADS = one_of("kind", *_KINDS)

_REJECTIONS = rate(catalog.POOL_FAILED, _BULKHEADS, one_of("reason", "rejected", "timeout"))
_BLOCKED = share_of_time(catalog.LOOP_BLOCKED_SECONDS)
_AMPLIFICATION = Grouped(
    f"{total(rate(catalog.RETRY_ATTEMPTS), 'holder')} "
    f"/ ({total(rate(catalog.RETRY_CALLS), 'holder')} > 0)",
    ("holder",),
)


def build(limits: Thresholds) -> Dashboard:
    return dashboard(
        links.BULKHEADS,
        "Bulkheads, thread pools, circuit breakers, retries and the event loop.",
        row(
            3,
            stalls.first(width=9),
            signals.queued_tile(_BULKHEADS),
            tile(
                "Turned away",
                "Callers per second that a bulkhead or thread pool rejected or let time out. "
                "That is a bulkhead's job, but it means that what is behind it is in trouble.",
                f"sum({_REJECTIONS})",
                unit=PER_SECOND,
                steps=if_any(FAILING),
            ),
            signals.open_breakers_tile(),
            tile(
                "Retry factor",
                "Attempts per call, for the caller that retries most. 1 is no retries, and 0 is "
                "no calls through a retry layer.",
                f"max({_AMPLIFICATION})",
                unit=TIMES,
                steps=from_value(limits.retry_factor, STRAINED),
            ),
            tile(
                "Loop blocked",
                "The share of time for which the worst worker's event loop could run nothing "
                "else. While it is blocked, every request on that worker waits.",
                f"max({_BLOCKED})",
                unit=SHARE,
                steps=rising_to(limits.loop_blocked),
            ),
        ),
        row(5, stalls.current()),
        row(
            7,
            _breaker_states(),
            graph(
                "Calls rejected by breakers",
                "Calls that an open breaker turned away without trying. Each got a fallback or "
                "an error.",
                signals.breaker_rejections(),
                colour=ERRORS,
                unit=PER_SECOND,
                width=7,
            ),
            graph(
                "Breaker transitions",
                "Changes per minute to each state, on all workers. A steady rhythm of open and "
                "half_open means that the trial calls keep failing.",
                total(f"60 * {rate(catalog.BREAKER_TRANSITIONS)}", "breaker", "to"),
                colour=USAGE,
                unit=PER_MINUTE,
                width=7,
            ),
        ),
        row(
            9,
            signals.fullness_graph("Occupancy of bulkheads and thread pools", limits, _BULKHEADS),
            signals.pending_graph(_BULKHEADS),
            graph(
                "Callers turned away",
                "Rejected at once, or timed out in the queue. Load that is shed here does not "
                "reach the pool behind the bulkhead.",
                total(_REJECTIONS, "pool"),
                colour=ERRORS,
                unit=PER_SECOND,
                link=links.from_series(links.POOLS, "pool"),
            ),
        ),
        row(
            9,
            graph(
                "Retry amplification",
                "Attempts for each call, across all retry layers. 1 is no retries. Above the "
                "dashed line, retries multiply the load on a dependency that is already failing.",
                _AMPLIFICATION,
                colour=USAGE,
                unit=TIMES,
                line_at=limits.retry_factor,
                at_least=limits.retry_factor + 1,
                width=12,
            ),
            graph(
                "Event loop blocked",
                "The share of time for which each service's worst worker ran code that does not "
                "yield. Once that is a stall, the table of stalls names the line.",
                worst(_BLOCKED),
                colour=WAITING,
                unit=SHARE,
                line_at=limits.loop_blocked,
                width=12,
            ),
        ),
    )


def _breaker_states() -> Panel:
    def anywhere(state: catalog.BreakerState) -> Grouped:
        return worst(within_step(select(catalog.BREAKER_STATE, f'state="{state}"')), "breaker")

    tripped = select(catalog.BREAKER_STATE, 'state!="closed"')
    return timeline(
        "Breaker state",
        "Each breaker's worst state on any worker, for those that were open longest. Open turns "
        "calls away, and half open lets a few through to test the dependency.",
        Grouped(f"2 * {anywhere('open')} > 0 or {anywhere('half_open')}", ("breaker",)),
        [("closed", HEALTHY), ("half open", STRAINED), ("open", FAILING)],
        rank=worst(f"avg_over_time({tripped}[$__range] @ end())", "breaker").expr,
        otherwise="no breakers",
        width=10,
    )
