"""Whether a replay went as its incident describes. This decides the exit code."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from stallwatch import catalog
from stallwatch_demo.load import Figures
from stallwatch_demo.replay.report import Report, names_the_pool


class Check(NamedTuple):
    claim: str
    holds: bool


def checks(report: Report) -> list[Check]:
    return list(_fixed(report) if report.fixed else _broken(report))


def _is_served(figures: Figures) -> bool:
    """By the measure of StallwatchRequestsFailing."""
    return figures.requests > 0 and figures.errors <= 0.05 * figures.requests


def _broken(report: Report) -> Iterator[Check]:
    answer = report.incident.answer
    yield Check(
        "It was healthy before the fault",
        _is_served(report.before.figures) and not report.fault.reading.stalls,
    )
    yield Check(
        f"The {answer.kind} pool of {answer.service} is {answer.cause}, held by {answer.holder}",
        report.root is not None,
    )
    yield from _PARTICULARS[report.incident.name](report)
    yield Check(
        "A trace shows a request waiting for a pool", any(span.pool for span in report.trace)
    )
    if report.monitored:
        yield Check(
            "A page named that pool, the cause and the holder",
            any(
                answer.cause in page.text and answer.holder in page.text
                for page in report.pages
                if names_the_pool(page, report.incident)
            ),
        )
        # Alertmanager sends a group again when it changes. To a pager, that is the same incident.
        incidents = {page.group: page.service for page in report.pages}
        yield Check(
            "No service got more than one page", len(incidents) == len(set(incidents.values()))
        )
    yield Check("It recovered", _is_served(report.after.figures) and not report.end.reading.stalls)


def _fixed(report: Report) -> Iterator[Check]:
    yield Check("Requests were answered during the fault", _is_served(report.during.figures))
    yield Check(
        "Nothing but a bulkhead stalled",
        all(stall.pool.kind == "bulkhead" for stall in report.stalls),
    )
    if report.monitored:
        warning = report.incident.warning
        yield Check(
            f"{warning} raised a warning",
            any(
                (a.name, a.severity, a.state) == (warning, "warning", "firing")
                for a in report.alerts
            ),
        )
        yield Check(
            "No critical alert was firing or pending, and nobody was paged",
            not report.pages and all(alert.severity != "critical" for alert in report.alerts),
        )


def _slow_tool(report: Report) -> Iterator[Check]:
    yield Check(
        "The request threads are stuck behind it: other_pool",
        any(
            (s.pool.kind, s.cause) == ("threads", "other_pool") for s in report.worst.reading.stalls
        ),
    )


def _tiny_pool(report: Report) -> Iterator[Check]:
    yield Check(
        "The limit that it names is the 2 per host, not the 20 in all",
        report.root is not None and report.worst.reading.pools[report.root.pool].limit == 2,
    )


def _retry_storm(report: Report) -> Iterator[Check]:
    ages = report.worst.reading.by_pool(catalog.STALL_SECONDS)
    yield Check(
        "That pool stalled first",
        report.root is not None and max(ages, key=ages.__getitem__) == report.root.pool,
    )
    calls = report.growth(catalog.RETRY_CALLS, service_name="inventory")
    attempts = report.growth(catalog.RETRY_ATTEMPTS, service_name="inventory")
    amplification = attempts / calls if calls else 0
    yield Check(
        f"Retries multiplied inventory's calls by nearly 6 (measured: {amplification:.1f})",
        5 <= amplification <= 6.5,
    )
    yield Check(
        "One trace crosses all three services",
        {span.service for span in report.trace} == set(report.incident.services),
    )


def _noisy_neighbour(report: Report) -> Iterator[Check]:
    callback = "route:POST /callbacks/{payment}"
    yield Check(
        "The payment callback is among the waiters",
        report.growth(catalog.POOL_WAITER_SECONDS, kind="redis", waiter=callback) > 1,
    )
    yield Check(
        "After it healed, `stallwatch why` still names the export",
        report.incident.answer.holder in report.why_afterwards,
    )


_PARTICULARS: dict[str, Callable[[Report], Iterator[Check]]] = {
    "slow-tool": _slow_tool,
    "tiny-pool": _tiny_pool,
    "retry-storm": _retry_storm,
    "noisy-neighbour": _noisy_neighbour,
}
