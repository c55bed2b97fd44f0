"""Hands every worker's samples to prometheus-client. Workers are never summed."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Any

from prometheus_client.exposition import choose_encoder
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.samples import Exemplar, Sample

from stallwatch._serving.workers import Answer
from stallwatch.catalog import BUCKETS, METRICS, WORKER_LABELS, WORKER_UP

_BOUNDS = (*map(str, BUCKETS), "+Inf")


class WorkersCollector:
    def __init__(self, gather: Callable[[], Iterable[Answer]]) -> None:
        self._gather = gather

    def describe(self) -> Iterable[Family]:
        return _empty_families().values()

    def collect(self) -> Iterable[Family]:
        families = _empty_families()
        for answer in self._gather():
            worker = (answer.service_name, str(answer.worker))
            up = (WORKER_UP.name, (), int(answer.data is not None))
            rows: list[Any] = [*(answer.data or ()), up]
            for name, values, value in rows:
                # A service that shares the port may run another version of stallwatch.
                metric = METRICS.get(name)
                if metric is None or len(values) != len(metric.labels):
                    continue
                labels = dict(zip(WORKER_LABELS + metric.labels, (*worker, *values), strict=True))
                if metric.type == "histogram":
                    families[name].samples.extend(_histogram(name, labels, *value))
                else:
                    families[name].samples.append(Sample(name, labels, value))
        return [family for family in families.values() if family.samples]


def render(answers: list[Answer], accept: str) -> tuple[bytes, str]:
    """The body and content type for a scrape. Exemplars need OpenMetrics."""
    encode, content_type = choose_encoder(accept)
    return encode(WorkersCollector(lambda: answers)), content_type


def _empty_families() -> dict[str, Family]:
    return {
        name: Family(name.removesuffix("_total"), metric.help, metric.type)
        for name, metric in METRICS.items()
    }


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
