"""What stallwatch costs off the request's path: scrapes, its own threads, and memory."""

import gzip
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import mean, median
from types import SimpleNamespace

from prometheus_client import Metric
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from benchmarks.crowd import SLOTS
from benchmarks.harness import Child, Lab, Table
from tests.support import Scrape, eventually, free_port

POOLS, WAITERS = 20, 5_000


@contextmanager
def crowd(
    lab: Lab,
    pools: int,
    waiters: int = 0,
    side_port: int | None = None,
    contender: str = "stallwatch",
) -> Iterator[Child]:
    settings = lab.size({}, {"STALLWATCH_STALL_AFTER": "0.5"})
    with lab.start(
        contender, "benchmarks.crowd", traced=True, settings=settings, side_port=side_port
    ) as child:
        child.ask("make_pools", pools)
        if waiters:
            child.ask("fill", waiters)
        yield child


def wait_for_stall(child: Child) -> None:
    eventually(lambda: child.ask("stalls"), timeout=60, interval=0.5)


def scrape(lab: Lab) -> Table:
    yield (
        *("Workers", "Pools in each", "Waiters in each", "Series"),
        *("Busiest worker", "All workers", "Busiest, first scrape", "prometheus-client", "Ratio"),
    )
    full = [(1, POOLS, WAITERS), (1, POOLS * 10, WAITERS * 10), (16, POOLS, WAITERS)]
    for workers, pools, waiters in lab.size(full, [(2, 2, 10)]):
        with ExitStack() as stack:
            port = free_port()
            children = [
                stack.enter_context(crowd(lab, pools, waiters, port)) for _ in range(workers)
            ]
            wait_for_stall(children[-1])
            costs, families = [], []
            for _ in range(lab.size(15, 1)):
                before = [child.cpu() for child in children]
                text = children[0].scrape()
                used = [child.cpu() - cpu for child, cpu in zip(children, before, strict=True)]
                families = families or list(text_string_to_metric_families(text))
                costs.append((max(used), sum(used), _cost_of_writing(families)))
            seen = Scrape(text)
            pending = seen.value("pool_pending")
            children[0].require(pending == workers * waiters, f"the scrape has {pending} waiters")
        counts = (workers, pools, waiters, len(seen.samples))
        busiest, total, library = map(median, zip(*costs, strict=True))
        times = (f"{each * 1e3:.1f} ms" for each in (busiest, total, costs[0][0], library))
        yield *(f"{each:,}" for each in counts), *times, f"{busiest / library:.2f}x"


def _cost_of_writing(families: list[Metric]) -> float:
    """For prometheus-client to write and compress these series, which it has ready."""
    began = time.thread_time()
    gzip.compress(generate_latest(SimpleNamespace(collect=lambda: families)), 1)
    return time.thread_time() - began


def background(lab: Lab) -> Table:
    """All of the process's CPU, with tracing on. The application itself does nothing.

    There is no peer to take turns with, so several periods show how much a busy host adds.
    """
    yield "State", "Pools", "Waiters", "Share of a core", "Range"
    full = [(1, 0), (POOLS, 0), (1, WAITERS), (POOLS, WAITERS), (POOLS, WAITERS * 10)]
    cases = lab.size(full, [(1, 0), (1, 10)])
    with ExitStack() as stack:
        children = [stack.enter_context(crowd(lab, *case)) for case in cases]
        wait_for_stall(children[-1])
        periods = [_shares(children, lab.size(10, 0.1)) for _ in range(lab.size(12, 1))]
    for (pools, waiters), shares in zip(cases, zip(*periods, strict=True), strict=True):
        shown = (f"{mean(shares):.2%}", f"{min(shares):.2%} to {max(shares):.2%}")
        yield "Stalled" if waiters else "Idle", str(pools), f"{waiters:,}", *shown


def _shares(children: list[Child], seconds: float) -> list[float]:
    before = [child.cpu() for child in children]
    time.sleep(seconds)
    return [(child.cpu() - cpu) / seconds for child, cpu in zip(children, before, strict=True)]


def memory(lab: Lab) -> Table:
    """Each lease is in a tool call of its own, and each waiter in a request too. Tracing is on."""
    yield "Measure", "Result"
    step, steps = lab.size(25_000, 100), 40
    # The watchdog's histories fill for five minutes, whatever the load. The twin shows that part.
    with crowd(lab, POOLS) as busy, crowd(lab, POOLS) as twin:
        sizes = {busy: step, twin: step // 100}
        for count in (steps // 2, steps):
            before = {child: child.memory() for child in sizes}
            for child, size in [*sizes.items()] * count:
                child.ask("lease", size)
        for child, size in sizes.items():
            growth = (child.memory() - before[child]) / 1024
            yield f"Growth over {size * steps:,} leases", f"{growth:,.0f} KiB"
    for waiters in lab.size((WAITERS, WAITERS * 10), (10,)):
        with crowd(lab, 1, contender="bare") as bare, crowd(lab, 1) as ours:
            # The exporter is imported once there is a span, and is no part of a waiter.
            time.sleep(lab.size(1.5, 0))
            added = ours.ask("bytes_to_fill", waiters) - bare.ask("bytes_to_fill", waiters)
        yield f"Added for each of {waiters:,} waiters", f"{added / (waiters + SLOTS):,.0f} bytes"
