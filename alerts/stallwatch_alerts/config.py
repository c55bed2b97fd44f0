"""The config file that `stallwatch alerts` and `stallwatch dashboards` share."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import click
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from stallwatch_alerts import promql
from stallwatch_alerts.values import (
    Address,
    BaseAddress,
    Count,
    Factor,
    LabelName,
    Names,
    OneOrMany,
    Seconds,
    SecretFile,
    Share,
    Text,
    Window,
)

AlertName = Literal[
    "StallwatchPoolPending",
    "StallwatchPoolNearLimit",
    "StallwatchPoolRejecting",
    "StallwatchPoolLeaking",
    "StallwatchCallHung",
    "StallwatchRequestsFailing",
    "StallwatchLoopBlocked",
    "StallwatchSilent",
    "StallwatchBreakerOpen",
    "StallwatchRetryStorm",
    "StallwatchAdapterBroken",
]
ALERT_NAMES: tuple[AlertName, ...] = get_args(AlertName)
POOL_ALERTS = ALERT_NAMES[:5]
"""The alerts that have a `pool` label."""

_SERVICE_LABELS = ("cluster", "namespace", "job", "service_name")
_SERVICE_THRESHOLDS = {"failing", "failing_at_least", "loop_blocked", "silent_for", "retry_factor"}
_OUR_LABELS = {
    *("alertname", "alertstate", "severity", "instance", "worker", "kind", "pool", "breaker"),
    *("adapter", "cause", "holder", "target", "site", "reason", "outcome", "state", "status"),
}
_MAX_BYTES = 256 * 1024
_MAX_OVERRIDES = 200


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_unknown_key(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                known = f"the keys are {', '.join(cls.model_fields)}"
                hint = f"did you mean {close[0]!r}?" if close else known
                raise ValueError(f"unknown key {key!r}; {hint}")
        return data


class Thresholds(_Section):
    """Durations are in seconds, and shares are between 0 and 1."""

    pending_for: Window = 60
    near_limit: Share = 0.8
    near_limit_for: Window = 300
    rejecting: Share = 0.05
    rejecting_at_least: Count = 10
    inbound_wait: Seconds = 10
    failing: Share = 0.05
    failing_at_least: Count = 10
    loop_blocked: Share = 0.6
    silent_for: Window = 120
    retry_factor: Factor = 2


class Override(Thresholds):
    """Other thresholds, or another severity, for some services or pools."""

    service: Names | None = None
    pool: Names | None = None
    severity: Literal["critical", "warning", "off"] | None = None
    alerts: Annotated[list[AlertName], OneOrMany, Field(min_length=1)] | None = None

    @property
    def thresholds(self) -> dict[str, float]:
        """Only those that the file sets."""
        return self.model_dump(include=self.model_fields_set & set(Thresholds.model_fields))

    @property
    def matchers(self) -> list[str]:
        scope = {"service_name": self.service, "pool": self.pool}
        return [promql.matcher(label, names) for label, names in scope.items() if names]

    @model_validator(mode="after")
    def _has_an_effect(self) -> Self:
        if not (self.service or self.pool or self.alerts):
            raise ValueError("needs 'service', 'pool' or 'alerts' to say what it applies to")
        if not (self.thresholds or self.severity):
            raise ValueError("sets neither a threshold nor 'severity'")
        if self.alerts and (self.thresholds or not self.severity):
            raise ValueError("'alerts' goes with 'severity' alone; give thresholds their own entry")
        not_of_pools = {*self.thresholds, *(self.alerts or ())} & (
            _SERVICE_THRESHOLDS | set(ALERT_NAMES) - set(POOL_ALERTS)
        )
        if self.pool and not_of_pools:
            raise ValueError(f"{min(not_of_pools)!r} is about a whole service; remove 'pool'")
        return self


class PagerDuty(_Section):
    routing_key_file: SecretFile = "/etc/alertmanager/secrets/pagerduty-routing-key"
    url: Address | None = None


class Slack(_Section):
    webhook_url_file: SecretFile = "/etc/alertmanager/secrets/slack-webhook-url"
    channel: Text | None = None


class Webhook(_Section):
    url: Address | None = None
    url_file: SecretFile | None = None
    token_file: SecretFile | None = None

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.url) == bool(self.url_file):
            raise ValueError("needs either 'url' or 'url_file'")
        return self


class Receivers(_Section):
    pagerduty: PagerDuty | None = None
    slack: Slack | None = None
    webhook: Webhook | None = None

    @model_validator(mode="after")
    def _reaches_someone(self) -> Self:
        if not (self.pagerduty or self.slack or self.webhook):
            raise ValueError("needs 'pagerduty', 'slack' or 'webhook'")
        return self


class Kubernetes(_Section):
    namespace: Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")] | None = None
    labels: dict[Text, str] = {}
    """On the generated objects, for the operator's own selectors."""
    pod_labels: dict[Text, str] = {}
    port: Text = "stallwatch"


