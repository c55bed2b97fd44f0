"""Describes what services do over time, and has promtool say what the rules make of it.

A story is one service. Stories that share a config run in one promtool process.
"""

import ast
import json
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field

from stallwatch import catalog
from stallwatch_alerts import files
from stallwatch_alerts.config import Config

STEP = 15
FOREVER = 10**6
DIAGNOSIS = {"holder": "tool:stats", "target": "stats.internal:443", "site": "app/tools.py:87"}


def during(start, end=FOREVER, value=1, otherwise=0):
    return lambda t: value if start <= t < end else otherwise


def _function(value):
    return value if callable(value) else lambda t: value


@dataclass
class Worker:
    """A pod's worker. Values are numbers, or functions of the second; None is no sample."""

    labels: dict
    scrape: int = 15
    born: int = 0
    gone: int = FOREVER
    restarts: tuple = ()
    down: object = 0
    answers: object = 1
    metrics: list = field(default_factory=list)

    def gauge(self, metric, value, **labels):
        self.metrics.append((metric, labels, _function(value), None))
        return self

    def counter(self, metric, per_second, start=0, **labels):
        self.metrics.append((metric, labels, _function(per_second), start))
        return self

    def pool(self, queued=0, leased=None, grants=5, refusals=0, pool="tools", kind="http"):
        labels, queued = {"kind": kind, "pool": pool}, _function(queued)
        leased = (lambda t: 20 if queued(t) else 4) if leased is None else leased
        self.gauge(catalog.POOL_LIMIT, 20, **labels)
        self.gauge(catalog.POOL_LEASED, leased, **labels)
        self.gauge(catalog.POOL_PENDING, lambda t: 37 * queued(t), **labels)
        self.counter(catalog.POOL_QUEUED_SECONDS, queued, **labels)
        self.counter(catalog.POOL_LEASED_SECONDS, leased, **labels)
        self.counter(catalog.POOL_ACQUIRED, grants, **labels)
        return self.counter(catalog.POOL_FAILED, refusals, reason="rejected", **labels)

    def stall(self, cause, when=1, pool="tools", kind="http", **diagnosis):
        labels = {"kind": kind, "pool": pool, "cause": cause, **DIAGNOSIS, **diagnosis}
        return self.gauge(catalog.STALL_INFO, lambda t: _function(when)(t) or None, **labels)

    def requests(self, per_second, status, **options):
        labels = {"route": "/tasks", "method": "POST", "status": str(status)}
        return self.counter(f"{catalog.REQUEST_DURATION}_count", per_second, **labels, **options)

    def samples(self, length):
        """Each series, with its value at each scrape."""
        down, answers = _function(self.down), _function(self.answers)
        scrapes = range(0, length + 1, self.scrape)
        alive = [t for t in scrapes if self.born <= t < self.gone]
        target = {k: v for k, v in self.labels.items() if k not in ("service_name", "worker")}
        yield "up", target, {t: int(not down(t)) for t in alive}
        scraped = [t for t in alive if not down(t)]
        yield catalog.WORKER_UP, self.labels, {t: answers(t) for t in scraped}
        cpu = (catalog.PROCESS_CPU_SECONDS, {}, lambda t: 0.1, 0)
        for metric, labels, function, start in (cpu, *self.metrics):
            value = function if start is None else self._integral(function, start, length)
            yield metric, self.labels | labels, {t: value(t) for t in scraped if answers(t)}

    def _integral(self, per_second, total, length):
        totals = {}
        for t in range(self.born, length + 1):
            total = 0 if t in self.restarts else total
            totals[t] = None if per_second(t) is None else round(total, 6)
            total += per_second(t) or 0
        return totals.get


class Story:
    def __init__(self, name):
        self.name, self.workers = name, []
        self.states = defaultdict(list)

    def worker(self, *, labels=None, **options):
        own = {"job": self.name, "instance": f"pod-{len(self.workers)}", "worker": "0"}
        own |= {"service_name": self.name, **(labels or {})}
        self.workers.append(Worker(own, **options))
        return self.workers[-1]

    def episodes(self, alert=None, severity=None, state="firing", **labels):
        """(first, last) second of each unbroken run of each matching alert."""
        wanted = {"alertname": alert and f"Stallwatch{alert}", "severity": severity}
        wanted = {k: v for k, v in (wanted | {"alertstate": state} | labels).items() if v}
        return sorted(
            run
            for key, times in self.states.items()
            if wanted.items() <= dict(key).items()
            for run in runs(times)
        )


