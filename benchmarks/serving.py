"""The reference service under uvicorn: bare, under the peer, and under stallwatch."""

import itertools
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from statistics import median, quantiles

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

# No order is asked for twice, so no cache is warmer than it would be in a real service.
_orders = itertools.count(1)


@dataclass
class Service:
    contender: str
    name: str
    child: Child
    port: int
    served: int = 0
    costs: list[float] = field(default_factory=list)
    """CPU seconds per request, for each block or round."""

    def load(self, requests: int, connections: int = CONNECTIONS) -> list[float]:
        latencies = send_requests(self.port, itertools.islice(_orders, requests), connections)
        self.served += requests
        return latencies

    def check(self, lab: Lab) -> None:
        """That it has counted every call, and sends spans."""
        if self.contender == "stallwatch":
            calls = Scrape(self.child.scrape()).value("pool_acquired_total", kind="http")
            self.child.require(calls == 3 * self.served, f"{calls} calls in {self.served} requests")
        if self.contender != "bare":
            eventually(lambda: lab.spans_received(self.name))


@contextmanager
def serve(lab: Lab, contender: str, settings: dict[str, str]) -> Iterator[Service]:
    """Gives the service once it has answered its first request."""
    port = free_port()
    name = f"{contender}-{port}"
    command = ("uvicorn", "benchmarks.service:app", "--port", port, "--no-access-log")
    settings = settings | {"OTEL_SERVICE_NAME": name}
    if lab.quick:
        settings["OTEL_BSP_SCHEDULE_DELAY"] = "100"
    with lab.start(contender, *command, traced=True, settings=settings) as child:
        service = Service(contender, name, child, port)

        def answers() -> list[float]:
            child.require(child.process.poll() is None, "it has ended")
            return service.load(1, 1)

        eventually(answers, timeout=90, interval=0.01)
        yield service


@contextmanager
def rivals(lab: Lab, settings: dict[str, str]) -> Iterator[list[Service]]:
    """The bare service, the peer's and ours, warmed up."""
    with ExitStack() as stack:
        services = [stack.enter_context(serve(lab, each, settings)) for each in LAUNCHERS]
        for service in services:
            service.load(lab.size(300, 100))
        yield services
        for service in services:
            service.check(lab)


def request(lab: Lab) -> Table:
    """A block counts all of a process's CPU, also between its turns, so no export is missed."""
    yield (
        *("Sampling", "Requests/s", "Bare", "Peer adds", "stallwatch adds", "Ratio"),
        *("Range of blocks", "Spans per request: peer, stallwatch"),
    )
    for title, settings in SAMPLERS.items():
        with rivals(lab, settings) as services:
            rates = [_block(services, lab.size(BLOCK_SECONDS, 0)) for _ in range(lab.size(7, 1))]
        bare, peer, ours = services
        ratios = [a / b for a, b in zip(_added(ours, bare), _added(peer, bare), strict=True)]
        yield (
            title,
            f"{median(rates):.0f}",
            *(
                _micro(median(each))
                for each in (bare.costs, _added(peer, bare), _added(ours, bare))
            ),
            f"{median(ratios):.2f}x",
            f"{min(ratios):.2f} to {max(ratios):.2f}",
            ", ".join(
                f"{lab.spans_received(each.name) / each.served:.2f}" for each in (peer, ours)
            ),
        )


def _block(services: list[Service], seconds: float) -> float:
    before, began = [service.child.cpu() for service in services], time.monotonic()
    for rounds in itertools.count(1):
        for service in in_turn(services, rounds):
            service.load(ROUND)
        if (elapsed := time.monotonic() - began) >= seconds:
            break
    for service, cpu in zip(services, before, strict=True):
        service.costs.append((service.child.cpu() - cpu) / (rounds * ROUND))
    return rounds * ROUND / elapsed


def throughput(lab: Lab) -> Table:
    """Defaults, with one worker saturated for a second or two at a time."""
    yield "Service", "Requests/s", "Of bare", "P50", "P99", "CPU per request"
    count = lab.size(800, 20)
    rates: dict[str, list[float]] = {contender: [] for contender in LAUNCHERS}
    latencies: dict[str, list[float]] = {contender: [] for contender in LAUNCHERS}
    with rivals(lab, {}) as services:
        for round_ in range(lab.size(6, 1)):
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
    """What either side imports late counts: time runs to the first answer, memory further."""
    yield "Measure", "Bare", "Peer adds", "stallwatch adds", "Ratio"
    seconds: dict[str, list[float]] = {contender: [] for contender in LAUNCHERS}
    for round_ in range(lab.size(7, 1)):
        for contender in in_turn(list(LAUNCHERS), round_):
            with serve(lab, contender, {}) as service:
                seconds[contender].append(service.child.cpu())
    yield _compare("CPU until the first answer", [median(each) for each in seconds.values()], "s")
    for title, settings in SAMPLERS.items():
        with rivals(lab, settings) as services:
            for service in services:
                service.load(lab.size(700, 0))
                service.check(lab)
            memory = [service.child.memory() / 2**20 for service in services]
        yield _compare(f"Memory in service, {title}", memory, "MiB")


def _compare(title: str, values: list[float], unit: str) -> tuple[str, ...]:
    bare, peer, ours = values
    shown = (f"{each:.3g} {unit}" for each in (bare, peer - bare, ours - bare))
    return title, *shown, f"{(ours - bare) / (peer - bare):.2f}x"


def _added(service: Service, bare: Service) -> list[float]:
    return [cost - base for cost, base in zip(service.costs, bare.costs, strict=True)]


def _micro(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f} µs"