class Config(_Section):
    selector: dict[LabelName, Names] = {}
    exclude: dict[LabelName, Names] = {}
    group_by: Annotated[list[LabelName], OneOrMany] = []
    """Labels of the series, besides the usual four, that keep services apart."""
    labels: dict[LabelName, Text] = {}
    """Added to every alert."""
    runbook_url: BaseAddress | None = None
    grafana_url: BaseAddress | None = None
    hold: Seconds = 300
    thresholds: Thresholds = Thresholds()
    overrides: Annotated[list[Override], Field(max_length=_MAX_OVERRIDES)] = []
    receivers: Receivers = Receivers(pagerduty=PagerDuty(), slack=Slack())
    kubernetes: Kubernetes = Kubernetes()

    @property
    def matchers(self) -> list[str]:
        """`selector` and `exclude` as PromQL label matchers, for `promql.select`."""
        return [
            *(promql.matcher(label, names) for label, names in self.selector.items()),
            *(promql.matcher(label, names, negate=True) for label, names in self.exclude.items()),
        ]

    @property
    def service_labels(self) -> tuple[str, ...]:
        """The labels that tell one service from another."""
        return tuple(dict.fromkeys((*_SERVICE_LABELS, *self.group_by)))

    @model_validator(mode="after")
    def _keeps_our_labels(self) -> Self:
        for key, taken in (
            ("selector", _OUR_LABELS - {"instance"}),
            ("exclude", _OUR_LABELS - {"instance"}),
            ("group_by", _OUR_LABELS),
            ("labels", _OUR_LABELS | set(self.service_labels)),
        ):
            if clash := taken.intersection(getattr(self, key)):
                raise ValueError(f"{key}.{min(clash)}: the rules use this label themselves")
        return self


class _Loader(yaml.BaseLoader):
    """Keeps every value as it was typed (`off`, `1.10`), and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, value in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"repeated key {key.value!r}", key.start_mark
                )
            seen.add(key.value)
            if value.value in ("", "~", "null") and not value.style:
                self._leave_empty(mapping, key)
        return mapping

    @staticmethod
    def _leave_empty(mapping: dict[Any, Any], key: yaml.ScalarNode) -> None:
        if key.value in Receivers.model_fields:
            mapping[key.value] = {}
        elif key.value in Config.model_fields:
            del mapping[key.value]
        else:
            # Dropping an empty `pool:` would widen its override to the whole service.
            raise yaml.MarkedYAMLError(None, None, f"{key.value!r} has no value", key.start_mark)


def load(path: Path | None) -> Config:
    """Read a config file, or give the defaults. A fault is one line that names its key."""
    if path is None:
        return Config()
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise click.ClickException(f"{path}: larger than {_MAX_BYTES // 1024} KiB")
        return Config.model_validate(yaml.load(data, _Loader) or {})
    except OSError as error:
        problem = str(error.strerror)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = f"{line}{error.problem}"
    except yaml.YAMLError:
        problem = "not text in UTF-8 or UTF-16"
    except RecursionError:
        problem = "nested too deeply"
    except ValidationError as error:
        problem = _first_fault(error)
    raise click.ClickException(f"{path}: {problem}")


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    parts = (f"[{p}]" if isinstance(p, int) else f".{p}" for p in fault["loc"] if p != "[key]")
    key = "".join(parts).lstrip(".")
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] in ("model_type", "dict_type"):
        message = "expected `key: value` lines"
    elif fault["type"] != "value_error" and isinstance(fault["input"], str):
        message += f", not {fault['input']!r}"
    return " ".join((f"{key}: {message}" if key else message).split())
