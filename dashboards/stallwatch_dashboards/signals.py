"""Queries and panels that more than one dashboard shows."""

from grafanalib.core import Panel

from stallwatch import catalog
from stallwatch_alerts.config import Thresholds

from . import links
from .colours import FAILING, HEALTHY, STRAINED, USAGE, WAITING, Steps, if_any, rising_to
from .panels import SECONDS, SHARE, graph, tile
from .queries import Grouped, rate, select, total, worst


def fullness(*matchers: str) -> str:
    """Leased over limit, for each worker's pool that has a limit."""
    leased, limit = (select(m, *matchers) for m in (catalog.POOL_LEASED, catalog.POOL_LIMIT))
    return f"{leased} / ({limit} > 0)"


def fullness_steps(limits: Thresholds) -> Steps:
    return ((None, HEALTHY), (limits.near_limit, STRAINED), (1, FAILING))


def pending(*matchers: str) -> Grouped:
    return total(select(catalog.POOL_PENDING, *matchers), "pool")


def breakers_open() -> Grouped:
    """Workers on which the breaker is not closed."""
    return total(select(catalog.BREAKER_STATE, 'state!="closed"'), "breaker")


def breaker_rejections() -> Grouped:
    return total(rate(catalog.BREAKER_CALLS, 'outcome="rejected"'), "breaker")


def fullest_tile(limits: Thresholds, *matchers: str) -> Panel:
    return tile(
        "Fullest pool",
        "Slots in use over the limit, in the fullest pool of any one worker. At 100%, the next "
        "caller queues or is turned away.",
        f"max({fullness(*matchers)})",
        unit=SHARE,
        steps=fullness_steps(limits),
    )


def queued_tile(*matchers: str) -> Panel:
    return tile(
        "Callers queued",
        "Callers that are waiting for a slot, on all workers. A healthy pool has none, or a few "
        "for a moment.",
        f"sum({select(catalog.POOL_PENDING, *matchers)})",
        steps=if_any(STRAINED),
    )


def oldest_wait_tile(limits: Thresholds) -> Panel:
    return tile(
        "Oldest wait",
        "How long the longest-waiting caller has been queued. If it grows with the clock, the "
        "pool grants nothing at all.",
        f"max({select(catalog.POOL_OLDEST_WAIT)})",
        unit=SECONDS,
        steps=rising_to(limits.inbound_wait),
    )


def open_breakers_tile() -> Panel:
    return tile(
        "Open breakers",
        "Circuit breakers that are open or half open on at least one worker. Calls to their "
        "dependency are being turned away.",
        f"count({breakers_open()} > 0)",
        steps=if_any(FAILING),
        link=links.to(links.BULKHEADS),
    )


def fullness_graph(title: str, limits: Thresholds, *matchers: str, width: int = 8) -> Panel:
    return graph(
        title,
        "Slots in use over the limit, on each pool's fullest worker. The dashed line is the "
        f"{limits.near_limit:.0%} at which a warning starts. A flat top at 100% is an exhausted "
        "pool. Pools without a limit are left out.",
        worst(fullness(*matchers), "pool"),
        colour=USAGE,
        unit=SHARE,
        line_at=limits.near_limit,
        link=links.from_series(links.POOLS, "pool"),
        width=width,
    )


def pending_graph(*matchers: str, width: int = 8) -> Panel:
    return graph(
        "Callers queued (pending)",
        "Callers waiting for a slot, on all workers. A ramp means that they arrive faster than "
        "slots come free. A plateau often means that something upstream is full as well.",
        pending(*matchers),
        colour=WAITING,
        link=links.from_series(links.POOLS, "pool"),
        width=width,
    )
