"""Every metric's name, type, labels and help, defined once.

The exporter, the alert rules, the dashboards and the metrics reference all read this module.
"""

from dataclasses import dataclass
from typing import Literal, get_args

Kind = Literal["http", "db", "redis", "threads", "bulkhead"]
Failure = Literal["timeout", "rejected", "cancelled", "error"]
Outcome = Literal["ok", "error", "timeout", "cancelled"]
BreakerState = Literal["closed", "open", "half_open"]
BreakerOutcome = Literal["ok", "failed", "rejected"]
Cause = Literal[
    "blocked_loop",
    "deadlock",
    "leak",
    "cannot_connect",
    "other_pool",
    "held_idle",
    "slow_dependency",
    "slow_holder",
    "overload",
    "hung_call",
    "unknown",
]

KINDS: tuple[Kind, ...] = get_args(Kind)
CONNECTION_KINDS: tuple[Kind, ...] = ("http", "db", "redis")
FAILURES: tuple[Failure, ...] = get_args(Failure)
BREAKER_STATES: tuple[BreakerState, ...] = get_args(BreakerState)
BREAKER_OUTCOMES: tuple[BreakerOutcome, ...] = get_args(BreakerOutcome)
CAUSES: tuple[Cause, ...] = get_args(Cause)

# Stalls that are not about a pool use these in the `kind` label. A hung call's `pool` is its tool.
LOOP_KIND, LOOP_POOL = "loop", "event-loop"
TOOL_KIND = "tool"

# Stalls live in the tens of seconds, so the buckets go well past the usual 10 s.
BUCKETS = (
    *(0.001, 0.005, 0.025, 0.05, 0.1, 0.25, 0.5),
    *(1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0),
)

WORKER_LABELS = ("service_name", "worker")
POOL_LABELS = ("kind", "pool")


@dataclass(frozen=True)
class Metric:
    """One metric. It formats as its name, so it can be written into a query."""

    name: str
    type: Literal["gauge", "counter", "histogram"]
    labels: tuple[str, ...]
    """Its own labels. Every series also has `WORKER_LABELS`."""
    help: str

    def __str__(self) -> str:
        return self.name


METRICS: dict[str, Metric] = {}


def _define(
    type: Literal["gauge", "counter", "histogram"], name: str, help: str, *labels: str
) -> Metric:
    metric = Metric(f"stallwatch_{name}", type, labels, help)
    METRICS[metric.name] = metric
    return metric


def _pool(
    type: Literal["gauge", "counter", "histogram"], name: str, help: str, *labels: str
) -> Metric:
    return _define(type, f"pool_{name}", help, *POOL_LABELS, *labels)


POOL_LIMIT = _pool(
    "gauge",
    "limit",
    "Hard limit on slots. Absent when there is none. For pools that share a name, it is scaled so "
    "that leased / limit is the share of the fullest.",
)
POOL_LEASED = _pool("gauge", "leased", "Slots in use.")
POOL_IDLE = _pool("gauge", "idle", "Slots that are open and free.")
POOL_PENDING = _pool("gauge", "pending", "Callers queued for a slot.")
POOL_PENDING_INBOUND = _pool(
    "gauge", "pending_inbound", "Queued callers that are serving an inbound request."
)
POOL_LEAKED = _pool("gauge", "leaked", "Slots in use whose owner is gone.")
POOL_OLDEST_WAIT = _pool("gauge", "oldest_wait_seconds", "Age of the oldest wait still open.")
POOL_OLDEST_INBOUND_WAIT = _pool(
    "gauge",
    "oldest_inbound_wait_seconds",
    "Age of the oldest wait still open that holds up an inbound request.",
)
POOL_OLDEST_LEASE = _pool("gauge", "oldest_lease_seconds", "Age of the oldest lease still open.")
POOL_ACQUIRED = _pool("counter", "acquired_total", "Slots granted.")
POOL_FAILED = _pool(
    "counter",
    "failed_total",
    "Attempts that got no slot: timeout (also a wait cancelled after 1 s or more), rejected, "
    "cancelled or error.",
    "reason",
)
POOL_QUEUED_SECONDS = _pool(
    "counter", "queued_seconds_total", "Time during which pending > 0, up to this instant."
)
POOL_LEASED_SECONDS = _pool(
    "counter", "leased_seconds_total", "Integral of leased over time, up to this instant."
)
POOL_WAIT = _pool("histogram", "wait_seconds", "Time queued for a slot, failed waits included.")
POOL_HOLD = _pool("histogram", "hold_seconds", "Time for which a slot was held.")
POOL_HOLDER_LEASES = _pool(
    "gauge", "holder_leases", "Slots in use, by holder and remote host.", "holder", "target"
)
POOL_HOLDER_SECONDS = _pool(
    "counter",
    "holder_seconds_total",
    "Slot time used, by holder and remote host, up to this instant.",
    "holder",
    "target",
)
POOL_WAITER_SECONDS = _pool(
    "counter", "waiter_seconds_total", "Time queued, by caller, up to this instant.", "waiter"
)

