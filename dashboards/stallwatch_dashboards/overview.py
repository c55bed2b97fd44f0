"""The fleet: is anything stalled, and what stalled first?"""

from dataclasses import replace

from grafanalib.core import Dashboard

from stallwatch import catalog
from stallwatch_alerts.config import Thresholds

from . import links, signals, stalls
from .colours import DURATION, ERRORS, FAILING, STRAINED, USAGE, if_any
from .page import dashboard, row
from .panels import NOTHING_FINISHED, PER_SECOND, SECONDS, SHARE, graph, tile
from .queries import (
    NONE,
    above_zero,
    finished,
    mean,
    over_range,
    p99,
    rate,
    ratio,
    select,
    total,
    worst,
)
from .tables import NAME_WIDTH, Column, Label, table

_REQUESTS = catalog.REQUEST_DURATION
_WORKERS = select(catalog.WORKER_UP)
_CPU = worst(rate(catalog.PROCESS_CPU_SECONDS))
_OPEN = signals.breakers_open()
_SILENT = total(
    f"1 + 0 * ({_WORKERS} == 0 "
    f"or last_over_time({_WORKERS}[$__range]) and on (job, instance) up == 0)",
    "instance",
)
_STALLED = worst(f"max_over_time({select(catalog.STALL_INFO)}[$__range] @ end())")

# Latency, CPU and open requests show the same services: the stalled ones, then the slowest.
_SUSPECTS = (
    f"1e6 * {_STALLED} or {over_range('max', mean(_REQUESTS))} "
    f"or 0 * {worst(f'max_over_time({_WORKERS}[$__range] @ end())')}"
)


def build(limits: Thresholds) -> Dashboard:
    return dashboard(
        links.OVERVIEW,
        "Whether any service is stalled, on which pool, and why.",
        row(
            3,
            stalls.first(width=9),
            tile(
                "Stalls",
                "Pools, event loops and tools that are stalled on at least one worker. Several "
                "at once usually have one origin.",
                f"count({worst(select(catalog.STALL_INFO), 'kind', 'pool')})",
                steps=if_any(FAILING),
            ),
            signals.queued_tile(),
            signals.oldest_wait_tile(limits),
            signals.open_breakers_tile(),
            tile(
                "Silent workers",
                "Workers that do not answer, or that reported in this time range and now "
                "cannot be scraped. A stall on them shows in no other panel.",
                f"sum({_SILENT})",
                steps=if_any(FAILING),
            ),
        ),
        row(6, stalls.current()),
        row(
            7,
            stalls.order(width=12),
            table(
                "Fullest pools",
                "Slots in use over the limit on each pool's fullest worker, and the callers "
                "queued on all workers. Full with a queue is exhausted. Click a pool to open it.",
                Column(
                    "Full",
                    worst(signals.fullness(), "pool"),
                    SHARE,
                    signals.fullness_steps(limits),
                    width=140,
                    bar=True,
                ),
                Column("Queued", signals.pending(), steps=if_any(STRAINED), width=80),
                labels={
                    "pool": Label(
                        width=NAME_WIDTH, link=links.from_row(links.POOLS, "pool"), shorten=True
                    )
                },
                width=12,
            ),
        ),
        row(
            9,
            graph(
                "Request latency, P99",
                "Of finished requests, for the stalled and the slowest services. Latency that "
                "rises while CPU stays flat is the signature of a stall. A gap means that no "
                "request finished. Over a minute it is only a rough estimate. Dots open a trace.",
                p99(_REQUESTS),
                colour=DURATION,
                unit=SECONDS,
                rank=_SUSPECTS,
                otherwise=NOTHING_FINISHED,
                exemplar=True,
                width=6,
            ),
            graph(
                "Requests failing",
                "The share of finished requests that got a 5xx answer. A stall without timeouts "
                "fails nothing, so zero here does not rule one out.",
                ratio(total(finished(_REQUESTS, 'status=~"5.."')), total(finished(_REQUESTS))),
                colour=ERRORS,
                unit=SHARE,
                otherwise=NOTHING_FINISHED,
                at_least=0.1,
                width=6,
            ),
            graph(
                "CPU of the busiest worker",
                "100% is one core. Slow but idle means waiting: look at the pools. Slow and near "
                "100% means that the worker is short of CPU, and a larger pool will not help.",
                _CPU,
                colour=USAGE,
                unit=SHARE,
                rank=_SUSPECTS,
                width=6,
            ),
            graph(
                "Requests in flight",
                "Inbound requests that have no answer yet. They pile up in a stall even when "
                "none finishes, which latency and errors cannot show.",
                total(select(catalog.REQUESTS_IN_FLIGHT)),
                colour=USAGE,
                rank=_SUSPECTS,
                width=6,
            ),
        ),
        row(
            5,
            table(
                "Breakers that are open",
                "Breakers that are open or half open, on how many workers, and the calls that "
                "they turn away. The dependency behind each is failing or has just failed.",
                Column("Workers", above_zero(_OPEN), steps=if_any(FAILING)),
                Column(
                    "Rejected",
                    replace(_OPEN, expr=f"{signals.breaker_rejections()} and {_OPEN} > 0"),
                    PER_SECOND,
                    if_any(FAILING),
                ),
                labels={"breaker": Label(link=links.from_row(links.BULKHEADS), if_empty=NONE)},
                width=12,
            ),
            table(
                "Where workers are silent",
                "Instances with workers that do not answer, or that can no longer be scraped. "
                "Look for a frozen or killed process, or a closed metrics port.",
                Column("Silent", _SILENT, steps=if_any(FAILING)),
                labels={"instance": Label(if_empty=NONE)},
                width=12,
            ),
        ),
        row(7, stalls.history()),
    )
