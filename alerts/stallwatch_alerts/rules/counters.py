"""Reading counters correctly at any scrape interval up to 60 s."""

from collections.abc import Sequence

from stallwatch_alerts.promql import by, duration, join, number, on

TWO_SCRAPES = "150s"
"""A range that still has a sample when one scrape in every 60 s has failed."""


def share_of_time(series: str, seconds: int, share: float) -> str:
    """Where a counter of seconds advanced for more than `share` of the last `seconds`.

    `rate` over a minute is empty at a 60 s scrape, and extrapolates at any other. This is what was
    counted, over the time between the two samples. A restart makes it negative, so it drops out.
    """
    before = f"{series} offset {duration(seconds)}"
    return (
        f"({series} - {before} > {number(share * seconds)})\n"
        f"/ (timestamp({series}) - timestamp({before}))\n"
        f"> {number(share)}"
    )


def events(series: str, labels: Sequence[str]) -> str:
    """How many were counted in the last two minutes, summed by `labels`.

    `increase` misses what a series counted before its first scrape, such as a route's first burst
    of errors. That is added, unless the whole job is new to this store and the count may be old.
    """
    job = [label for label in labels if label in ("cluster", "namespace", "job")]
    born = (
        f"{series} > 0\nunless last_over_time({series}[5m] offset 2m)\nand {on(job)} up offset 2m"
    )
    return by("sum", labels, join("or", born, f"increase({series}[2m])"))


def failure_share(failures: str, attempts: str, at_least: int, share: float) -> str:
    return f"({failures} >= {at_least})\n/\n({attempts} > 0)\n> {number(share)}"
