"""Turns an alert's conditions into rules: severities, overrides, and the hold after it clears."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stallwatch_alerts.config import POOL_ALERTS, AlertName, Config
from stallwatch_alerts.promql import by, duration, join, on, select
from stallwatch_alerts.rules import messages
from stallwatch_alerts.rules.scopes import SAME_SCOPE, by_precedence

INTERVAL = 15


@dataclass(frozen=True)
class Alert:
    name: AlertName
    labels: Sequence[str]
    """What makes one alert differ from another. Never the diagnosis, which may change."""
    records: Mapping[str, str]
    """Recording rules, in order. Most have a series only while something is wrong."""
    evidence: str
    """The record whose presence raises the alert."""
    critical: str | bool = False
    """Whether it pages, or an expression for those of its alerts that do."""
    wait: int = 0
    annotations: Mapping[str, str] = field(default_factory=dict)

    def raised(self, *matchers: str) -> str:
        return by("max", self.labels, select(self.evidence, matchers))


def group(config: Config, alert: Alert) -> dict[str, Any]:
    """One group per alert, since rules in a group see what earlier ones have just recorded."""
    rules: list[dict[str, Any]] = [{"record": n, "expr": e} for n, e in alert.records.items()]
    raised, critical = _apply_severities(config, alert)
    seen = by("max", alert.labels, _lately(config, alert.evidence))
    if critical == alert.raised():
        rules.append(
            _rule(config, alert, "critical", _held(config, alert, "critical", critical, seen))
        )
    elif raised:
        warning = _held(config, alert, "warning", raised, seen)
        if critical:
            record = f"{alert.evidence}_critical"
            page = _held(config, alert, "critical", critical, _lately(config, record))
            rules += [{"record": record, "expr": critical}, _rule(config, alert, "critical", page)]
            warning = join(f"unless {on(alert.labels)}", warning, _alerts(alert, "critical"))
        rules.append(_rule(config, alert, "warning", warning))
    return {"name": alert.name, "interval": duration(INTERVAL), "rules": rules}


def _apply_severities(config: Config, alert: Alert) -> tuple[str | None, str | None]:
    """The expressions for all that is raised, and for the part of it that pages."""
    raised: str | None = alert.raised()
    critical = raised if alert.critical is True else alert.critical or None
    for override in by_precedence(config):
        if not override.severity or alert.name not in (override.alerts or [alert.name]):
            continue
        if override.pool and alert.name not in POOL_ALERTS:
            continue
        raised = _include(alert, raised, override.matchers, override.severity != "off")
        critical = _include(alert, critical, override.matchers, override.severity == "critical")
    return raised, critical


def _include(alert: Alert, expression: str | None, matchers: list[str], wanted: bool) -> str | None:
    if not matchers or not expression:
        return alert.raised(*matchers) if wanted else None
    if not wanted:
        return f"({expression})\nunless {SAME_SCOPE} {select(alert.evidence, matchers)}"
    if expression == alert.raised():
        return expression
    return f"({expression})\nor {alert.raised(*matchers)}"


def _lately(config: Config, record: str) -> str:
    return f"max_over_time({record}[{duration(config.hold)}])"


def _held(config: Config, alert: Alert, severity: str, condition: str, lately: str) -> str:
    """`keep_firing_for`, for the rulers that do not have it."""
    if not config.hold:
        return condition
    if alert.wait or severity == "warning":
        # Otherwise a blip would be stretched past `for`, or a page would end in a warning.
        firing = _alerts(alert, severity, 'alertstate="firing"')
        lately = f"{lately}\nand {on(alert.labels)}\n{firing}"
    return join("or", condition, lately)


def _alerts(alert: Alert, severity: str, *matchers: str) -> str:
    return select("ALERTS", (f'alertname="{alert.name}"', f'severity="{severity}"', *matchers))


def _rule(config: Config, alert: Alert, severity: str, expression: str) -> dict[str, Any]:
    extra = {name: messages.literal(value) for name, value in config.labels.items()}
    runbook = f"{config.runbook_url or 'runbooks'}/{alert.name}.md"
    return {
        "alert": alert.name,
        "expr": expression,
        **({"for": duration(alert.wait)} if alert.wait else {}),
        "labels": {"severity": severity, **extra},
        "annotations": {**alert.annotations, "runbook_url": messages.literal(runbook)},
    }
