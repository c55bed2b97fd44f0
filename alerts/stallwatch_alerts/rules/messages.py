"""What each alert says: a one-line `summary` with the answer, and a `description` of what to do.

`role` orders the alerts in a page: the `root` pool, the pools `behind` it, then each `symptom`.
"""

from collections.abc import Sequence

from stallwatch import catalog
from stallwatch_alerts.config import Config
from stallwatch_alerts.promql import quote
from stallwatch_alerts.rules import lookups
from stallwatch_alerts.rules.lookups import CAUSE, COUNT, WORKER, each, latest

_SERVICE = "{{ or $labels.service_name $labels.job }}"
_POOL = _SERVICE + ": pool {{ $labels.pool }} ({{ $labels.kind }})"
_SHARE = "{{ $value | humanizePercentage }}"
_NUMBER = '{{ printf "%.0f" $value }}'
_SITE = "{{ with .Labels.site }} at {{ . }}{{ end }}"
_VARIABLES = {"job": "job", "service_name": "service", "pool": "pool"}


def literal(text: str) -> str:
    """Config text, kept from being run as a template."""
    return f"{{{{ {quote(text)} }}}}" if "{{" in text else text


def _annotations(
    config: Config,
    labels: Sequence[str],
    dashboard: str,
    *,
    filters: Sequence[str] = ("job", "service_name"),
    **texts: str,
) -> dict[str, str]:
    preamble = lookups.preamble((*config.service_labels, *labels))
    variables = "".join(
        f"{{{{ with $labels.{label} }}}}&var-{_VARIABLES[label]}={{{{ urlquery . }}}}{{{{ end }}}}"
        for label in filters
    )
    link = f"{literal(config.grafana_url or '')}/d/stallwatch-{dashboard}?from=now-1h{variables}"
    written = {key: preamble + text if "$this" in text else text for key, text in texts.items()}
    return written | {"role": written.get("role", "symptom"), "dashboard_url": link}


def _about_a_pool(config: Config, **texts: str) -> dict[str, str]:
    return _annotations(config, catalog.POOL_LABELS, "pools", filters=list(_VARIABLES), **texts)


def _about_a_stall(config: Config, trouble: str, description: str) -> dict[str, str]:
    behind = '{{ if eq .Labels.cause "other_pool" "blocked_loop" }}behind{{ else }}root{{ end }}'
    guess = '{{ if eq $labels.kind "threads" }}behind{{ else }}root{{ end }}'
    numbers = lookups.occupancy(catalog.POOL_PENDING)
    return _about_a_pool(
        config,
        summary=f"{_POOL} {trouble}{numbers}.{lookups.pool_diagnosis(config)}",
        description=description,
        cause=each(lookups.stall(config), "{{ .Labels.cause }}"),
        role=each(lookups.stall(config), behind, guess),
    )


def _worst(query: str) -> str:
    return each(f"topk(1, {query})", f" Run `stallwatch why` on {WORKER}.")


def pending(config: Config, queueing: str) -> dict[str, str]:
    workers = each(
        f"count({queueing}{{}})",
        f"Callers keep waiting for a slot on {COUNT} worker(s).",
        "The queue has eased; the alert ends unless it returns.",
    )
    return _about_a_stall(config, "is stalled", workers + _worst(latest(catalog.POOL_PENDING)))


def rejecting(config: Config) -> dict[str, str]:
    return _about_a_stall(
        config,
        f"refuses {_SHARE} of callers",
        "Attempts to get a slot time out or are rejected." + _worst(latest(catalog.POOL_LEASED)),
    )


def near_limit(config: Config, over: str) -> dict[str, str]:
    workers = each(
        f"count({over}{{}})",
        f"Usage is over the threshold on {COUNT} worker(s), so a small slowdown would queue.",
        "Usage has eased; the alert ends unless it returns.",
    )
    numbers = lookups.occupancy(catalog.POOL_LEASED)
    return _about_a_pool(
        config,
        summary=f"{_POOL} stays near its limit{numbers}.{lookups.main_holder()}",
        description=workers + " `stallwatch doctor` suggests a size.",
    )


