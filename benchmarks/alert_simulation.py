"""Simulated queues, run through the shipped rules and through `pending > 0, for: 1m` by promtool.

    python -m benchmarks.alert_simulation [healthy] [incidents] [envelope] [--hours H] [--trials N]

A page is an unbroken time during which a service has a critical alert firing.
"""

import argparse
import json
import random
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.alert_queues import NEVER, Load, Pool, simulate
from stallwatch import catalog
from stallwatch_alerts import files
from stallwatch_alerts.config import Config
from tests.alerts.scenario import STEP, alert_states, runs, selector
from tests.support import ROOT

SHIPPED = ROOT / "alerts/rules/stallwatch.rules.yml"
PLAIN = {"alert": "Plain", "expr": f"{catalog.POOL_PENDING} > 0", "for": "1m"}
FAULT_AT, TRIAL = 300, 1200


@dataclass(frozen=True)
class Service:
    name: str
    pool: Pool
    workers: int
    load: Callable[[int, float], Load]
    """By worker and time."""
    scrape: int = STEP


def steady(size: int, share: float, workers: int, hold: float = 2, scrape: int = STEP) -> Service:
    name = (
        f"pool {size}, {share:.0%} load, {hold:g} s holds, {workers} worker(s), {scrape} s scrape"
    )
    load = Load(share)
    return Service(name, Pool(size, hold), workers, lambda worker, t: load, scrape)


HEALTHY = [steady(2, 0.5, 50), steady(10, 0.7, 50)]
ENVELOPE = [
    steady(2, 0.5, 1),
    steady(2, 0.5, 1, scrape=60),
    steady(10, 0.7, 1),
    steady(2, 0.7, 1),
    steady(2, 0.7, 10),
    steady(10, 0.9, 1),
    steady(10, 0.9, 10),
    steady(10, 0.7, 1, hold=20),
    steady(2, 0.5, 10, hold=20),
]
# The pool, its usual load, its load in the incident, and how many of 50 workers that hits.
INCIDENTS = {
    "hang": (Pool(10), Load(0.7), Load(0.7, NEVER), 50),
    "fourfold slowdown": (Pool(10), Load(0.7), Load(0.7, 4), 50),
    "one wedged worker in 50": (Pool(10), Load(0.7), Load(0.7, NEVER), 1),
    "fail-fast pool at 110%": (Pool(10, fails_fast=True), Load(0.4), Load(1.1), 50),
}


def incident(name: str, trial: int, start: float) -> Service:
    pool, usual, faulty, hit = INCIDENTS[name]
    return Service(
        f"{name} {trial}",
        pool,
        50,
        lambda worker, t: faulty if worker < hit and t >= start else usual,
    )


def scraped(service: Service, length: int) -> Iterator[dict[str, str]]:
    for worker in range(service.workers):
        seed = f"{service.name}/{worker}"
        metrics = simulate(service.pool, lambda t, w=worker: service.load(w, t), length, seed)
        # promtool evaluates at the instant of a sample; a real sample is up to a step old by then.
        age = random.Random(f"{seed}/phase").uniform(0, STEP)
        labels = {
            "job": "app",
            "service_name": service.name,
            "instance": str(worker),
            "worker": "0",
        }
        named = {selector(catalog.WORKER_UP, labels): lambda t: 1.0}
        for name, metric in metrics.items():
            reason = {"reason": "rejected"} if name == catalog.POOL_FAILED.name else {}
            named[selector(name, {**labels, "kind": "http", "pool": "tools", **reason})] = metric
        for series, value in named.items():
            cells = (
                "_" if t % service.scrape else f"{value(max(t - age, 0)):.3f}"
                for t in range(0, length + 1, STEP)
            )
            yield {"series": series, "values": " ".join(cells)}


def alerts(
    services: list[Service], length: int, rules: str
) -> dict[tuple[str, str], list[tuple[int, int]]]:
    """Each service's unbroken times of firing, for `critical`, `warning` and the `plain` rule."""
    states = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "ours.yml").write_text(rules)
        (folder / "plain.yml").write_text(json.dumps({"groups": [{"name": "p", "rules": [PLAIN]}]}))
        # One at a time, since promtool refuses a query of over 10,000 samples.
        for service in services:
            series = list(scraped(service, length))
            states |= alert_states(folder, sorted(folder.glob("*.yml")), series, length)
    firing: dict[tuple[str, str], list[int]] = defaultdict(list)
    for key, times in states.items():
        labels = dict(key)
        if labels.get("alertstate") == "firing":
            firing[labels["service_name"], labels.get("severity", "plain")] += times
    return defaultdict(list, {key: runs(times) for key, times in firing.items()})


def quiet_days(services: list[Service], hours: float, *, tuned: bool) -> None:
    length = round(hours * 3600)
    found = alerts(services, length, SHIPPED.read_text())
    columns = {
        "Plain rule": (found, "plain"),
        "Pages": (found, "critical"),
        "Warnings": (found, "warning"),
    }
    if tuned:
        config = Config.model_validate({"thresholds": {"pending_for": "5m"}})
        patient = alerts(services, length, files(config)["stallwatch.rules.yml"])
        columns["Pages with `pending_for: 5m`"] = (patient, "critical")
    print(f"\n| In {hours:g} hours | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for service in services:
        counts = (str(len(result[service.name, kind])) for result, kind in columns.values())
        print(f"| {service.name} | {' | '.join(counts)} |", flush=True)


def incidents(trials: int) -> None:
    print("\n| Incident | Pages | Median (worst) | Plain rule: pages | Median (worst) |")
    print("|---|---|---|---|---|")
    for name in INCIDENTS:
        starts = [FAULT_AT + STEP * trial / trials for trial in range(trials)]
        services = [incident(name, trial, start) for trial, start in enumerate(starts)]
        found, cells = alerts(services, TRIAL, SHIPPED.read_text()), [name]
        for kind in ("critical", "plain"):
            pages = [found[service.name, kind] for service in services]
            delays = [
                page[-1][0] - start for page, start in zip(pages, starts, strict=True) if page
            ]
            cells.append(" or ".join(map(str, sorted({len(page) for page in pages}))))
            cells.append(
                f"{statistics.median(delays):.0f} s ({max(delays):.0f} s)" if delays else ""
            )
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="healthy, incidents or envelope; all by default")
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--trials", type=int, default=20)
    arguments = parser.parse_args()
    parts: dict[str, Callable[[], None]] = {
        "healthy": lambda: quiet_days(HEALTHY, arguments.hours, tuned=False),
        "incidents": lambda: incidents(arguments.trials),
        "envelope": lambda: quiet_days(ENVELOPE, arguments.hours, tuned=True),
    }
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {min(unknown)}")
    for part in arguments.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
