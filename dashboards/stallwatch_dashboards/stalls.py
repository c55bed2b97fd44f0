"""Panels about diagnosed stalls, which head the dashboards."""

from dataclasses import replace

from grafanalib.core import Panel

from stallwatch import catalog

from . import links
from .colours import FAILING, HEALTHY, STRAINED
from .panels import SECONDS, timeline, verdict
from .queries import NONE, Grouped, over_range, select, total, within_step, worst
from .tables import NAME_WIDTH, Column, Label, table

_DIAGNOSIS = ("pool", "cause", "holder", "target", "site")
_KNOCK_ON: catalog.Cause = "other_pool"

_LABELS = {
    "service_name": Label(width=130, link=links.from_row(links.OVERVIEW)),
    "pool": Label(width=NAME_WIDTH, link=links.from_row(links.POOLS, "pool"), shorten=True),
    "cause": Label(
        width=140,
        if_empty=NONE,
        values={cause: (cause, FAILING) for cause in catalog.CAUSES}
        | {_KNOCK_ON: (_KNOCK_ON, STRAINED), NONE: ("No stall", HEALTHY)},
    ),
    "holder": Label(width=NAME_WIDTH, link=links.from_row(links.TOOLS), shorten=True),
    "target": Label(shorten=True),
    "site": Label(width=NAME_WIDTH, shorten=True),
}


def _diagnosed(value: str, *matchers: str) -> str:
    info = select(catalog.STALL_INFO, *matchers)
    return f"{info} * ignoring (cause, holder, target, site) group_left () ({value})"


def _began() -> str:
    # Counted from each scrape's own time, since services are scraped seconds apart.
    seconds = select(catalog.STALL_SECONDS)
    return f"timestamp({seconds}) - {seconds}"


def _age(*matchers: str) -> str:
    return _diagnosed(f"time() - ({_began()})", *matchers)


def first(*matchers: str, width: int) -> Panel:
    by = ("pool", "cause")
    root = worst(_age(*matchers, f'cause!="{_KNOCK_ON}"'), *by)
    return verdict(
        "Is anything stalled?",
        "Red names the service, pool and cause of the current stall that began first, passing "
        "over pools that only wait for another pool. Start there. Grey means that no worker "
        "reports. Click to open the pool.",
        Grouped(f"topk(1, {root} or on () {worst(_age(*matchers), *by)})", by),
        otherwise="Nothing is stalled",
        width=width,
        link=links.from_series(links.POOLS, "pool"),
    )


def current(*matchers: str) -> Panel:
    return table(
        "Current stalls, oldest first",
        "Each worker's own diagnosis. Red is a cause in this pool. Orange, other_pool, is a "
        "knock-on: the pool to fix is the one under Target. Holder has the most slots, and Line "
        "is where it is in your code. Click a pool or a holder for more.",
        Column("For", worst(_age(*matchers), *_DIAGNOSIS), SECONDS, width=90),
        Column("Workers", total(select(catalog.STALL_INFO, *matchers), *_DIAGNOSIS), width=80),
        labels=_LABELS,
    )


def history() -> Panel:
    began = Grouped(f"-{worst(_diagnosed(f'-({_began()})'), *_DIAGNOSIS)}", _DIAGNOSIS)
    lasted = worst(_diagnosed(select(catalog.STALL_SECONDS)), *_DIAGNOSIS)
    return table(
        "Stalls in this time range",
        "The diagnoses of current and healed stalls, in the order in which they first began. "
        "Lasted is the longest that the pool had been in trouble under that diagnosis.",
        Column("Lasted", replace(lasted, expr=over_range("max", lasted)), SECONDS),
        Column(
            "Began",
            replace(began, expr=f"1000 * {over_range('min', began)}"),
            "dateTimeAsIso",
            width=170,
        ),
        labels=_LABELS,
        earliest="Began",
    )


def order(width: int) -> Panel:
    root = within_step(select(catalog.STALL_INFO, f'cause!="{_KNOCK_ON}"'))
    stalled = within_step(select(catalog.STALL_INFO))
    queued = worst(within_step(select(catalog.POOL_PENDING)), "pool")
    state = f"3 * {worst(root, 'pool')} or 2 * {worst(stalled, 'pool')} or ({queued} > bool 0)"
    # Any stall counts at least one sample, so it outranks any share of time queued.
    samples = worst(f"count_over_time({select(catalog.STALL_INFO)}[$__range] @ end())", "pool")
    queueing = worst(f"rate({select(catalog.POOL_QUEUED_SECONDS)}[$__range] @ end())", "pool")
    return timeline(
        "Which pool stalled first",
        "The pools that stalled longest in this time range, then those that queued most. The "
        "lane that turns red furthest to the left is usually the origin, and the others its "
        "consequences. For ties, the table of stalls has the second at which each began.",
        Grouped(state, ("pool",)),
        [
            ("ok", HEALTHY),
            ("queueing", STRAINED),
            ("behind another pool", STRAINED),
            ("stalled", FAILING),
        ],
        rank=f"1 + {samples} or {queueing} > 0",
        otherwise="all pools",
        width=width,
        link=links.from_series(links.POOLS, "pool"),
    )
