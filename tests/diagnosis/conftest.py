import contextlib
import json
import sys
from pathlib import Path

import pytest

from tests.servers import http_server, postgres_url, redis_port
from tests.support import STALLWATCH, eventually, free_port, running, scrape

__all__ = ["http_server", "postgres_url", "redis_port"]

CASES = Path(__file__).with_name("cases")


class Case:
    """One function of a file in cases/, running under `stallwatch run`."""

    def __init__(self, file, function, port, log):
        self.file, self.function, self.port, self._log = file, function, port, log

    def log(self):
        return self._log.read_text()

    def line(self, mark="here"):
        """The site of the function's first line that ends in the comment `# <mark>`."""
        lines = list(enumerate((CASES / self.file).read_text().splitlines(), 1))
        start = next(n for n, line in lines if f"def {self.function}(" in line)
        return f"{self.file}:{next(n for n, line in lines[start:] if line.endswith(f'# {mark}'))}"

    def stalls(self):
        series = scrape(self.port).series("stall_info")
        return {s.labels["pool"]: s.labels for s in series if self._counts(s.labels["cause"])}

    def _counts(self, text):
        # On a slow machine, the imports at the top of a case really do block its loop.
        return ("blocked_loop" in text) == ("block" in self.function)

    def diagnosis(self, pool=""):
        """The first that is published for a pool whose name has `pool` in it."""
        try:
            return eventually(
                lambda: next((v for k, v in self.stalls().items() if pool in k), None)
            )
        except (AssertionError, OSError) as error:
            raise AssertionError(self.log()) from error

    def warning(self):
        return eventually(self.warnings)[0]

    def warnings(self):
        return [x for x in self.log().splitlines() if ": stall (" in x and self._counts(x)]

    def wait_for(self, text):
        eventually(lambda: text in self.log(), timeout=60)


@pytest.fixture
def run_case(tmp_path, http_server):
    with contextlib.ExitStack() as stack:

        def start(name, *arguments, stall_after=1.5):
            module, function = name.split(".")
            port, log = free_port(), tmp_path / "log"
            command = (sys.executable, "-u", CASES / "run.py", name, json.dumps(arguments))
            env = {"STALLWATCH_PORT": port, "STALLWATCH_STALL_AFTER": stall_after}
            stack.enter_context(running(STALLWATCH, "run", *command, log=log, env=env))
            return Case(f"{module}.py", function, port, log)

        yield start
