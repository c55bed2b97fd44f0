"""Real side ports whose workers say what a test tells them to, and the commands to run on them."""

import contextlib
import dataclasses
import os
import time

from click.testing import CliRunner

from stallwatch import _records as records
from stallwatch._cli import stallwatch
from stallwatch._guard import parts
from stallwatch._ledger.meters import Histogram
from stallwatch._serving.port import SidePort
from stallwatch._serving.samples import samples
from stallwatch._settings import Settings
from tests.support import eventually, free_port

NO_STACKS = {"threads": [], "tasks": [], "omitted": 0}
TIMEOUTS = {"connect": 1, "read": 2, "pool": 1}


def record(kind, /, **fields):
    """A record in which everything else is zero or empty."""
    empty = {int: 0, float: 0.0, str: "", records.Distribution: durations()}
    defaults = {
        field.name: empty.get(field.type, {} if "Mapping" in str(field.type) else ())
        for field in dataclasses.fields(kind)
    }
    return kind(**defaults | fields)


def durations(*seconds):
    histogram = Histogram()
    for each in seconds:
        histogram.observe(each)
    return histogram.read()


def holder(name, calls=0, hold=0.0, target="api:443", **fields):
    given = {"holder": name, "target": target, "released": calls, "seconds": calls * hold}
    return record(records.HolderSnapshot, **{"timeouts": TIMEOUTS} | given | fields)


def pool(name="tools", **fields):
    return record(records.PoolSnapshot, **{"kind": "http", "name": name, "limit": 20} | fields)


def stall(pool="tools", cause="slow_dependency", **fields):
    usual = {
        "kind": "http",
        "holder": "tool:fetch_stats",
        "site": "app/tools.py:87",
        "seconds": 48.0,
        "summary": f"The pool `{pool}` is full.",
        "advice": "Set a read timeout.",
    }
    return record(records.Stall, pool=pool, cause=cause, **usual | fields)


def snapshot(**fields):
    return record(records.Snapshot, **{"uptime": 60.0} | fields)


def incident(began, ended, *stalls):
    """Its times are in seconds ago."""
    now = time.time()
    return {
        "began": now - began,
        "ended": None if ended is None else now - ended,
        "stalls": list(map(dataclasses.asdict, stalls)),
    }


def group(count, *functions, names=("worker",)):
    """Functions whose names start with `app` are the application's."""
    frames = [
        {"path": f"{name}.py", "line": 7, "function": name, "app": name.startswith("app")}
        for name in functions
    ]
    return {"count": count, "names": list(names), "frames": frames}


class Worker:
    def __init__(self, service="shop", incidents=(), history=(), stacks=NO_STACKS, **fields):
        self.service, self.snapshot = service, snapshot(**fields)
        self.incidents, self.incident_stacks = list(incidents), []
        self.views = {
            "metrics": lambda: samples(self.snapshot),
            "state": lambda: {
                "snapshot": dataclasses.asdict(self.snapshot),
                "stall_after": 10,
                "incidents": self.incidents,
            },
            "history": lambda: list(history),
            "stacks": lambda: stacks,
            "incident-stacks": lambda: self.incident_stacks,
        }


def silent_worker():
    worker = Worker()
    worker.views.clear()
    return worker


@contextlib.contextmanager
def staged(*workers, **settings):
    """Gives the side port's URL."""
    settings = Settings(**{"port": free_port()} | settings)
    with contextlib.ExitStack() as stack:
        stack.callback(parts.pop, "side_port", None)
        for worker in workers:
            side_port = SidePort(settings, worker.service, worker.views)
            stack.callback(side_port.stop)
            eventually(lambda side_port=side_port: side_port.gather_now("nothing"))
        yield f"http://127.0.0.1:{settings.port}"


def command(*arguments, **environment):
    unset = {name: None for name in os.environ if name.startswith("STALLWATCH_")}
    given = {name: str(value) for name, value in environment.items()}
    return CliRunner().invoke(stallwatch, arguments, env=unset | given, catch_exceptions=False)


def output(name, *workers, options=()):
    with staged(*workers) as url:
        result = command(name, "--url", url, *options)
    assert result.exit_code == 0, result.output
    return result.output
