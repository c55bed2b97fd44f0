"""Alerts about a service as a whole, and about its breakers, tools and adapters."""

from stallwatch import catalog
from stallwatch_alerts.config import Config
from stallwatch_alerts.promql import by, duration, join, number, on
from stallwatch_alerts.rules import messages
from stallwatch_alerts.rules.assemble import Alert
from stallwatch_alerts.rules.counters import (
    KNOWN_WORKERS,
    SAME_WORKER,
    events,
    mostly_stalled,
    ratio_over,
    share_of_time,
)
from stallwatch_alerts.rules.scopes import Scope, everything, per_scope

_RETRIES_AT_LEAST = 20


def requests_failing(config: Config) -> Alert:
    labels = config.service_labels
    share = "stallwatch:requests_failing:share"
    requests = f"{catalog.REQUEST_DURATION}_count"

    def too_many(scope: Scope) -> str:
        return ratio_over(
            events(scope(requests, 'status=~"5.."'), labels),
            events(scope(requests), labels),
            scope.thresholds.failing_at_least,
            scope.thresholds.failing,
        )

    return Alert(
        "StallwatchRequestsFailing",
        labels,
        {share: per_scope(config, {"failing", "failing_at_least"}, requests, too_many)},
        evidence=share,
        critical=True,
        wait=30,
        annotations=messages.requests_failing(config),
    )


def loop_blocked(config: Config) -> Alert:
    workers = "stallwatch:loop_blocked:workers"

    def blocked(scope: Scope) -> str:
        counter, share = scope(catalog.LOOP_BLOCKED_SECONDS), scope.thresholds.loop_blocked
        conditions = join(
            f"or {SAME_WORKER}",
            share_of_time(scope, catalog.LOOP_BLOCKED_SECONDS, 60, share),
            # A worker that is killed every 30 s takes up to half of its count with it,
            f"increase({counter}[2m]) > {number(60 * share)}\nand resets({counter}[2m]) >= 2",
            # and spends the first 10 s of each block before it calls that a stall.
            mostly_stalled(scope, f'kind="{catalog.LOOP_KIND}"', share * 0.75),
        )
        return by("count", config.service_labels, conditions)

    return Alert(
        "StallwatchLoopBlocked",
        config.service_labels,
        {workers: per_scope(config, {"loop_blocked"}, catalog.LOOP_BLOCKED_SECONDS, blocked)},
        evidence=workers,
        critical=True,
        annotations=messages.loop_blocked(config),
    )


def silent(config: Config) -> Alert:
    labels = config.service_labels
    job = [label for label in labels if label != "service_name"]
    target = (*job, "instance")
    worker = (*target, "service_name", "worker")
    known = KNOWN_WORKERS
    quiet = "stallwatch:worker:silent"
    series = everything(config)
    ours = series("up", 'job=~".*stallwatch.*"')

    # `up` names no service, so remember each target's workers for as long as it is down.
    answering = by("count", worker, series(catalog.WORKER_UP))
    lately = f'last_over_time({known}{{worker!=""}}[10m])\nor\n' + by(
        "count", worker, f"last_over_time({series(catalog.WORKER_UP)}[10m])"
    )
    remembered = join(f"and {on(target)}", lately, "up == 0")
    never_answered = join(f"unless {on(target)}", f"{ours} == 0", lately)

    def for_too_long(scope: Scope) -> str:
        window = duration(scope.thresholds.silent_for)

        def zero(gauge: object, same: tuple[str, ...]) -> str:
            throughout = f"max_over_time({gauge}[{window}]) == 0\nand {gauge} offset {window} == 0"
            return join(f"and {on(same)}", scope(known), f"{gauge} == 0\nand {throughout}")

        return join("or", zero("up", target), zero(catalog.WORKER_UP, worker))

    # A target that never answered has no service, and is weighed against its whole job.
    named = by("count", labels, f'{known}{{worker!=""}}')
    total = f"{named}\nor\n{by('count', job, ours)}"
    return Alert(
        "StallwatchSilent",
        labels,
        {
            known: join("or", answering, remembered, by("count", target, never_answered)),
            quiet: per_scope(config, {"silent_for"}, known, for_too_long, recorded=True),
        },
        evidence=quiet,
        critical=f"{by('count', labels, quiet)}\n>=\n({total}) / 2",
        annotations=messages.silent(config, quiet),
    )


def breaker_open(config: Config) -> Alert:
    labels = (*config.service_labels, "breaker")
    rejected = "stallwatch:breaker_open:rejected"
    series = everything(config)
    calls = events(series(catalog.BREAKER_CALLS, 'outcome="rejected"'), labels)
    state = series(catalog.BREAKER_STATE, 'state="open"')
    return Alert(
        "StallwatchBreakerOpen",
        labels,
        {rejected: f"{calls} > 0\nand {on(labels)} {state} == 1"},
        evidence=rejected,
        annotations=messages.breaker_open(config),
    )


def retry_storm(config: Config) -> Alert:
    holders = (*config.service_labels, "holder")
    factor = "stallwatch:retry_storm:factor"

    def amplified(scope: Scope) -> str:
        attempts = by("sum", holders, f"increase({scope(catalog.RETRY_ATTEMPTS)}[2m])")
        calls = by("sum", holders, f"increase({scope(catalog.RETRY_CALLS)}[2m])")
        return ratio_over(
            attempts, f"{calls} > 0", _RETRIES_AT_LEAST, scope.thresholds.retry_factor
        )

    return Alert(
        "StallwatchRetryStorm",
        config.service_labels,
        {factor: per_scope(config, {"retry_factor"}, catalog.RETRY_CALLS, amplified)},
        evidence=factor,
        wait=30,
        annotations=messages.retry_storm(config, factor),
    )


def call_hung(config: Config) -> Alert:
    labels = (*config.service_labels, *catalog.POOL_LABELS)
    workers = "stallwatch:call_hung:workers"
    hung = everything(config)(catalog.STALL_INFO, 'cause="hung_call"')
    return Alert(
        "StallwatchCallHung",
        labels,
        {workers: by("count", labels, hung)},
        evidence=workers,
        wait=60,
        annotations=messages.call_hung(config),
    )


def adapter_broken(config: Config) -> Alert:
    labels = (*config.service_labels, "adapter")
    workers = "stallwatch:adapter_broken:workers"
    return Alert(
        "StallwatchAdapterBroken",
        labels,
        {workers: by("count", labels, f"{everything(config)(catalog.ADAPTER_UP)} == 0")},
        evidence=workers,
        wait=60,
        annotations=messages.adapter_broken(config),
    )
