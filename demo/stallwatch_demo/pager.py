"""The on-call end of Alertmanager's webhook. Run as a program, it prints each page."""

import time
from dataclasses import dataclass
from typing import Any

import click
from aiohttp import web

ROLES = ("root", "behind", "symptom")
"""The order in which a page lists its alerts, by their `role` annotation."""


@dataclass(frozen=True, order=True)
class Alert:
    name: str
    severity: str
    state: str
    service: str
    kind: str
    subject: str
    """The pool, breaker or holder that it is about, if any."""

    @classmethod
    def of(cls, labels: dict[str, str], state: str) -> "Alert":
        return cls(
            name=labels["alertname"],
            severity=labels["severity"],
            state=state,
            service=labels.get("service_name", ""),
            kind=labels.get("kind", ""),
            subject=labels.get("pool") or labels.get("breaker") or labels.get("holder", ""),
        )


@dataclass(frozen=True)
class Page:
    """One webhook call for critical alerts."""

    at: float
    group: str
    """Alertmanager's key for the group, which is what a pager tells incidents apart by."""
    job: str
    service: str
    alerts: tuple[Alert, ...]
    title: str
    text: str


def read_page(notification: dict[str, Any]) -> Page | None:
    critical = [
        alert
        for alert in notification["alerts"]
        if (alert["status"], alert["labels"]["severity"]) == ("firing", "critical")
    ]
    if not critical:
        return None
    critical.sort(key=lambda alert: ROLES.index(alert["annotations"].get("role", "symptom")))
    labels = critical[0]["labels"]
    lines = [f"{a['labels']['alertname']}: {a['annotations']['summary']}" for a in critical]
    return Page(
        at=time.time(),
        group=notification["groupKey"],
        job=labels["job"],
        service=labels.get("service_name", ""),
        alerts=tuple(Alert.of(alert["labels"], "firing") for alert in critical),
        title=critical[0]["annotations"]["summary"],
        text="\n".join(lines),
    )


async def _print_page(request: web.Request) -> web.Response:
    if page := read_page(await request.json()):
        click.echo(f"PAGE {page.text}\n")
    return web.Response()


@click.command(help=__doc__)
@click.option("--host", default="127.0.0.1")
@click.option("--port", type=int, required=True)
def main(host: str, port: int) -> None:
    app = web.Application()
    app.add_routes([web.post("/", _print_page)])
    web.run_app(app, host=host, port=port, print=None)


if __name__ == "__main__":
    main()
