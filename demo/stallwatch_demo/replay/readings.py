"""The part of /metrics that the demo shows and judges by."""

from collections import defaultdict
from dataclasses import dataclass, field

from prometheus_client.parser import text_string_to_metric_families

from stallwatch import catalog
from stallwatch.catalog import Metric

_WANTED = (
    catalog.POOL_LIMIT,
    catalog.POOL_LEASED,
    catalog.POOL_PENDING,
    catalog.POOL_WAITER_SECONDS,
    catalog.STALL_INFO,
    catalog.STALL_SECONDS,
    catalog.BREAKER_STATE,
    catalog.RETRY_CALLS,
    catalog.RETRY_ATTEMPTS,
    catalog.PROCESS_CPU_SECONDS,
)
_PREFIXES = tuple(f"{metric}{{" for metric in _WANTED)


@dataclass(frozen=True, order=True)
class PoolId:
    service: str
    kind: str
    name: str

    @classmethod
    def of(cls, labels: dict[str, str]) -> "PoolId":
        return cls(labels["service_name"], labels["kind"], labels["pool"])


@dataclass(frozen=True)
class Pool:
    limit: int | None
    leased: int
    pending: int


@dataclass(frozen=True)
class Stall:
    pool: PoolId
    cause: str
    holder: str
    target: str
    site: str


@dataclass(frozen=True)
class Reading:
    series: dict[str, list[tuple[dict[str, str], float]]] = field(default_factory=dict)

    def select(self, metric: Metric, **wanted: str) -> list[tuple[dict[str, str], float]]:
        series = self.series.get(metric.name, [])
        return [(labels, value) for labels, value in series if wanted.items() <= labels.items()]

    def total(self, metric: Metric, **wanted: str) -> float:
        return sum(value for _, value in self.select(metric, **wanted))

    def by_pool(self, metric: Metric) -> dict[PoolId, float]:
        # The demo's services have one worker each, so a pool has one series.
        return {PoolId.of(labels): value for labels, value in self.select(metric)}

    @property
    def pools(self) -> dict[PoolId, Pool]:
        limits, pending = self.by_pool(catalog.POOL_LIMIT), self.by_pool(catalog.POOL_PENDING)
        return {
            pool: Pool(
                int(limits[pool]) if pool in limits else None, int(leased), int(pending[pool])
            )
            for pool, leased in sorted(self.by_pool(catalog.POOL_LEASED).items())
        }

    @property
    def stalls(self) -> list[Stall]:
        parts = ("cause", "holder", "target", "site")
        return [
            Stall(PoolId.of(labels), *(labels.get(part, "") for part in parts))
            for labels, value in self.select(catalog.STALL_INFO)
            if value
        ]

    @property
    def breakers(self) -> dict[str, str]:
        states = self.select(catalog.BREAKER_STATE)
        return {labels["breaker"]: labels["state"] for labels, current in states if current}


def parse(*texts: str) -> Reading:
    # Most lines are histogram buckets, and parsing them every second would be most of our CPU.
    lines = (line for text in texts for line in text.splitlines() if line.startswith(_PREFIXES))
    series = defaultdict(list)
    for family in text_string_to_metric_families("\n".join(lines)):
        for sample in family.samples:
            series[sample.name].append((sample.labels, sample.value))
    return Reading(dict(series))