BREAKER_STATE = _define(
    "gauge", "breaker_state", "1 for the current state: closed, open or half_open.",
    "breaker", "state",
)  # fmt: skip
BREAKER_TRANSITIONS = _define(
    "counter", "breaker_transitions_total", "Changes of state.", "breaker", "to"
)
BREAKER_CALLS = _define(
    "counter", "breaker_calls_total", "Calls: ok, failed or rejected.", "breaker", "outcome"
)

TOOL_DURATION = _define(
    "histogram",
    "tool_duration_seconds",
    "Finished tool calls: ok, error, timeout or cancelled.",
    "tool",
    "outcome",
)
TOOL_IN_FLIGHT = _define("gauge", "tool_in_flight", "Tool calls still open.", "tool")
TOOL_OLDEST_CALL = _define(
    "gauge", "tool_oldest_call_seconds", "Age of the oldest tool call still open.", "tool"
)
AGENT_DURATION = _define(
    "histogram",
    "agent_duration_seconds",
    "Finished agent runs: ok, error, timeout or cancelled.",
    "agent",
    "outcome",
)
AGENT_IN_FLIGHT = _define("gauge", "agent_in_flight", "Agent runs still open.", "agent")
AGENT_OLDEST_CALL = _define(
    "gauge", "agent_oldest_call_seconds", "Age of the oldest agent run still open.", "agent"
)

REQUEST_DURATION = _define(
    "histogram",
    "request_duration_seconds",
    "Finished inbound requests, by route template and status code.",
    "route",
    "method",
    "status",
)
REQUESTS_IN_FLIGHT = _define("gauge", "requests_in_flight", "Inbound requests still open.")
DEPENDENCY_DURATION = _define(
    "histogram",
    "dependency_duration_seconds",
    "Outbound calls without their queueing: ok, error, timeout or cancelled. For a database, the "
    "time in queries during one checkout.",
    "target",
    "outcome",
)

RETRY_CALLS = _define("counter", "retry_calls_total", "Calls made through a retry layer.", "holder")
RETRY_ATTEMPTS = _define(
    "counter", "retry_attempts_total", "Attempts made for them, across all layers.", "holder"
)

LOOP_BLOCKED_SECONDS = _define(
    "counter",
    "loop_blocked_seconds_total",
    "Time for which an event loop was blocked, up to this instant. Up to 0.15 s of a block goes "
    "unseen, and one under 0.25 s may be missed.",
)
PROCESS_CPU_SECONDS = _define("counter", "process_cpu_seconds_total", "CPU time of the worker.")

STALL_INFO = _define(
    "gauge",
    "stall_info",
    "1 for as long as a stall lasts, with its diagnosis in the labels.",
    *POOL_LABELS,
    "cause",
    "holder",
    "target",
    "site",
)
STALL_SECONDS = _define(
    "gauge", "stall_seconds", "How long the trouble behind a stall has lasted.", *POOL_LABELS
)
WORKER_UP = _define("gauge", "worker_up", "0 when a worker does not answer.")
ADAPTER_UP = _define("gauge", "adapter_up", "0 when an adapter has failed.", "adapter")
