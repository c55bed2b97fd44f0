"""Prometheus and Alertmanager on the shipped rules, and the pager that they call."""

import contextlib
import json
import shutil
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web

import stallwatch_alerts
from stallwatch_alerts.config import Config, Receivers, Webhook
from stallwatch_demo.pager import Alert, Page, read_page
from stallwatch_demo.replay.processes import (
    LOOPBACK,
    Processes,
    client_session,
    local_url,
    reserve_port,
    serving,
)

SCRAPE_INTERVAL = "15s"


def _find_servers() -> dict[str, str | None]:
    return {
        "prometheus": shutil.which("prometheus"),
        "alertmanager": shutil.which("alertmanager") or shutil.which("prometheus-alertmanager"),
    }


def missing_servers() -> list[str]:
    return [name for name, path in _find_servers().items() if not path]


class Monitoring:
    """Any number of replays can share one. Each is a `job` of its own."""

    def __init__(self, directory: Path, session: aiohttp.ClientSession) -> None:
        self._directory = directory
        self._session = session
        self._processes = Processes(directory)
        self._pages: list[Page] = []
        self._prometheus_port, self._alertmanager_port = reserve_port(), reserve_port()
        self.prometheus_url = local_url(self._prometheus_port)
        self.alertmanager_url = local_url(self._alertmanager_port)
        (directory / "targets").mkdir()

    @contextlib.contextmanager
    def scraping(self, job: str, ports: Iterable[int]) -> Iterator[None]:
        targets = {"targets": [f"{LOOPBACK}:{port}" for port in ports], "labels": {"job": job}}
        # Prometheus watches the folder, and must not see half a file.
        draft = self._directory / "targets" / f"{job}.draft"
        draft.write_text(json.dumps([targets]))
        path = draft.rename(draft.with_suffix(".json"))
        try:
            yield
        finally:
            path.unlink()

    async def alerts(self, job: str) -> set[Alert]:
        """Those that are pending or firing now."""
        self._processes.check()
        answer = await self._processes.ask(self._session, f"{self.prometheus_url}/api/v1/alerts")
        alerts = json.loads(answer)["data"]["alerts"]
        return {Alert.of(a["labels"], a["state"]) for a in alerts if a["labels"].get("job") == job}

    def pages(self, job: str) -> list[Page]:
        return [page for page in self._pages if page.job == job]

    async def _receive(self, request: web.Request) -> web.Response:
        if page := read_page(await request.json()):
            self._pages.append(page)
        return web.Response()

    def _configure(self, pager: str) -> None:
        # Only the receiver differs from the defaults.
        config = Config(receivers=Receivers(webhook=Webhook(url=pager)))
        for name, text in stallwatch_alerts.files(config).items():
            path = self._directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        alertmanager = f"{LOOPBACK}:{self._alertmanager_port}"
        prometheus = {
            "global": {"scrape_interval": SCRAPE_INTERVAL, "evaluation_interval": SCRAPE_INTERVAL},
            "rule_files": ["stallwatch.rules.yml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
            "scrape_configs": [
                {"job_name": "demo", "file_sd_configs": [{"files": ["targets/*.json"]}]}
            ],
        }
        (self._directory / "prometheus.yml").write_text(yaml.safe_dump(prometheus))

    @contextlib.asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        servers = _find_servers()
        async with serving(web.post("/pager", self._receive)) as receiver:
            self._configure(f"{receiver}/pager")
            with self._processes:
                self._processes.start(
                    "alertmanager",
                    servers["alertmanager"],
                    "--config.file=alertmanager.yml",
                    "--storage.path=alertmanager-data",
                    "--cluster.listen-address=",
                    f"--web.listen-address={LOOPBACK}:{self._alertmanager_port}",
                    f"--web.external-url={self.alertmanager_url}",
                    port=self._alertmanager_port,
                )
                self._processes.start(
                    "prometheus",
                    servers["prometheus"],
                    "--config.file=prometheus.yml",
                    "--storage.tsdb.path=prometheus-data",
                    "--enable-feature=exemplar-storage",
                    f"--web.listen-address={LOOPBACK}:{self._prometheus_port}",
                    f"--web.external-url={self.prometheus_url}",
                    port=self._prometheus_port,
                )
                await self._processes.listening()
                yield


@contextlib.asynccontextmanager
async def monitored(directory: Path) -> AsyncIterator[Monitoring]:
    async with client_session() as session:
        monitoring = Monitoring(directory, session)
        async with monitoring.started():
            yield monitoring
