"""The child that repeats an operation: as it is, or inside hand-written metrics."""

import inspect
import threading
import time
from collections.abc import Callable
from typing import Any

from benchmarks.answering import answer
from benchmarks.operations import OPERATIONS, Operation

LABELS = {"kind": "bulkhead", "pool": "stock"}

_ready: dict[tuple[str, str], Operation] = {}


Metrics = tuple[Callable[[], float], Callable[[float], None]]
"""What to call before an operation, which gives the time of the grant, and after it."""


def with_opentelemetry() -> Metrics:
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader

    meter = MeterProvider([InMemoryMetricReader()]).get_meter("benchmark")
    pending, leased = (meter.create_up_down_counter(name).add for name in ("pending", "leased"))
    wait, hold = (meter.create_histogram(name).record for name in ("wait", "hold"))

    def take() -> float:
        asked = time.perf_counter()
        pending(1, LABELS)
        granted = time.perf_counter()
        pending(-1, LABELS)
        wait(granted - asked, LABELS)
        leased(1, LABELS)
        return granted

    def give_back(granted: float) -> None:
        leased(-1, LABELS)
        hold(time.perf_counter() - granted, LABELS)

    return take, give_back


def with_prometheus() -> Metrics:
    from prometheus_client import Gauge, Histogram

    def make(cls: Callable[..., Any], name: str) -> Any:
        return cls(name, name, list(LABELS), registry=None).labels(**LABELS)

    pending, leased = make(Gauge, "pending"), make(Gauge, "leased")
    wait, hold = make(Histogram, "wait"), make(Histogram, "hold")

    def take() -> float:
        asked = time.perf_counter()
        pending.inc()
        granted = time.perf_counter()
        pending.dec()
        wait.observe(granted - asked)
        leased.inc()
        return granted

    def give_back(granted: float) -> None:
        leased.dec()
        hold.observe(time.perf_counter() - granted)

    return take, give_back


def inside(metrics: Metrics, operation: Operation) -> Operation:
    take, give_back = metrics

    def measured() -> None:
        granted = take()
        operation()
        give_back(granted)

    async def measured_async() -> None:
        granted = take()
        await operation()
        give_back(granted)

    return measured_async if inspect.iscoroutinefunction(operation) else measured


_METRICS = {"opentelemetry": with_opentelemetry, "prometheus": with_prometheus}


async def repeat(title: str, count: int, threads: int, metrics: str) -> float:
    """The process's CPU seconds for one operation."""
    if (title, metrics) not in _ready:
        made = OPERATIONS[title]()
        made = await made if inspect.iscoroutine(made) else made
        _ready[title, metrics] = inside(_METRICS[metrics](), made) if metrics else made
    operation = _ready[title, metrics]

    def loop() -> None:
        for _ in range(count):
            operation()

    began = time.process_time()
    if inspect.iscoroutinefunction(operation):
        for _ in range(count):
            await operation()
    elif threads == 1:
        loop()
    else:
        crowd = [threading.Thread(target=loop) for _ in range(threads)]
        for thread in crowd:
            thread.start()
        for thread in crowd:
            thread.join()
    return (time.process_time() - began) / (count * threads)


async def counted() -> int:
    """Everything that stallwatch has counted so far."""
    import stallwatch

    seen = stallwatch.snapshot()
    return (
        sum(pool.acquired for pool in seen.pools)
        + sum(each.count for tool in seen.tools for each in tool.durations.values())
        + sum(sum(breaker.calls.values()) for breaker in seen.breakers)
        + sum(retry.calls for retry in seen.retries)
        + sum(request.duration.count for request in seen.requests)
    )


if __name__ == "__main__":
    answer(repeat, counted)
