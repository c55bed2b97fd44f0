"""What one lease or call costs, without tracing: next to hand-written metrics, and by library."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

from benchmarks.harness import Child, Lab, Table, in_turn
from benchmarks.operations import OPERATIONS, THREAD_SAFE
from tests.servers import postgres_server, redis_server

THREADS = 8
ROUND_SECONDS = 0.01

Contender = tuple[Child, str]
"""A process, and the hand-written metrics to put around the operation."""


@contextmanager
def _pair(lab: Lab, **settings: str) -> Iterator[tuple[Child, Child]]:
    with ExitStack() as stack:
        settings["REDIS"] = f"redis://127.0.0.1:{stack.enter_context(redis_server())}"
        bare, ours = (
            stack.enter_context(lab.start(each, "benchmarks.repeating", settings=settings))
            for each in ("bare", "stallwatch")
        )
        yield bare, ours


def lease(lab: Lab) -> Table:
    yield (
        *("Operation", "Bare", "OpenTelemetry SDK adds", "prometheus-client adds"),
        *("stallwatch adds", "Ratio to the SDK"),
    )
    with _pair(lab) as (bare, ours):
        contenders = [(bare, ""), (bare, "opentelemetry"), (bare, "prometheus"), (ours, "")]
        for title in ("asyncio.Semaphore", "redis-py, async"):
            costs = _measure(contenders, title, 1, lab.size(120, 1))
            yield title, *map(_micro, costs), f"{costs[3] / costs[1]:.2f}x"


def adapters(lab: Lab) -> Table:
    yield "Operation", "Bare", "stallwatch adds", f"Adds with {THREADS} threads"
    costs: dict[tuple[str, int], list[list[float]]] = defaultdict(list)
    cases = [(title, 1) for title in OPERATIONS] + [(title, THREADS) for title in THREAD_SAFE]
    with postgres_server() as url:
        # Several pairs, since two processes of the same kind can differ by 2% for life.
        for _ in range(lab.size(3, 1)):
            with _pair(lab, POSTGRES=url) as (bare, ours):
                for title, threads in cases:
                    rounds = lab.size(15 if threads == 1 else 3, 1)
                    contenders = [(bare, ""), (ours, "")]
                    costs[title, threads].append(_measure(contenders, title, threads, rounds))
    usual = {case: [*map(median, zip(*each, strict=True))] for case, each in costs.items()}
    for title in OPERATIONS:
        crowded = usual.get((title, THREADS))
        yield title, *map(_micro, usual[title, 1]), _micro(crowded[1]) if crowded else ""


def _measure(contenders: list[Contender], title: str, threads: int, rounds: int) -> list[float]:
    """The first one's cost, and what each other adds: medians of differences within a round."""

    def run(contender: Contender, count: int) -> float:
        child, metrics = contender
        return child.ask("repeat", title, count, threads, metrics)

    for contender in contenders:
        run(contender, 50)
    # A thread has to outlast Python's switch interval, or the threads would run one by one.
    count = max(10, int(ROUND_SECONDS / max(run(each, 20) for each in contenders)))
    ours = contenders[-1][0]
    before = ours.ask("counted")
    costs: dict[Contender, list[float]] = {contender: [] for contender in contenders}
    for round_ in range(rounds):
        for contender in in_turn(contenders, round_):
            costs[contender].append(run(contender, count))
    seen, done = ours.ask("counted") - before, rounds * count * threads
    ours.require(seen >= done, f"{title}: only {seen} of {done} were counted")
    bare, *others = costs.values()
    return [median(bare)] + [
        median(cost - base for cost, base in zip(each, bare, strict=True)) for each in others
    ]


def _micro(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} µs"
