"""Template pieces that fetch the answer when an alert is evaluated.

The diagnosis is looked up instead of joined into the alert's labels, so that a change of holder or
cause rewords the alert and does not start another. Only what both Prometheus and vmalert offer is
used, and label values enter queries through `%q`.
"""

from collections.abc import Sequence

from stallwatch import catalog
from stallwatch_alerts.config import Config
from stallwatch_alerts.promql import duration
from stallwatch_alerts.rules.counters import TWO_SCRAPES

_DIAGNOSIS = "kind, pool, cause, holder, target, site"


def preamble(labels: Sequence[str], variable: str = "$this") -> str:
    """Sets a variable to matchers for the alert's own `labels`."""
    pattern = ",".join(f"{label}=%q" for label in labels)
    # In vmalert, `$labels.cluster` is nil when there is no such label; `index` gives "".
    values = " ".join(f'(index $labels "{label}")' for label in labels)
    return f"{{{{ {variable} := printf `{pattern}` {values} -}}}}\n"


def each(query: str, body: str, otherwise: str = "", matchers: str = "$this") -> str:
    """`body` for each result of `query`, in which `{}` selects by `matchers`."""
    pattern = query.replace("{}", "{%[1]s}").replace("{,", "{%[1]s,")
    fallback = f"{{{{ else }}}}{otherwise}" if otherwise else ""
    return f"{{{{ range query\n  (printf `{pattern}` {matchers})\n}}}}{body}{fallback}{{{{ end }}}}"


def latest(metric: object) -> str:
    return f"last_over_time({metric}{{}}[{TWO_SCRAPES}])"


def stall(config: Config, *filters: str) -> str:
    """The diagnosis that most workers give, or gave lately if the stall has just healed."""
    selectors = [
        f"{catalog.STALL_INFO}{{{f',{extra}' if extra else ''}}}" for extra in filters or [""]
    ]
    lately = f"count_over_time({selectors[-1]}[{duration(config.hold + 150)}])"
    return " or on () ".join(f"topk(1, sum by ({_DIAGNOSIS}) ({s}))" for s in (*selectors, lately))


COUNT = '{{ printf "%.0f" .Value }}'
WORKER = (
    "{{ with .Labels.instance }}{{ . }}{{ end }}{{ with .Labels.worker }} worker {{ . }}{{ end }}"
)
HOLDER = (
    "{{ with .Labels.holder }}, held by {{ . }}{{ end }}"
    "{{ with .Labels.target }}, calling {{ . }}{{ end }}"
    "{{ with .Labels.site }}, at {{ . }}{{ end }}"
)
CAUSE = "{{ .Labels.cause }}" + HOLDER


def occupancy(worst: object) -> str:
    """ "20 of 20 leased, 37 pending", on the worker where the metric `worst` is highest."""

    def gauge(metric: object, text: str) -> str:
        return each(f"max({latest(metric)})", text, matchers="$worker")

    return each(
        f"topk(1, {latest(worst)})",
        "{{ $worker := printf `%s,instance=%q,worker=%q` $this "
        '(index .Labels "instance") (index .Labels "worker") }}'
        + gauge(catalog.POOL_LEASED, f": {COUNT}")
        + gauge(catalog.POOL_LIMIT, f" of {COUNT}")
        + " leased"
        + gauge(catalog.POOL_PENDING, f", {COUNT} pending"),
    )


def main_holder() -> str:
    leases = f"topk(1, sum by (holder, target) ({latest(catalog.POOL_HOLDER_LEASES)}) > 0)"
    target = "{{ with .Labels.target }}, calling {{ . }}{{ end }}"
    return each(leases, " Top holder: {{ .Labels.holder }}" + target + ".")


def pool_diagnosis(config: Config) -> str:
    """The pool's cause. For a pool that is stuck behind another, that one's too."""
    root = each(
        stall(config, 'cause!="other_pool"'),
        f": {CAUSE}",
        matchers="(printf `%s,pool=%q` $service (index .Labels `target`))",
    )
    behind = " Stuck behind pool {{ .Labels.target }}" + root + "."
    known = (
        '{{ if eq .Labels.cause "other_pool" }}'
        + behind
        + "{{ else }}"
        + f" Cause: {CAUSE}."
        + "{{ end }}"
    )
    unknown = " No diagnosis yet." + main_holder()
    return preamble(config.service_labels, "$service") + each(stall(config), known, unknown)


def root_stall(config: Config) -> str:
    """The stall that best explains a whole service's trouble. Bulkheads often queue harmlessly."""
    root = 'cause!="other_pool"'
    return stall(config, f'{root},kind!~"bulkhead|{catalog.TOOL_KIND}"', root)
