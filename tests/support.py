"""What tests in every folder share: ports, child processes, waiting and scraping."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections import deque
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
STALLWATCH = str(BIN / "stallwatch")

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_recent_ports = deque(maxlen=200)


def free_port():
    """Never one of the last few, which whoever got it may not have bound yet."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _recent_ports:
            _recent_ports.append(port)
            return port


def eventually(check, timeout=30, interval=0.05):
    """Return the first true result of `check`. A failed assertion or connection means "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {timeout} s"
            return result
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(interval)


async def until(check, timeout=30):
    """`eventually`, for a test that runs on the event loop."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        await asyncio.sleep(0.01)
    return result


def get(url, timeout=10, headers=None):
    request = urllib.request.Request(url, headers=headers or {})
    with _direct.open(request, timeout=timeout) as response:
        return response.read().decode()


class Scrape:
    """A parsed /metrics answer. Names are given without the `stallwatch_` prefix."""

    def __init__(self, text):
        self.text = text
        self.samples = [s for f in text_string_to_metric_families(text) for s in f.samples]

    def series(self, name, **labels):
        return [
            sample
            for sample in self.samples
            if sample.name == f"stallwatch_{name}" and labels.items() <= sample.labels.items()
        ]

    def value(self, name, **labels):
        """The sum of the matching series, or None if there are none."""
        series = self.series(name, **labels)
        return sum(sample.value for sample in series) if series else None


def scrape(port, timeout=10):
    return Scrape(get(f"http://127.0.0.1:{port}/metrics", timeout))


def clean_environment(**extra):
    """The environment without the developer's own telemetry settings."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "STALLWATCH_"))}
    path = {"PATH": f"{BIN}{os.pathsep}{kept['PATH']}"}
    return kept | path | {key: str(value) for key, value in extra.items()}


@contextlib.contextmanager
def running(*command, log, env=None, cwd=None):
    """Run a command in a process group of its own, with its output in the file `log`."""
    with open(log, "ab") as output:
        process = subprocess.Popen(
            [str(part) for part in command],
            env=clean_environment(**(env or {})),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
