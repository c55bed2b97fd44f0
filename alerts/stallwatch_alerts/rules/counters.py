"""Reading counters correctly through restarts, at any scrape interval up to 60 s.

A selector over every pool of a large fleet is what a rule costs, so whatever holds for a whole
worker (when it was scraped, whether it is new) is read from `worker_up` instead.
"""

from collections.abc import Sequence

from stallwatch import catalog
from stallwatch_alerts.promql import block, by, duration, join, number, on
from stallwatch_alerts.rules.scopes import Scope

TWO_SCRAPES = "150s"
"""A range that still has a sample when one scrape in every 60 s has failed."""
KNOWN_WORKERS = "stallwatch:worker:known"
SAME_WORKER = "ignoring (kind, pool)"


def share_of_time(scope: Scope, counter: object, seconds: int, share: float) -> str:
    """Where a counter of seconds advanced for more than `share` of the last `seconds`.

    `rate` over a minute is empty at a 60 s scrape, and extrapolates at any other. This is what was
    counted, over the time between the two samples. A restart makes it negative, so it drops out.
    """
    series, worker = scope(counter), scope.worker(catalog.WORKER_UP)
    ago = f"offset {duration(seconds)}"
    return (
        f"({series} - {series} {ago} > {number(share * seconds)})\n"
        f"/ {SAME_WORKER} group_left ()\n"
        f"(timestamp({worker}) - timestamp({worker} {ago}))\n"
        f"> {number(share)}"
    )


def mostly_stalled(scope: Scope, kinds: str, share: float) -> str:
    """Where more than `share` of the last three minutes' scrapes saw a stall.

    This holds when a worker is killed too often for its counters to add up to a minute.
    """
    stall, worker = scope(catalog.STALL_INFO, kinds), scope.worker(catalog.WORKER_UP)
    return (
        f"(sum without (cause, holder, target, site) (count_over_time({stall}[3m])) >= 2)\n"
        f"/ {SAME_WORKER} group_left ()\n"
        f"(count_over_time({worker}[3m]) and {worker} offset 2m)\n"
        f"> {number(share)}"
    )


def events(series: str, labels: Sequence[str], *, new_unless: str | None = None) -> str:
    """How many were counted in the last two minutes, summed by `labels`.

    `increase` misses what a series counted before its first sample, such as a route's first burst
    of errors. That is added, unless the rules are new to the whole job and the count may be old.
    """
    job = [label for label in labels if label in ("cluster", "namespace", "job")]
    existed = new_unless or f"last_over_time({series}[5m] offset 2m)"
    born = f"{series}\nunless {existed}\nand {on(job)} {KNOWN_WORKERS} offset 2m"
    return by("sum", labels, join("or", born, f"increase({series}[2m])"))


def ratio_over(numerator: str, denominator: str, at_least: int, ratio: float) -> str:
    return f"{block(f'{numerator} >= {at_least}')}\n/\n{block(denominator)}\n> {number(ratio)}"
