"""Hands every worker's samples to prometheus-client. Workers are never summed."""

from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import accumulate
from typing import Any

from prometheus_client.metrics_core import Metric as Family
from prometheus_client.samples import Exemplar, Sample

from stallwatch._serving.samples import with_worker_up
from stallwatch._serving.workers import Answer
from stallwatch.catalog import BUCKETS, METRICS, WORKER_LABELS, Metric

_BOUNDS = (*map(str, BUCKETS), "+Inf")

Series = tuple[tuple[str, ...], str, Any]
"""The service's name with the metric's own label values, the worker, and a sample's value."""


class WorkersCollector:
    def __init__(self, gather: Callable[[], Iterable[Answer]]) -> None:
        self._gather = gather

    def describe(self) -> Iterable[Family]:
        return [family(metric, ()) for metric in METRICS.values()]

    def collect(self) -> Iterable[Family]:
        found: dict[str, list[Series]] = {name: [] for name in METRICS}
        for service, worker, data in self._gather():
            for name, labels, value in with_worker_up(data):
                buckets = 0 if isinstance(value, int | float) else len(value[0])
                if is_in_catalog(name, labels, buckets):
                    found[name].append(((service, *labels), str(worker), value))
        return [family(METRICS[name], series) for name, series in found.items() if series]


def is_in_catalog(name: str, labels: Sized, buckets: int) -> bool:
    """A service that shares the port may run another version of stallwatch."""
    if (metric := METRICS.get(name)) is None:
        return False
    expected = len(_BOUNDS) if metric.type == "histogram" else 0
    return buckets == expected and len(labels) == len(metric.labels)


def family(metric: Metric, series: Iterable[Series]) -> Family:
    made = Family(metric.name.removesuffix("_total"), metric.help, metric.type)
    for (service, *values), worker, value in series:
        labels = dict(zip(WORKER_LABELS + metric.labels, (service, worker, *values), strict=True))
        if metric.type == "histogram":
            made.samples.extend(_histogram(metric.name, labels, *value))
        else:
            made.samples.append(Sample(metric.name, labels, value))
    return made


def _histogram(
    name: str, labels: dict[str, str], counts: list[int], total: float, exemplars: list[Any]
) -> Iterator[Sample]:
    examples = {
        bucket: Exemplar({"trace_id": trace_id}, seconds, timestamp)
        for bucket, (trace_id, seconds, timestamp) in exemplars
    }
    for bucket, (bound, count) in enumerate(zip(_BOUNDS, accumulate(counts), strict=False)):
        yield Sample(f"{name}_bucket", {**labels, "le": bound}, count, None, examples.get(bucket))
    yield Sample(f"{name}_count", labels, sum(counts))
    yield Sample(f"{name}_sum", labels, total)
