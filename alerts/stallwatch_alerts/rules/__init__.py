"""The alerts, and the rule groups that they become."""

from typing import Any

from stallwatch_alerts.config import Config
from stallwatch_alerts.rules import pools, services
from stallwatch_alerts.rules.assemble import group

_ALERTS = (
    pools.pending,
    pools.near_limit,
    pools.rejecting,
    pools.leaking,
    services.requests_failing,
    services.loop_blocked,
    services.silent,
    services.breaker_open,
    services.retry_storm,
    services.call_hung,
    services.adapter_broken,
)


def groups(config: Config) -> list[dict[str, Any]]:
    return [group(config, define(config)) for define in _ALERTS]
