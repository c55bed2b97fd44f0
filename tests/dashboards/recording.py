"""Five minutes of made-up samples with known answers. Each scene is a `job` of its own."""

from stallwatch import catalog as c
from tests.dashboards.viewer import STEP

END = 1_800_000_000
START = END - 300


def constant(value):
    return lambda at: value


def counting(per_second):
    return lambda at: per_second * (at - START + 600)


def since(moment, value, before=None):
    return lambda at: value(at) if at >= moment else before


class Worker:
    def __init__(self, lines, job, service, instance="host:9465", early=0, every=STEP, **labels):
        self._lines = lines
        self._target = {"job": job, "instance": instance}
        self._labels = self._target | {"service_name": service, "worker": 0} | labels
        self._times = range(START - 60 - early, END + 1, every)

    def record(self, metric, value, **labels):
        self._write(metric, value, self._labels | labels)

    def _write(self, metric, value, labels):
        text = ",".join(f'{label}="{value}"' for label, value in labels.items())
        samples = ((at, value(at)) for at in self._times)
        self._lines += (f"{metric}{{{text}}} {v} {at}" for at, v in samples if v is not None)

    def alive(self, cpu=0.1):
        self.record(c.WORKER_UP, constant(1))
        self.record(c.PROCESS_CPU_SECONDS, counting(cpu))
        return self

    def lost(self, moment):
        self.record(c.WORKER_UP, since(moment, constant(None), before=1))
        self._write("up", since(moment, constant(0), before=1), self._target)

    def pool(self, pool, leased=1, pending=0, waited=0, kind="db"):
        for metric, value in (
            (c.POOL_LIMIT, constant(10)),
            (c.POOL_LEASED, constant(leased)),
            (c.POOL_PENDING, constant(pending)),
            (c.POOL_OLDEST_WAIT, constant(waited)),
            (c.POOL_OLDEST_LEASE, constant(waited)),
            (c.POOL_QUEUED_SECONDS, counting(int(pending > 0))),
            (c.POOL_LEASED_SECONDS, counting(leased + len(self._lines) / 1e7)),
        ):
            self.record(metric, value, kind=kind, pool=pool)
        return self

    def stall(self, pool, cause, began, kind="db"):
        def lasting(value):
            return lambda at: value(at) if at >= began + 10 else None

        diagnosis = {"cause": cause, "holder": "tool:search", "site": "app.py:7"}
        self.record(c.STALL_INFO, lasting(constant(1)), kind=kind, pool=pool, **diagnosis)
        self.record(c.STALL_SECONDS, lasting(lambda at: at - began), kind=kind, pool=pool)
        return self


def _cascade(lines):
    # The origin is scraped 14 s before the others, so its last sample has the smallest age.
    Worker(lines, "cascade", "orders", early=14).alive().pool("db").stall("db", "leak", END - 100)
    front = Worker(lines, "cascade", "front").alive().pool("api", kind="http").pool("quiet")
    front.stall("api", "slow_dependency", END - 95, kind="http")
    front.stall("threads", "other_pool", END - 120, kind="threads")


def _fleet(lines):
    for service in range(100):
        for index in range(10):
            worker = Worker(lines, "fleet", f"s{service}", f"s{service}-{index}:9465")
            if (service, index) == (73, 4):
                worker.alive(cpu=0.01).pool("db", leased=10, pending=3, waited=90)
                worker.stall("db", "deadlock", END - 90)
            else:
                worker.alive().pool("db", leased=1 + service % 7)


def _tools(lines):
    worker = Worker(lines, "tools", "agent").alive()
    worker.record(c.TOOL_OLDEST_CALL, constant(40), tool="search")
    for outcome, per_second in (("ok", 3), ("timeout", 1)):
        metric = f"{c.TOOL_DURATION}_count"
        worker.record(metric, counting(per_second), tool="search", outcome=outcome)
    for kind, pool in (("http", "total"), ("http", "per-host"), ("threads", "threads")):
        held = {"kind": kind, "pool": pool, "holder": "tool:search", "target": "api:443"}
        worker.record(c.POOL_HOLDER_SECONDS, counting(2), **held)
    waiting = {"kind": "http", "pool": "per-host", "waiter": "tool:search"}
    worker.record(c.POOL_WAITER_SECONDS, counting(5), **waiting)
    worker.record(c.RETRY_CALLS, counting(2), holder="tool:search")
    worker.record(c.RETRY_ATTEMPTS, counting(12), holder="tool:search")
    for state, begins, ends in (("closed", 0, 100), ("open", 100, 200), ("half_open", 200, 400)):

        def is_current(at, begins=begins, ends=ends):
            return int(begins <= max(0, at - START) < ends)

        worker.record(c.BREAKER_STATE, is_current, breaker="api", state=state)


def record():
    """All scenes, as OpenMetrics text."""
    lines = []
    _cascade(lines)
    _fleet(lines)
    _tools(lines)
    Worker(lines, "bare", "idle").alive(cpu=0)
    Worker(lines, "slow-scrape", "idle", every=60, early=1).alive()
    Worker(lines, "mute", "frozen").record(c.WORKER_UP, constant(0))
    Worker(lines, "mute", "gone", "other:9465").lost(END - 330)
    for namespace, leased in (("prod", 10), ("staging", 2)):
        twin = Worker(lines, "twins", "api", namespace=namespace, team=f"${namespace}[[x]]")
        twin.alive().pool("db", leased)
    page = {"alertname": "StallwatchPoolPending", "alertstate": "firing", "severity": "critical"}
    Worker(lines, "twins", "api", namespace="prod").record("ALERTS", constant(1), **page)
    return "\n".join([*lines, "# EOF\n"])
