"""Runs the eight replays behind the `fleet` fixture. conftest.py says how to use it."""

import asyncio
import json
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass
from urllib.parse import urlencode

from stallwatch_demo.incidents import INCIDENTS
from stallwatch_demo.replay.monitoring import missing_servers, monitored
from stallwatch_demo.replay.report import Report
from stallwatch_demo.replay.story import Progress, play, running
from tests.support import get

FLEET_TIMEOUT = 600
REPLAYS = [(incident, fixed) for incident in INCIDENTS.values() for fixed in (False, True)]


def query(prometheus_url, expression, at):
    """The result of an instant query, as a list of (labels, value)."""
    parameters = urlencode({"query": expression, "time": at})
    answer = json.loads(get(f"{prometheus_url}/api/v1/query?{parameters}", timeout=60))
    return [(series["metric"], float(series["value"][1])) for series in answer["data"]["result"]]


async def scraped_twice(prometheus_url):
    """Wait until every service has a healthy rate to show."""
    services = sum(len(incident.services) for incident, _ in REPLAYS)
    twice = "sum_over_time(up[2m]) >= 2"
    async with asyncio.timeout(120):
        while len(await asyncio.to_thread(query, prometheus_url, twice, time.time())) < services:
            await asyncio.sleep(1)


@dataclass(frozen=True)
class Fleet:
    prometheus_url: str
    reports: dict[str, Report]

    @property
    def start(self):
        return min(report.start.at for report in self.reports.values())

    @property
    def healthy_at(self):
        return min(report.fault.at for report in self.reports.values())

    @property
    def stalled_at(self):
        return min(report.worst.at for report in self.reports.values())

    @property
    def end(self):
        return max(report.end.at for report in self.reports.values())

    def query(self, expression, at):
        return query(self.prometheus_url, expression, at)


class Rehearsal:
    def __init__(self, directory):
        self._directory = directory
        self._stopped = threading.Event()
        self.started = threading.Event()
        """Every process is up, or one has failed."""
        self.fleet = Future()

    def run(self):
        try:
            assert not missing_servers(), f"not on PATH: {missing_servers()}"
            asyncio.run(self._run())
        except BaseException as error:
            self.fleet.set_exception(error)
        finally:
            self.started.set()

    def stop(self):
        self._stopped.set()

    async def _run(self):
        async with monitored(self._directory) as monitoring, asyncio.TaskGroup() as group:
            replays = group.create_task(self._replay_all(monitoring))
            while not self._stopped.is_set():
                await asyncio.sleep(0.2)
            replays.cancel()

    async def _replay_all(self, monitoring):
        # Starting twenty Python processes is the only heavy part. Nothing is measured until then.
        all_up = asyncio.Barrier(len(REPLAYS))

        async def replay(incident, fixed):
            directory = self._directory / f"{incident.name}-{'fixed' if fixed else 'broken'}"
            async with running(incident, fixed, directory, monitoring, lambda _: None) as observer:
                await all_up.wait()
                self.started.set()
                await scraped_twice(monitoring.prometheus_url)
                return await play(observer, Progress())

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(replay(*arguments)) for arguments in REPLAYS]
        reports = {task.result().job: task.result() for task in tasks}
        self.fleet.set_result(Fleet(monitoring.prometheus_url, reports))
