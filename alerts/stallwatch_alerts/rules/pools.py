"""Alerts about one pool of one service."""

from stallwatch import catalog
from stallwatch_alerts.config import Config
from stallwatch_alerts.promql import block, by, duration, join, matcher, number, on
from stallwatch_alerts.rules import messages
from stallwatch_alerts.rules.assemble import INTERVAL, Alert
from stallwatch_alerts.rules.counters import (
    SAME_WORKER,
    TWO_SCRAPES,
    events,
    mostly_stalled,
    share_of_time,
)
from stallwatch_alerts.rules.scopes import Scope, everything, per_scope

# A queue may drain for this little of its minute and still count as one queue.
_QUEUED_SHARE = 0.9
_BULKHEAD = 'kind="bulkhead"'
_NOT_BULKHEAD = 'kind!="bulkhead"'
_POOL_KINDS = matcher("kind", catalog.KINDS)
_HARMFUL = "stallwatch:bulkhead:harmful"
_DIAGNOSIS = "ignoring (cause, holder, target, site)"


def _labels(config: Config) -> tuple[str, ...]:
    return (*config.service_labels, *catalog.POOL_LABELS)


def pending(config: Config) -> Alert:
    labels = _labels(config)
    queueing = "stallwatch:pool_pending:sustained"
    wedged = "stallwatch:pool_pending:nothing_granted"

    def has_queued(scope: Scope) -> str:
        window = scope.thresholds.pending_for
        queued = share_of_time(scope, catalog.POOL_QUEUED_SECONDS, window, _QUEUED_SHARE)
        # A liveness probe may kill a stalled worker, again and again, before its minute is up.
        restarts = f"resets({scope.worker(catalog.PROCESS_CPU_SECONDS)}[3m]) >= 2"
        stalled = mostly_stalled(scope, _POOL_KINDS, 0.5)
        return join("or", queued, f"{stalled}\nand {SAME_WORKER} {restarts}")

    def granted_nothing(scope: Scope) -> str:
        acquired = scope(catalog.POOL_ACQUIRED)
        before = f"{acquired} offset {duration(scope.thresholds.pending_for)}"
        return f"({acquired} and {queueing})\n== {before}"

    # A range, so that one worker does not become half of a service when others miss a scrape.
    seen = f"last_over_time({everything(config)(catalog.WORKER_UP)}[{TWO_SCRAPES}])"
    workers = by("count", config.service_labels, seen)
    may_page = f"{queueing}{{{_NOT_BULKHEAD}}}\nor {queueing} and {on(labels)} {_HARMFUL}"
    half = join(
        f">= {on(config.service_labels)} group_left ()",
        by("count", labels, may_page),
        f"{workers} / 2",
    )
    stuck = by("count", labels, join("and", may_page, wedged))
    return Alert(
        "StallwatchPoolPending",
        labels,
        {
            queueing: per_scope(config, {"pending_for"}, catalog.POOL_QUEUED_SECONDS, has_queued),
            wedged: per_scope(config, {"pending_for"}, catalog.POOL_ACQUIRED, granted_nothing),
            _HARMFUL: _harmful_bulkheads(config),
        },
        evidence=queueing,
        critical=join("or", half, stuck),
        annotations=messages.pending(config, queueing),
    )


def _harmful_bulkheads(config: Config) -> str:
    """A bulkhead that queues is doing its job, unless it is broken or holds up requests."""

    def build(scope: Scope) -> str:
        wait = scope.thresholds.inbound_wait
        broken = scope(catalog.STALL_INFO, _BULKHEAD, 'cause=~"leak|deadlock"')
        not_overload = scope(catalog.STALL_INFO, _BULKHEAD, 'cause!="overload"')
        holds_up_requests = (
            f"{not_overload}\n"
            f"and {_DIAGNOSIS} {scope(catalog.POOL_PENDING_INBOUND, _BULKHEAD)} > 0\n"
            f"unless {_DIAGNOSIS} {scope(catalog.POOL_OLDEST_INBOUND_WAIT, _BULKHEAD)} <= {wait}"
        )
        return by("count", _labels(config), join("or", broken, holds_up_requests))

    return per_scope(config, {"inbound_wait"}, catalog.STALL_INFO, build)


def near_limit(config: Config) -> Alert:
    over = "stallwatch:pool_usage:over_threshold"
    sustained = "stallwatch:pool_usage:sustained"

    def usage(scope: Scope) -> str:
        mean = f"irate({scope(catalog.POOL_LEASED_SECONDS)}[{TWO_SCRAPES}])"
        # The margin keeps rounding from putting a steady 16 of 20 over 80%.
        threshold = f"{number(scope.thresholds.near_limit)} + 0.001"
        return f"{mean}\n/ ({scope(catalog.POOL_LIMIT)} > 0)\n> {threshold}"

    def long_enough(scope: Scope) -> str:
        # Counted per worker, which `for` cannot do, with a minute to spare for gaps and restarts.
        seconds, step = scope.thresholds.near_limit_for, duration(INTERVAL)
        # A dip still counts if three of the last five steps were over. `sgn` drops the name.
        mostly = f"count_over_time({scope(over)}[{5 * INTERVAL - 1}s:{step}]) >= 3"
        steps = f"(sgn({scope(over)}) or {mostly})[{duration(seconds + 60)}:{step}]"
        return f"count_over_time(\n  {steps}\n) * {INTERVAL} >= {seconds}"

    return Alert(
        "StallwatchPoolNearLimit",
        _labels(config),
        {
            over: per_scope(config, {"near_limit"}, catalog.POOL_LIMIT, usage),
            sustained: per_scope(config, {"near_limit_for"}, over, long_enough, recorded=True),
        },
        evidence=sustained,
        annotations=messages.near_limit(config, over),
    )


def rejecting(config: Config) -> Alert:
    labels = _labels(config)
    failed = "stallwatch:pool_rejecting:failed_total"
    granted = "stallwatch:pool_rejecting:granted"
    share = "stallwatch:pool_rejecting:share"
    series = everything(config)

    def too_many(scope: Scope) -> str:
        limits, failures = scope.thresholds, events(scope(failed), labels)
        enough = block(f"{failures} >= {limits.rejecting_at_least}")
        # failures / (failures + granted), written so that the failures are read only once.
        return f"1 / (1 + {scope(granted)} /\n{enough})\n> {number(limits.rejecting)}"

    keys = {"rejecting", "rejecting_at_least"}
    # Most pools have never failed, so the rules that follow have few series to read.
    ever_failed = series(catalog.POOL_FAILED, 'reason=~"timeout|rejected"') + " > 0"
    old_worker = f"{SAME_WORKER} max_over_time({series(catalog.WORKER_UP)}[5m] offset 2m) == 1"
    return Alert(
        "StallwatchPoolRejecting",
        labels,
        {
            failed: ever_failed,
            granted: events(series(catalog.POOL_ACQUIRED), labels, new_unless=old_worker),
            share: per_scope(config, keys, failed, too_many, recorded=True),
        },
        evidence=share,
        critical=by("max", labels, f"{share}{{{_NOT_BULKHEAD}}}\nor {share} and {_HARMFUL}"),
        wait=30,
        annotations=messages.rejecting(config),
    )


def leaking(config: Config) -> Alert:
    leaked = "stallwatch:pool_leaked:sum"
    slots = f"{everything(config)(catalog.POOL_LEAKED)} > 0"
    return Alert(
        "StallwatchPoolLeaking",
        _labels(config),
        {leaked: by("sum", _labels(config), slots)},
        evidence=leaked,
        wait=60,
        annotations=messages.leaking(config),
    )
