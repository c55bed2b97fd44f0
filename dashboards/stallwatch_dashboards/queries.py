"""PromQL building blocks: the filters, grouping by service, the worst few, and honest zeros."""

from dataclasses import dataclass, replace

from stallwatch import catalog
from stallwatch.catalog import Metric
from stallwatch_alerts.config import Config

JOB = 'job=~"$job"'
SERVICE = 'service_name=~"$service"'
INSTANCE = 'instance=~"$instance"'
POOL = 'pool=~"$pool"'
ANY_JOB = 'job=~".+"'
FIRING = 'alertstate="firing"'

# A service in two clusters, namespaces or jobs is two services.
SERVICE_LABELS = Config().service_labels
PLACE = ", ".join(SERVICE_LABELS)
# Legends have no room for the job, which tables show.
PLACE_QUOTED = ", ".join(f'"{label}"' for label in SERVICE_LABELS if label != "job")

MOST_SERIES = 8
NONE = "none"


@dataclass(frozen=True)
class Grouped:
    """An expression with one series for each service and value of `by`. It formats as PromQL."""

    expr: str
    by: tuple[str, ...]

    def __str__(self) -> str:
        return self.expr

    @property
    def labels(self) -> str:
        return _labels(self.by)


def _labels(by: tuple[str, ...]) -> str:
    return ", ".join((PLACE, *by))


def select(metric: Metric, *matchers: str, suffix: str = "") -> str:
    """The metric's series that the dashboard's variables let through."""
    pool = [POOL] if "pool" in metric.labels else []
    return f"{metric}{suffix}{{{', '.join([JOB, SERVICE, INSTANCE, *pool, *matchers])}}}"


def rate(metric: Metric, *matchers: str, suffix: str = "") -> str:
    return f"rate({select(metric, *matchers, suffix=suffix)}[$__rate_interval])"


def share_of_time(seconds: Metric) -> str:
    """Jitter in the time of a scrape can push the bare rate past 100%."""
    return f"clamp_max({rate(seconds)}, 1)"


def finished(histogram: Metric, *matchers: str) -> str:
    """Observations per second."""
    return rate(histogram, *matchers, suffix="_count")


def one_of(label: str, *values: str) -> str:
    return f'{label}=~"{"|".join(values)}"'


def total(expr: str, *by: str) -> Grouped:
    return Grouped(f"sum by ({_labels(by)}) ({expr})", by)


def worst(expr: str, *by: str) -> Grouped:
    """The highest worker's value, which a mean over workers would hide."""
    return Grouped(f"max by ({_labels(by)}) ({expr})", by)


def above_zero(series: Grouped) -> Grouped:
    return replace(series, expr=f"{series} > 0")


def ratio(part: Grouped, whole: Grouped) -> Grouped:
    """Zero where only the part is missing, and a gap where the whole is zero."""
    return replace(whole, expr=f"({part} or 0 * {whole}) / ({whole} > 0)")


def p99(histogram: Metric, *by: str) -> Grouped:
    buckets = total(rate(histogram, suffix="_bucket"), *by, "le")
    # With no observations the quantile is NaN, which `>= 0` turns into a gap.
    return Grouped(f"histogram_quantile(0.99, {buckets}) >= 0", by)


def mean(histogram: Metric, *by: str) -> Grouped:
    seconds = total(rate(histogram, suffix="_sum"), *by)
    return Grouped(f"{seconds} / ({total(finished(histogram), *by)} > 0)", by)


def within_step(selector: str) -> str:
    """The gauge's peak since the previous point, so a short event survives a long time range."""
    return f"(max_over_time({selector}[$__interval]) or {selector})"


def over_range(function: str, expr: Grouped | str) -> str:
    """One value per series for the whole time range, the same at every point of a graph."""
    return f"{function}_over_time(({expr})[$__range:$__interval] @ end())"


def top(series: Grouped, rank: str | None = None, count: int = MOST_SERIES) -> Grouped:
    """The series that rank highest, by default by their peak.

    A bare `topk` chooses anew at each point, which draws broken lines and an unbounded legend.
    """
    chosen = f"topk({count}, {rank or over_range('max', series)})"
    return replace(series, expr=f"({series}) and on ({series.labels}) {chosen}")


def labelled(expr: str, **labels: str) -> str:
    for label, value in labels.items():
        expr = f'label_replace({expr}, "{label}", "{value}", "", "")'
    return expr


def named(series: Grouped) -> str:
    """Add the label `name`, for legends. A legend template cannot skip a label that is absent."""
    expr = f'label_join({series}, "name", " ", {PLACE_QUOTED})'
    if not series.by:
        return expr
    parts = ", ".join(f'"{label}"' for label in series.by)
    return f'label_join({expr}, "name", " · ", "name", {parts})'


def or_zero(expr: str, **labels: str) -> str:
    """Zero when the result is empty, but only while workers report: silence is not health.

    The zero for a rate is itself a rate, so a window too short for the scrape interval shows as
    missing data and not as "no errors".
    """
    is_rate = "$__rate_interval" in expr
    witness = rate(catalog.PROCESS_CPU_SECONDS) if is_rate else f"{select(catalog.WORKER_UP)} == 1"
    return f"({expr}) or on () {labelled(f'0 * count({witness})', **labels)}"
