"""The reference service under a real server: bare, under the peer, and under stallwatch."""

import itertools
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from statistics import median, quantiles
from typing import NamedTuple

from benchmarks.harness import LAUNCHERS, Child, Lab, Table, in_turn
from benchmarks.wire import send_requests
from tests.support import Scrape, eventually, free_port

CONNECTIONS = 4
ROUND = 40
# As long as the peer's export period, so that each block has its share of exports.
BLOCK_SECONDS = 5.0
SAMPLERS = {
    "defaults": {},
    "both sample 10%": {
        "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
        "OTEL_TRACES_SAMPLER_ARG": "0.1",
    },
    "both sample everything": {"OTEL_TRACES_SAMPLER": "parentbased_always_on"},
}


class Work(NamedTuple):
    route: str
    calls: int
    server: str = "uvicorn benchmarks.service:app --no-access-log --port {}"


REFERENCE = Work("orders", 3)
# Nothing has been profiled on these.
OTHER_WORK = {
    "No call": Work("echoes", 0),
    "A `def` route, one blocking POST": Work("invoices", 1),
    "Five calls at once": Work("baskets", 5),
}
_GUNICORN = "gunicorn benchmarks.wsgi_service:app --no-control-socket --bind 127.0.0.1:{}"
OTHER_SERVERS = {
    "Flask, gunicorn's threads": Work("orders", 3, f"{_GUNICORN} --threads {CONNECTIONS}"),
    "Flask, gunicorn with gevent": Work("orders", 3, f"{_GUNICORN} --worker-class gevent"),
    "FastAPI, hypercorn with trio": Work(
        "orders", 3, "hypercorn benchmarks.service:app -k trio --workers 0 --bind 127.0.0.1:{}"
    ),
}

# No order is asked for twice, so no cache is warmer than it would be in a real service.
_orders = itertools.count(1)


@dataclass
class Service:
    contender: str
    name: str
    child: Child
    port: int
    work: Work
    served: int = 0
    costs: list[float] = field(default_factory=list)
    """CPU seconds per request, for each round."""

    def load(self, requests: int, connections: int = CONNECTIONS) -> list[float]:
        paths = (f"/{self.work.route}/{order}" for order in itertools.islice(_orders, requests))
        latencies = send_requests(self.port, paths, connections)
        self.served += requests
        return latencies

    def check(self, lab: Lab) -> None:
        """That it has counted every call, and sends spans."""
        if self.contender == "stallwatch":
            calls = Scrape(self.child.scrape()).value("pool_acquired_total", kind="http")
            is_right = calls == self.work.calls * self.served
            self.child.require(is_right, f"{calls} calls in {self.served} requests")
        self.wait_for_spans(lab)

    def wait_for_spans(self, lab: Lab) -> None:
        if self.contender != "bare":
            eventually(lambda: lab.spans_received(self.name))


@contextmanager
def serve(
    lab: Lab, contender: str, settings: dict[str, str], work: Work = REFERENCE
) -> Iterator[Service]:
    """Gives the service once it has answered its first request."""
    port = free_port()
    name = f"{contender}-{port}"
    command = work.server.format(port).split()
    settings = settings | {"OTEL_SERVICE_NAME": name} | (_peer(work) if contender == "peer" else {})
    if lab.quick:
        settings["OTEL_BSP_SCHEDULE_DELAY"] = "100"
    with lab.start(contender, *command, traced=True, settings=settings) as child:
        service = Service(contender, name, child, port, work)

        def answers() -> list[float]:
            child.require(child.process.poll() is None, "it has ended")
            return service.load(1, 1)

        eventually(answers, timeout=90, interval=0.01)
        yield service


def _peer(work: Work) -> dict[str, str]:
    """It keeps its defaults, but gets the protocol that we use, and only two instrumentations."""
    patch = {"OTEL_PYTHON_AUTO_INSTRUMENTATION_EXPERIMENTAL_GEVENT_PATCH": "patch_all"}
    return {
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "stallwatch,httpx2",
        **(patch if "gevent" in work.server else {}),
    }


@contextmanager
def rivals(lab: Lab, settings: dict[str, str], work: Work = REFERENCE) -> Iterator[list[Service]]:
    """The bare service, the peer's and ours, warmed up."""
    with ExitStack() as stack:
        services = [stack.enter_context(serve(lab, each, settings, work)) for each in LAUNCHERS]
        for service in services:
            service.load(lab.size(200, 100))
        yield services
        for service in services:
            service.check(lab)


class Block(NamedTuple):
    """From one set of processes: requests a second, and CPU seconds for each."""

    rate: float
    bare: float
    peer_adds: float
    we_add: float


