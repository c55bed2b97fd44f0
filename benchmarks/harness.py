"""Starts the contenders, each in a process of its own, and reads what they have used."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import httpx
import psutil

from tests.support import BIN, ROOT, STALLWATCH, clean_environment, free_port, get

T = TypeVar("T")
Table = Iterator[Sequence[str]]
"""A header, and then the rows."""

LAUNCHERS = {
    "bare": (),
    "peer": (str(BIN / "opentelemetry-instrument"),),
    "stallwatch": (STALLWATCH, "run", "--"),
}


class Child:
    def __init__(self, process: subprocess.Popen[str], side_port: int, log: Path) -> None:
        self.process, self.side_port, self._log = process, side_port, log

    @cached_property
    def worker(self) -> psutil.Process:
        """The process that does the work. gunicorn's is its child."""
        main = psutil.Process(self.process.pid)
        return next(iter(main.children()), main)

    def cpu(self) -> float:
        """Seconds of all its threads. This clock counts nanoseconds, where /proc has ticks."""
        return time.clock_gettime(~self.worker.pid << 3 | 2)

    def memory(self) -> int:
        return self.worker.memory_info().rss

    def ask(self, function: str, *arguments: object) -> Any:
        """Call a function of a module that runs `benchmarks.answering.answer`."""
        print(json.dumps([function, arguments]), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        self.require(bool(line), f"{function} did not answer")
        return json.loads(line)

    def scrape(self) -> str:
        """As Prometheus asks: for OpenMetrics, compressed."""
        headers = {
            "Accept": "application/openmetrics-text; version=1.0.0",
            "Accept-Encoding": "gzip",
        }
        url = f"http://127.0.0.1:{self.side_port}/metrics"
        return httpx.get(url, headers=headers, timeout=60, trust_env=False).raise_for_status().text

    def require(self, condition: bool, problem: str) -> None:
        """A figure from a contender that did not do its work would be worse than none."""
        if not condition:
            raise RuntimeError(f"{problem}: {self.process.args}\n{self._log.read_text()[-2000:]}")


@dataclass
class Lab:
    quick: bool
    folder: Path
    cores: set[int]
    """Where the processes that it starts run."""
    dependency: str = ""
    collector: str = ""

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    @contextmanager
    def start(
        self,
        contender: str,
        *command: object,
        traced: bool = False,
        settings: Mapping[str, str] = {},
        side_port: int | None = None,
    ) -> Iterator[Child]:
        """Run `python -m COMMAND` under the contender's launcher."""
        side_port = side_port or free_port()
        environment = clean_environment(
            STALLWATCH_PORT=side_port,
            DEPENDENCY=self.dependency,
            # An installed package has bytecode, so everyone gets it.
            PYTHONPYCACHEPREFIX=Path(sys.prefix, "benchmark-bytecode"),
            NO_PROXY="127.0.0.1",
            # Logfire, a development dependency, would bring the SDK into the bare service too.
            PYDANTIC_DISABLE_PLUGINS="__all__",
            **({"OTEL_EXPORTER_OTLP_ENDPOINT": self.collector} if traced else {}),
            **settings,
        )
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        descriptor, log = tempfile.mkstemp(dir=self.folder)
        with subprocess.Popen(
            [*LAUNCHERS[contender], sys.executable, "-m", *map(str, command)],
            env=environment,
            cwd=ROOT,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=descriptor,
        ) as process:
            os.close(descriptor)
            os.sched_setaffinity(process.pid, self.cores)
            try:
                yield Child(process, side_port, Path(log))
            finally:
                workers = psutil.Process(process.pid).children() if process.poll() is None else []
                for each in (process, *workers):
                    each.kill()

    def spans_received(self, service: str) -> int:
        return json.loads(get(f"{self.collector}/spans")).get(service, 0)


@contextmanager
def open_lab(quick: bool) -> Iterator[Lab]:
    with ExitStack() as stack:
        # Contenders get the last core. Sharing one with a server would change what a call costs.
        *others, last = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, others or [last])
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        lab = Lab(quick, folder, os.sched_getaffinity(0))
        # Two processes, so that decoding a batch of spans holds up no call.
        lab.dependency, lab.collector = (
            stack.enter_context(lab.start("bare", "benchmarks.stubs")).ask("listen")
            for _ in range(2)
        )
        lab.cores = {last}
        yield lab


def in_turn(contenders: Sequence[T], round_: int) -> list[T]:
    """Each round has another one go first, so that drift and warm caches favour nobody."""
    first = round_ % len(contenders)
    return [*contenders[first:], *contenders[:first]]
