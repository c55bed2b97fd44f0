"""Starts the tiny service under a real server."""

import contextlib
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support import BIN, STALLWATCH, eventually, free_port, get, running, scrape

WAYS_IN = {
    "run": ([STALLWATCH, "run", "--"], {}),
    "instrument": ([], {"CALL_INSTRUMENT": 1}),
    "opentelemetry": (
        [BIN / "opentelemetry-instrument"],
        {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")},
    ),
}


class Service(NamedTuple):
    process: psutil.Process
    url: str
    side_port: int
    log: Path

    def request(self):
        """The process that answered."""
        return int(get(self.url).split()[0])

    def by_worker(self, name, metrics=None):
        series = (metrics or scrape(self.side_port)).series(name, pool="slots")
        return {sample.labels["worker"]: int(sample.value) for sample in series}

    def workers(self, count, without=()):
        """Wait for `count` workers, and give the process behind each worker number."""

        def all_there():
            metrics = scrape(self.side_port)
            pids = self.by_worker("pool_limit", metrics)
            assert len(pids) == count, self.log.read_text()
            assert [each.value for each in metrics.series("worker_up")] == [1] * count
            assert not set(without) & set(pids.values())
            return pids

        return eventually(all_there, timeout=60, interval=0.2)

    def leader(self, pids):
        def listens(pid):
            return any(
                each.status == "LISTEN" and each.laddr.port == self.side_port
                for each in psutil.Process(pid).net_connections()
            )

        (pid,) = filter(listens, pids)
        return pid

    def complaints(self):
        lines = self.log.read_text().splitlines()
        ours = [line for line in lines if "stallwatch" in line or "Traceback" in line]
        return [line for line in ours if "inside a container" not in line]


@contextlib.contextmanager
def serving(command, folder, way="run", side_port=None, **env):
    """`command` has `{port}` where the service's own port goes."""
    shutil.copy(Path(__file__).with_name("service.py"), folder)
    port, side_port = free_port(), side_port or free_port()
    prefix, settings = WAYS_IN[way]
    arguments = shlex.split(command.format(port=port))
    log = folder / f"{port}.log"
    # gunicorn keeps its control socket in one of these.
    home = {"HOME": folder, "XDG_RUNTIME_DIR": folder}
    env = {"STALLWATCH_PORT": side_port, **home, **settings, **env}
    with running(*prefix, *arguments, log=log, env=env, cwd=folder) as process:
        yield Service(psutil.Process(process.pid), f"http://127.0.0.1:{port}/", side_port, log)