def request(lab: Lab) -> Table:
    cases = {title: (settings, REFERENCE) for title, settings in SAMPLERS.items()}
    return _requests(lab, "Sampling", cases, 7)


def shapes(lab: Lab) -> Table:
    return _requests(lab, "Request", {title: ({}, work) for title, work in OTHER_WORK.items()}, 3)


def servers(lab: Lab) -> Table:
    return _requests(lab, "Server", {title: ({}, each) for title, each in OTHER_SERVERS.items()}, 3)


def _requests(
    lab: Lab, heading: str, cases: dict[str, tuple[dict[str, str], Work]], repeats: int
) -> Table:
    yield heading, "Requests/s", "Bare", "Peer adds", "stallwatch adds", "Ratio", "Range of blocks"
    for title, case in cases.items():
        blocks = [_block(lab, *case) for _ in range(lab.size(repeats, 1))]
        ratios = [block.we_add / block.peer_adds for block in blocks]
        usual = Block(*map(median, zip(*blocks, strict=True)))
        yield (
            title,
            f"{usual.rate:.0f}",
            *map(_micro, (usual.bare, usual.peer_adds, usual.we_add)),
            f"{median(ratios):.2f}x",
            f"{min(ratios):.2f} to {max(ratios):.2f}",
        )


def _block(lab: Lab, settings: dict[str, str], work: Work) -> Block:
    """New processes each time, since two of the same kind can differ by 2% for life.

    All of a process's CPU counts, also between its turns, so that no export is missed.
    """
    with rivals(lab, settings, work) as services:
        before, began = [service.child.cpu() for service in services], time.monotonic()
        for rounds in itertools.count(1):
            for service in in_turn(services, rounds):
                service.load(ROUND)
            if (elapsed := time.monotonic() - began) >= lab.size(BLOCK_SECONDS, 0):
                break
        count = rounds * ROUND
        bare, peer, ours = (
            (service.child.cpu() - cpu) / count
            for service, cpu in zip(services, before, strict=True)
        )
    return Block(count / elapsed, bare, peer - bare, ours - bare)


def throughput(lab: Lab) -> Table:
    """Defaults, with one worker saturated for a second or two at a time."""
    yield "Service", "Requests/s", "Of bare", "P50", "P99", "CPU per request"
    count = lab.size(800, 20)
    rates: dict[str, list[float]] = {contender: [] for contender in LAUNCHERS}
    latencies: dict[str, list[float]] = {contender: [] for contender in LAUNCHERS}
    with rivals(lab, {}) as services:
        for round_ in range(lab.size(5, 1)):
            for service in in_turn(services, round_):
                cpu, began = service.child.cpu(), time.perf_counter()
                latencies[service.contender] += service.load(count, connections=8)
                rates[service.contender].append(count / (time.perf_counter() - began))
                service.costs.append((service.child.cpu() - cpu) / count)
    for service in services:
        rate = median(rates[service.contender])
        percentiles = quantiles(latencies[service.contender], n=100)
        yield (
            service.contender,
            f"{rate:.0f}",
            f"{rate / median(rates['bare']):.0%}",
            *(f"{percentiles[rank - 1] * 1e3:.1f} ms" for rank in (50, 99)),
            _micro(median(service.costs)),
        )


def startup(lab: Lab) -> Table:
    """stallwatch loads its exporter at the first span, so time also runs to the first export."""
    yield "Measure", "Bare", "Peer adds", "stallwatch adds", "Ratio"
    seconds: dict[str, list[tuple[float, float]]] = {contender: [] for contender in LAUNCHERS}
    settings = {"OTEL_BSP_SCHEDULE_DELAY": "100"}
    for round_ in range(lab.size(11, 1)):
        for contender in in_turn(list(LAUNCHERS), round_):
            with serve(lab, contender, settings) as service:
                answered = service.child.cpu()
                service.wait_for_spans(lab)
                seconds[contender].append((answered, service.child.cpu()))
    for place, until in enumerate(("answer", "export")):
        usual = [median(times[place] for times in each) for each in seconds.values()]
        yield _compare(f"CPU until the first {until}", usual, "s")
    for title, settings in SAMPLERS.items():
        with rivals(lab, settings) as services:
            for service in services:
                service.load(lab.size(2000, 0))
                service.check(lab)
            memory = [service.child.memory() / 2**20 for service in services]
        yield _compare(f"Memory in service, {title}", memory, "MiB")


def _compare(title: str, values: list[float], unit: str) -> tuple[str, ...]:
    bare, peer, ours = values
    shown = (f"{each:.3g} {unit}" for each in (bare, peer - bare, ours - bare))
    return title, *shown, f"{(ours - bare) / (peer - bare):.2f}x"


def _micro(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f} µs"
