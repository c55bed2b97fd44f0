"""Names without end leave series and memory bounded, and hide no stall that comes after them."""

import asyncio
import contextlib
import gc
import json
import subprocess
import sys
import threading
import time
import weakref

import httpcore
import pytest
import sqlalchemy
import urllib3
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

import stallwatch
from stallwatch._ledger.pools import pools
from stallwatch._reports import REPORTS
from tests.support import eventually, get, scrape

FLOOD = 50_000
ODD_NAMES = ['a"b\\', "a\nb\r", "工具 أداة 🔥", "\ud800", "x" * 100_000, "\0\x1b[2J", " ", "{a=1}#"]


@pytest.fixture
def stall_after():
    return 1


def paths(numbers):
    app = Starlette(routes=[Route("/orders/{id}", Response())])

    async def ignore(_message):
        pass

    async def ask():
        for number in numbers:
            path = f"/orders/{number}" if number % 2 else f"/probe{number}"
            scope = {"type": "http", "method": f"M{number}", "path": path, "headers": []}
            await app(scope, None, ignore)
            if number % 100 == 0:
                await asyncio.sleep(0)

    asyncio.run(ask())


def hosts(numbers):
    """A connection is only taken and given back, so no name is ever looked up."""
    with urllib3.PoolManager(num_pools=5) as crawler:
        for number in numbers:
            host = crawler.connection_from_host(f"host{number}.invalid")
            host._put_conn(host._get_conn())


def tools(numbers):
    slots = threading.Semaphore(2)
    for number in numbers:
        with stallwatch.agent(f"agent{number}"), stallwatch.tool(f"tool{number}"), slots:
            pass


def clients(numbers):
    for _ in numbers:
        httpcore.ConnectionPool().close()


def named_pools(numbers):
    for number in numbers:
        with stallwatch.watch(threading.Semaphore(2), name=f"tenant{number}"):
            pass


def live_blocks():
    gc.collect()
    return sys.getallocatedblocks()


@contextlib.contextmanager
def threads(count, run):
    """`run` gets an event, which is set when it is time to leave."""
    leave = threading.Event()
    started = [threading.Thread(target=run, args=(leave,)) for _ in range(count)]
    for thread in started:
        thread.start()
    try:
        yield
    finally:
        leave.set()
        for thread in started:
            thread.join()


def stall(port, **labels):
    """Wait for the series that the alerts page from."""
    return eventually(lambda: scrape(port).series("stall_info", **labels), interval=0.3)[0].labels


@pytest.mark.parametrize(
    ("flood", "most_series"),
    [(paths, 300), (hosts, 5000), (tools, 16_000), (clients, 300), (named_pools, 6000)],
)
def test_a_flood_is_bounded_and_a_stall_after_it_is_told_by_name(flood, most_series, watched):
    flood(range(1000))
    scrape(watched)
    time.sleep(1.5)  # The watchdog's own window fills.
    before = live_blocks()
    flood(range(1000, FLOOD))

    # Far less than one object for each name.
    assert live_blocks() - before < FLOOD / 2
    assert len(scrape(watched).samples) < most_series
    assert len(pools.by_id) < 10

    slots = stallwatch.watch(threading.Semaphore(2), name="payments")

    def pay(leave):
        with stallwatch.tool("charge"), slots:
            leave.wait()

    with threads(3, pay):
        labels = stall(watched, kind="bulkhead", holder="tool:charge")
        assert labels["pool"] == ("other/bulkhead" if flood is named_pools else "payments")
        assert labels["site"].startswith("tests/harm/test_floods.py:")
        metrics = scrape(watched)
        assert metrics.value("pool_pending", pool=labels["pool"]) == 1
        assert metrics.value("pool_queued_seconds_total", pool=labels["pool"]) > 0.5


def test_a_hung_tool_past_the_cap_is_named(watched):
    tools(range(300))

    def hang(leave):
        with stallwatch.tool("latecomer"):
            leave.wait()

    with threads(1, hang):
        labels = stall(watched, cause="hung_call")
    assert (labels["pool"], labels["holder"]) == ("latecomer", "tool:latecomer")


def test_a_greedy_holder_past_the_cap_is_named(watched):
    slots = threading.Semaphore(2)
    for number in range(100):
        with stallwatch.tool(f"tool{number}"), slots:
            pass

    def export(leave):
        while not leave.is_set():
            with stallwatch.tool("export"), slots:
                leave.wait(0.005)

    with threads(8, export):
        assert stall(watched, cause="overload")["holder"] == "tool:export"


def test_odd_names_break_no_scrape_or_report(watched):
    breakers, semaphores = [], []

    class Thing:
        pass

    def use(name, slots):
        def run(leave):
            threading.current_thread().name = name
            with stallwatch.agent(name), stallwatch.tool(name), slots.ask(name) as lease:
                lease.grant()
                with slots.ask(name, queue=True):
                    leave.wait()

        return threads(1, run)

    with contextlib.ExitStack() as stack:
        for name in ODD_NAMES:
            semaphores.append(Thing())
            slots = stallwatch.track_pool(semaphores[-1], name, kind="http", limit=1)
            breakers.append(Thing())
            stallwatch.track_breaker(breakers[-1], name).called("ok")
            stack.enter_context(use(name, slots))
        eventually(lambda: len(scrape(watched).series("stall_info")) == len(ODD_NAMES))

        url = f"http://127.0.0.1:{watched}"
        metrics = scrape(watched)
        for name in ("pool_limit", "tool_in_flight", "agent_in_flight"):
            assert len(metrics.series(name)) == len(ODD_NAMES)
        check = ["promtool", "check", "metrics"]
        checked = subprocess.run(check, input=metrics.text, text=True, capture_output=True)
        assert checked.returncode == 0, checked.stderr
        open_metrics = get(f"{url}/metrics", headers={"Accept": "application/openmetrics-text"})
        assert list(text_string_to_metric_families(open_metrics))
        for report in REPORTS:
            assert json.loads(get(f"{url}/api/{report}"))


def test_disposed_engines_leave_neither_objects_nor_dead_references(watched):
    def dead_references_after(engines):
        for _ in range(engines):
            engine = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.QueuePool)
            engine.connect().close()
            engine.dispose()
        del engine
        gc.collect()
        return sum(type(each) is weakref.ref and each() is None for each in gc.get_objects())

    before = dead_references_after(20)
    assert dead_references_after(300) - before < 30
    assert sum(pool.acquired for pool in stallwatch.snapshot().pools if pool.kind == "db") == 320
    assert sum(each.kind == "db" for each in pools.by_id.values()) < 5