def runs(times):
    present = set(times)
    starts = sorted(t for t in present if t - STEP not in present)
    return list(zip(starts, sorted(t for t in present if t + STEP not in present), strict=True))


def selector(name, labels):
    return f"{name}{{{','.join(f'{k}={json.dumps(v)}' for k, v in labels.items())}}}"


def _input(workers, length):
    for worker in workers:
        for name, labels, values in worker.samples(length):
            cells, present = [], False
            for t in range(0, length + 1, STEP):
                value = values.get(t)
                # As after a real scrape: a series that has gone is marked stale, once.
                absent = "stale" if present and t % worker.scrape == 0 else "_"
                cells.append(absent if value is None else f"{value:.12g}")
                present = cells[-1] != "stale" and (present or value is not None)
            yield {"series": selector(name, labels), "values": " ".join(cells)}


def promtool(folder, rule_files, series, **checks):
    """Run one test group. promtool has no query mode, so callers read what it says it `got`."""
    test = {
        "rule_files": [str(path) for path in rule_files],
        "evaluation_interval": f"{STEP}s",
        "tests": [{"interval": f"{STEP}s", "input_series": series, **checks}],
    }
    (folder / "test.json").write_text(json.dumps(test))
    command = ["promtool", "test", "rules", folder / "test.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout + done.stderr


_STRING = r'"(?:[^"\\]|\\.)*"'
_PAIR = rf"(\w+)=({_STRING})"
_SAMPLE = rf"\{{((?:\w+={_STRING}(?:, )?)*)\}} ([^,\s]+)"


def _labels(text):
    return {name: ast.literal_eval(value) for name, value in re.findall(_PAIR, text)}


def alert_states(folder, rule_files, series, length):
    """The seconds at which each `ALERTS` series was present."""
    # One query per 50 steps, each giving a bit mask of the steps at which the alert was there.
    width, tests = 50, []
    for first in range(0, length + 1, width * STEP):
        last = min(first + (width - 1) * STEP, length)
        bits = f"ALERTS * (time() >= bool {first}) * 2 ^ ((time() - {first}) / {STEP})"
        mask = f"sum_over_time(({bits})[{width * STEP}s:{STEP}s])"
        expression = f'label_replace({mask} or vector(0), "first", "{first}", "", "")'
        tests.append({"expr": expression, "eval_time": f"{last}s"})
    output = promtool(folder, rule_files, series, promql_expr_test=tests)
    answers = re.findall(r"^\s*got: (.*)$", output, re.MULTILINE)
    assert len(answers) == len(tests), output[-2000:]
    states = defaultdict(list)
    for text, mask in re.findall(_SAMPLE, " ".join(answers)):
        labels = _labels(text)
        first, mask = int(labels.pop("first")), int(float(mask))
        times = [first + bit * STEP for bit in range(width) if mask >> bit & 1]
        states[tuple(labels.items())] += times
    return states


def _rules(folder, config):
    path = folder / "rules.yml"
    path.write_text(files(Config.model_validate(config or {}))["stallwatch.rules.yml"])
    return [path]


def play(folder, stories, length, config=None):
    """Fill in the alerts of each story."""
    series = [s for story in stories for s in _input(story.workers, length)]
    series = list({s["series"]: s for s in series}.values())
    by_job = {worker.labels["job"]: story for story in stories for worker in story.workers}
    for key, times in alert_states(folder, _rules(folder, config), series, length).items():
        if times:
            by_job[dict(key)["job"]].states[key] = times


def firing(folder, story, alert, at, config=None):
    """The labels and annotations of each alert of that name."""
    check = {"alertname": f"Stallwatch{alert}", "eval_time": f"{at}s"}
    series = list(_input(story.workers, at))
    output = promtool(folder, _rules(folder, config), series, alert_rule_test=[check])
    found = re.findall(r"Labels:(\{.*\})\s*Annotations:(\{.*\})", output)
    assert found, output
    return [_labels(labels) | _labels(annotations) for labels, annotations in found]


def given(describe, config=None):
    """Sets up a test's `story`: `describe` is called with it, and with the test's parameters."""

    def mark(test):
        test.given = (describe, config)
        return test

    return mark
