"""The Alertmanager config: one page per incident and service."""

from typing import Any

from stallwatch import catalog
from stallwatch_alerts.config import Config, PagerDuty, Slack, Webhook
from stallwatch_alerts.rules.messages import literal

TEMPLATE_FILE = "stallwatch.tmpl"
_OURS = 'alertname=~"Stallwatch.*"'


def configuration(config: Config) -> dict[str, Any]:
    service = list(config.service_labels)
    return {
        "templates": [TEMPLATE_FILE],
        "route": {
            "receiver": "stallwatch-ticket",
            "group_by": [*service, "alertname"],
            "routes": [
                {
                    "matchers": [_OURS, 'severity="critical"'],
                    "receiver": "stallwatch-page",
                    # The group is PagerDuty's dedup key, so it must not hold the alert's name.
                    "group_by": service,
                    "group_wait": "10s",
                    "group_interval": "30s",
                    "repeat_interval": "4h",
                },
                {
                    "matchers": [_OURS],
                    "receiver": "stallwatch-ticket",
                    "group_by": [*service, "alertname"],
                    "group_wait": "30s",
                    "group_interval": "5m",
                    "repeat_interval": "24h",
                },
            ],
        },
        "inhibit_rules": [
            {
                # Without `pool!=""`, any two alerts that lack a pool would count as equal.
                "source_matchers": [_OURS, 'severity="critical"', 'pool!=""'],
                "target_matchers": [_OURS, 'severity="warning"'],
                "equal": [*service, *catalog.POOL_LABELS],
            }
        ],
        "receivers": [
            {"name": "stallwatch-page", **_integrations(config, pages=True)},
            {"name": "stallwatch-ticket", **_integrations(config, pages=False)},
        ],
    }


def _integrations(config: Config, *, pages: bool) -> dict[str, Any]:
    receivers, chosen = config.receivers, {}
    if receivers.pagerduty and pages:
        chosen["pagerduty_configs"] = [_pagerduty(config, receivers.pagerduty)]
    if receivers.slack:
        chosen["slack_configs"] = [_slack(receivers.slack)]
    if receivers.webhook:
        chosen["webhook_configs"] = [_webhook(receivers.webhook)]
    return chosen


def _template(name: str) -> str:
    return f'{{{{ template "stallwatch.{name}" . }}}}'


def _pagerduty(config: Config, pagerduty: PagerDuty) -> dict[str, Any]:
    links = (("runbook", config.runbook_url), ("dashboard", config.grafana_url))
    return {
        **pagerduty.model_dump(exclude_none=True),
        "send_resolved": True,
        "severity": "critical",
        "description": _template("title"),
        "source": "{{ or .GroupLabels.service_name .GroupLabels.job }}",
        "details": {"firing": _template("text"), "resolved": _template("resolved")},
        "links": [{"href": _template(name), "text": name.title()} for name, url in links if url],
    }


def _slack(slack: Slack) -> dict[str, Any]:
    return {
        "api_url_file": slack.webhook_url_file,
        **({"channel": literal(slack.channel)} if slack.channel else {}),
        "send_resolved": True,
        "title": _template("slack.title"),
        "fallback": _template("slack.title"),
        "text": _template("slack.text"),
        "color": _template("slack.color"),
        # Pool names have underscores and asterisks, which must not become formatting.
        "mrkdwn_in": ["pretext"],
    }


def _webhook(webhook: Webhook) -> dict[str, Any]:
    token = {"authorization": {"credentials_file": webhook.token_file}}
    return {
        **webhook.model_dump(exclude_none=True, include={"url", "url_file"}),
        **({"http_config": token} if webhook.token_file else {}),
        "send_resolved": True,
    }
