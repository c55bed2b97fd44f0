"""What one lease or call costs, without tracing: next to hand-written metrics, and by library."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

from benchmarks.harness import Child, Lab, Table, in_turn
from benchmarks.operations import OPERATIONS, THREAD_SAFE
from tests.servers import postgres_server, redis_server

THREADS = 8
ROUND_SECONDS = 0.04
COMPARED = ("asyncio.Semaphore", "threading.Semaphore", "redis-py", "redis-py, async")

Contender = tuple[Child, str]
"""A process, and the hand-written metrics to put around the operation."""


def lease(lab: Lab) -> Table:
    yield (
        *("Operation", "Bare", "OpenTelemetry SDK adds", "prometheus-client adds"),
        *("stallwatch adds", "Ratio to the SDK", "Range"),
    )
    costs: dict[str, list[list[float]]] = {title: [] for title in COMPARED}
    for _ in range(lab.size(15, 1)):
        with _contenders(lab, "opentelemetry", "prometheus") as contenders:
            for title, sets in costs.items():
                sets.append(_measure(contenders, title, 1, lab.size(15, 1)))
    for title, sets in costs.items():
        ratios = [ours / sdk for _, sdk, _, ours in sets]
        shown = (f"{median(ratios):.2f}x", f"{min(ratios):.2f} to {max(ratios):.2f}")
        yield title, *map(_micro, _medians(sets)), *shown


def adapters(lab: Lab) -> Table:
    yield "Operation", "Bare", "stallwatch adds", f"Adds with {THREADS} threads"
    costs: dict[tuple[str, int], list[list[float]]] = defaultdict(list)
    cases = [(title, 1) for title in OPERATIONS] + [(title, THREADS) for title in THREAD_SAFE]
    with postgres_server() as url:
        for _ in range(lab.size(3, 1)):
            with _contenders(lab, POSTGRES=url) as contenders:
                for title, threads in cases:
                    rounds = lab.size(15 if threads == 1 else 3, 1)
                    costs[title, threads].append(_measure(contenders, title, threads, rounds))
    usual = {case: _medians(sets) for case, sets in costs.items()}
    for title in OPERATIONS:
        crowded = usual.get((title, THREADS))
        yield title, *map(_micro, usual[title, 1]), _micro(crowded[1]) if crowded else ""


@contextmanager
def _contenders(lab: Lab, *metrics: str, **settings: str) -> Iterator[list[Contender]]:
    """The bare one, one for each kind of hand-written `metrics`, and ours.

    Each has a process, so that all begin a turn with caches equally cold. Measure with several
    sets, since two processes of the same kind can differ by 2% for life.
    """
    kinds = [*(("bare", each) for each in ("", *metrics)), ("stallwatch", "")]
    with ExitStack() as stack:
        settings["REDIS"] = f"redis://127.0.0.1:{stack.enter_context(redis_server())}"
        yield [
            (stack.enter_context(lab.start(kind, "benchmarks.repeating", settings=settings)), each)
            for kind, each in kinds
        ]


def _medians(sets: list[list[float]]) -> list[float]:
    return [*map(median, zip(*sets, strict=True))]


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