def leaking(config: Config) -> dict[str, str]:
    numbers = lookups.occupancy(catalog.POOL_LEAKED)
    site = each(lookups.stall(config, 'cause="leak"'), f" Cause: {CAUSE}.", lookups.main_holder())
    return _about_a_pool(
        config,
        summary=f"{_POOL} has leaked {_NUMBER} slot(s){numbers}.{site}",
        description="Slots are in use, but their owners are gone."
        + _worst(latest(catalog.POOL_LEAKED)),
    )


def _service_diagnosis(config: Config, otherwise: str = "") -> str:
    stalled = " Stalled: {{ .Labels.pool }} ({{ .Labels.kind }}). " + f"Cause: {CAUSE}."
    return each(lookups.root_stall(config), stalled, otherwise)


def requests_failing(config: Config) -> dict[str, str]:
    errors = f'increase({catalog.REQUEST_DURATION}_count{{,status=~"5.."}}[2m])'
    route = each(
        f"topk(1, sum by (method, route, status) ({errors}) > 0)",
        " The most common is {{ .Labels.status }} on {{ .Labels.method }} {{ .Labels.route }}.",
    )
    diagnosis = _service_diagnosis(config, " No stall has been diagnosed.")
    return _annotations(
        config,
        (),
        "overview",
        summary=f"{_SERVICE}: {_SHARE} of requests fail.{diagnosis}",
        description=f"Inbound requests are answered with 5xx.{route}",
        cause=each(lookups.root_stall(config), "{{ .Labels.cause }}"),
    )


def loop_blocked(config: Config) -> dict[str, str]:
    culprit = each(
        lookups.stall(config, f'kind="{catalog.LOOP_KIND}"'),
        f" Cause: {CAUSE}.",
        " No diagnosis yet.",
    )
    worker = each(
        f"topk(1, increase({catalog.LOOP_BLOCKED_SECONDS}{{}}[2m]))",
        f" Run `stallwatch stacks` on {WORKER}.",
    )
    return _annotations(
        config,
        (),
        "bulkheads",
        summary=f"{_SERVICE}: the event loop is blocked on {_NUMBER} worker(s).{culprit}",
        description=f"Code that does not yield holds up every request on the worker.{worker}",
        cause="blocked_loop",
        role="root",
    )


def silent(config: Config, quiet: str) -> dict[str, str]:
    count = each(f"count({quiet}{{}})", f"{COUNT} worker(s) do not answer", "workers answer again")
    names = each(f"topk(5, {quiet}{{}})", f" Silent: {WORKER}.")
    return _annotations(
        config,
        (),
        "overview",
        summary=f"{_SERVICE}: {count}.{_service_diagnosis(config)}",
        description=f"A frozen, dead or unreachable worker can raise no other alert.{names}",
    )


def breaker_open(config: Config) -> dict[str, str]:
    return _annotations(
        config,
        (),
        "bulkheads",
        summary=_SERVICE + ": breaker {{ $labels.breaker }} is open and rejects calls.",
        description=f"It rejected about {_NUMBER} call(s) in two minutes. Check the dependency.",
    )


def retry_storm(config: Config, factor: str) -> dict[str, str]:
    holder = each(f"topk(1, {latest(factor)})", ", from {{ .Labels.holder }}")
    attempts = '{{ printf "%.1f" $value }}'
    return _annotations(
        config,
        (),
        "bulkheads",
        summary=f"{_SERVICE}: retries make {attempts} attempts per call{holder}.",
        description="Retries multiply the load on a dependency that is already failing.",
    )


def call_hung(config: Config) -> dict[str, str]:
    target = "{{ with .Labels.target }}, calling {{ . }}{{ end }}"
    where = each(lookups.stall(config), _SITE + target)
    worker = each(f"topk(1, {catalog.STALL_INFO}{{}})", f" Run `stallwatch stacks` on {WORKER}.")
    return _annotations(
        config,
        catalog.POOL_LABELS,
        "tools",
        summary=_SERVICE + ": a call to tool {{ $labels.pool }} hangs" + where + ".",
        description=f"It has been open far longer than usual and receives nothing.{worker}",
        cause="hung_call",
    )


def adapter_broken(config: Config) -> dict[str, str]:
    return _annotations(
        config,
        (),
        "overview",
        summary=_SERVICE + ": stallwatch's {{ $labels.adapter }} adapter has failed.",
        description=f"On {_NUMBER} worker(s), a stall in that library would raise no pool alert. "
        "The service's log has the error.",
    )
