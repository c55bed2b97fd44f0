"""Alerts about one pool of one service."""

from stallwatch import catalog
from stallwatch_alerts.config import Config
from stallwatch_alerts.promql import by, duration, join, number, on
from stallwatch_alerts.rules import messages
from stallwatch_alerts.rules.assemble import INTERVAL, Alert
from stallwatch_alerts.rules.counters import TWO_SCRAPES, events, share_of_time
from stallwatch_alerts.rules.scopes import Scope, everything, per_scope

# A queue may drain for this little of its minute and still count as one queue.
_QUEUED_SHARE = 0.9
_BULKHEAD = 'kind="bulkhead"'
_DIAGNOSIS = "ignoring (cause, holder, target, site)"


def _labels(config: Config) -> tuple[str, ...]:
    return (*config.service_labels, *catalog.POOL_LABELS)


def pending(config: Config) -> Alert:
    labels = _labels(config)
    queueing = "stallwatch:pool_pending:sustained"
    wedged = "stallwatch:pool_pending:nothing_granted"
    harmful = "stallwatch:pool_pending:harmful_bulkhead"

    def has_queued(scope: Scope) -> str:
        queued = scope(catalog.POOL_QUEUED_SECONDS)
        return share_of_time(queued, scope.thresholds.pending_for, _QUEUED_SHARE)

    def granted_nothing(scope: Scope) -> str:
        acquired = scope(catalog.POOL_ACQUIRED)
        before = f"{acquired} offset {duration(scope.thresholds.pending_for)}"
        return f"{scope(catalog.POOL_PENDING)} > 0\nand {acquired} == {before}"

    # A range, so that one worker does not become half of a service when others miss a scrape.
    seen = f"last_over_time({everything(config)(catalog.WORKER_UP)}[{TWO_SCRAPES}])"
    workers = by("count", config.service_labels, seen)
    may_page = f'{queueing}{{kind!="bulkhead"}}\nor ({queueing} and {on(labels)} {harmful})'
    half = join(
        f">= {on(config.service_labels)} group_left ()",
        by("count", labels, may_page),
        f"{workers} / 2",
    )
    stuck = by("count", labels, f"({may_page})\nand {wedged}")
    return Alert(
        "StallwatchPoolPending",
        labels,
        {
            queueing: per_scope(config, {"pending_for"}, catalog.POOL_QUEUED_SECONDS, has_queued),
            wedged: per_scope(config, {"pending_for"}, catalog.POOL_PENDING, granted_nothing),
            harmful: _harmful_bulkheads(config),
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
        # The mean since the last scrape works at any interval; that of a minute rides out dips.
        leased, limit = scope(catalog.POOL_LEASED_SECONDS), scope(catalog.POOL_LIMIT)
        # The margin keeps rounding from putting a steady 16 of 20 over 80%.
        test = f"/ ({limit} > 0) > {number(scope.thresholds.near_limit)} + 0.001"
        return f"irate({leased}[{TWO_SCRAPES}]) {test}\nor\nrate({leased}[1m]) {test}"

    def long_enough(scope: Scope) -> str:
        # Counted per worker, which `for` cannot do, with a minute to spare for gaps and restarts.
        seconds = scope.thresholds.near_limit_for
        steps = f"count_over_time({scope(over)}[{duration(seconds + 60)}:{duration(INTERVAL)}])"
        return f"{steps} * {INTERVAL} >= {seconds}"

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
    refused = "stallwatch:pool_rejecting:refused"
    granted = "stallwatch:pool_rejecting:granted"
    share = "stallwatch:pool_rejecting:share"
    harmful = "stallwatch:pool_rejecting:harmful_bulkhead"
    series = everything(config)

    def too_many(scope: Scope) -> str:
        limits, failures = scope.thresholds, scope(refused)
        return (
            f"({failures} >= {limits.rejecting_at_least})\n"
            f"/ ({failures} + {scope(granted)} or {failures})\n"
            f"> {number(limits.rejecting)}"
        )

    keys = {"rejecting", "rejecting_at_least"}
    failed = series(catalog.POOL_FAILED, 'reason=~"timeout|rejected"')
    return Alert(
        "StallwatchPoolRejecting",
        labels,
        {
            refused: f"{events(failed, labels)} > 0",
            granted: events(series(catalog.POOL_ACQUIRED), labels),
            share: per_scope(config, keys, refused, too_many, recorded=True),
            harmful: _harmful_bulkheads(config),
        },
        evidence=share,
        critical=by("max", labels, f'{share}{{kind!="bulkhead"}} or ({share} and {harmful})'),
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
