"""The notification templates, which put the root pool first and say what to do about its cause."""

from stallwatch.catalog import Cause

FIRST_STEPS: dict[Cause, str] = {
    "blocked_loop": "Roll back or switch off the code at that line; it must move off the loop.",
    "deadlock": "Restart the workers to break the cycle. A larger pool only delays the next one.",
    "leak": "Restart the workers to get the slots back, then close what that line opens.",
    "cannot_connect": "Check the target, its connection cap, DNS and the network.",
    "other_pool": "Leave this pool alone, and fix the one that it is stuck behind.",
    "held_idle": "Limit or switch off the holder; it keeps its slot while it waits elsewhere.",
    "slow_dependency": "Check the target, and switch off or time out the holder. Do not add slots.",
    "slow_holder": "Limit, switch off or roll back the holder; its own code is slow.",
    "overload": "Throttle the holder or add replicas; slots turn over at their usual pace.",
    "hung_call": "Restart what the tool calls, then give the call a deadline.",
    "unknown": "Run `stallwatch stacks` on a stalled worker to see where the holders are.",
}

# Go templates cannot sort or pipe a template's output, so loops and escapes are spelled out.
_SLACK_ESCAPE = ' | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;"'


def _define(name: str, body: str) -> str:
    return f'{{{{ define "stallwatch.{name}" -}}}}\n{body}\n{{{{- end }}}}\n'


def _in_order(body: str) -> str:
    """`body` for each alert: firing ones if there are any, and the root first."""
    return (
        "{{ $alerts := or .Alerts.Firing .Alerts }}{{ $first := true -}}\n"
        '{{ range $role := stringSlice "root" "behind" "symptom" }}{{ range $alerts -}}\n'
        '{{ if eq (or .Annotations.role "symptom") $role -}}\n'
        f"{body}\n"
        "{{- $first = false }}{{ end }}{{ end }}{{ end }}"
    )


def _of_first(expression: str) -> str:
    return _in_order(f"{{{{ if $first }}}}{{{{ {expression} }}}}{{{{ end }}}}")


def _text(escape: str, links: str) -> str:
    return _in_order(
        "{{ if not $first }}\n\n{{ end -}}\n"
        f"{{{{ or .Annotations.summary .Labels.alertname{escape} }}}}\n"
        f"{{{{ .Annotations.description{escape} }}}}\n"
        '{{ if and $first (eq .Status "firing") }}'
        '{{ template "stallwatch.step" .Annotations.cause }}{{ end -}}\n' + links
    )


def _slack_link(key: str, title: str) -> str:
    url = f".Annotations.{key}"
    return (
        f'{{{{ if match "^https?://" {url} }}}}<{{{{ {url}{_SLACK_ESCAPE} }}}}|{title}>'
        f"{{{{ else }}}}{title}: {{{{ {url}{_SLACK_ESCAPE} }}}}{{{{ end }}}}"
    )


def text() -> str:
    steps = "".join(
        f'{{{{ if eq . "{cause}" }}}}First step: {step}\n{{{{ end -}}}}\n'
        for cause, step in FIRST_STEPS.items()
    )
    title = "or .Annotations.summary .Labels.alertname"
    plain_links = (
        "Runbook: {{ .Annotations.runbook_url }}\nDashboard: {{ .Annotations.dashboard_url }}"
    )
    slack_links = (
        f"{_slack_link('runbook_url', 'Runbook')}  {_slack_link('dashboard_url', 'Dashboard')}"
    )
    status = '{{ if eq .Status "resolved" }}Resolved: {{ end }}'
    color = (
        '{{ if eq .Status "resolved" }}good'
        '{{ else if eq .CommonLabels.severity "critical" }}danger{{ else }}warning{{ end }}'
    )
    resolved = "{{ range .Alerts.Resolved }}{{ .Labels.alertname }} {{ .Labels.pool }}\n{{ end }}"
    return "\n".join(
        (
            _define("title", _of_first(title)),
            _define("text", _text("", plain_links)),
            _define("resolved", resolved),
            _define("runbook", _of_first("or .Annotations.runbook_url $.ExternalURL")),
            _define("dashboard", _of_first("or .Annotations.dashboard_url $.ExternalURL")),
            _define("step", steps.rstrip()),
            _define("slack.title", status + _of_first(title + _SLACK_ESCAPE)),
            _define("slack.text", _text(_SLACK_ESCAPE, slack_links)),
            _define("slack.color", color),
        )
    )
