"""gevent and trio, and what our threads do to a process that forks or waits for signals."""

import asyncio
import json
import subprocess
import sys
import textwrap
import threading

import httpx
import pytest
import trio

import stallwatch
from stallwatch._ledger.leases import last_lease
from tests.support import STALLWATCH, clean_environment, eventually, free_port, running, scrape
from tests.tracing.collector import Collector

PATCH = "from gevent import monkey; monkey.patch_all()"
INSTRUMENT = "import stallwatch; stallwatch.instrument()"


@pytest.mark.parametrize("start", [f"{PATCH}; {INSTRUMENT}", f"{INSTRUMENT}; {PATCH}"])
def test_under_gevent_a_stall_is_told_even_while_the_hub_is_blocked(start, http_server, tmp_path):
    script = f"""
        {start}
        import concurrent.futures, gevent, threading, urllib3

        client = urllib3.PoolManager(maxsize=2, block=True)
        assert concurrent.futures.ThreadPoolExecutor(2).submit(int, "7").result() == 7

        @stallwatch.tool
        def search():
            client.request("GET", "{http_server.url}/hang")

        def nap(slots=threading.Semaphore(2)):
            with slots:
                gevent.sleep(100)

        for work in [search, nap] * 5:
            gevent.spawn(work)
        while sum(pool.pending + pool.acquired for pool in stallwatch.snapshot().pools) < 11:
            gevent.sleep(0.01)
        monkey.get_original("time", "sleep")(100)
    """
    port, log = free_port(), tmp_path / "log"
    with Collector() as collector:
        env = {
            "STALLWATCH_PORT": port,
            "STALLWATCH_STALL_AFTER": 1,
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        }
        with running(sys.executable, "-c", textwrap.dedent(script), log=log, env=env):
            labels = {"cause": "slow_dependency", "holder": "tool:search", "kind": "http"}
            eventually(lambda: scrape(port).series("stall_info", **labels))
            eventually(lambda: scrape(port).series("stall_info", site="<string>:14"))
            eventually(lambda: collector.named("execute_tool search"))
            metrics = scrape(port)

    assert (metrics.value("pool_leased"), metrics.value("pool_pending")) == (4, 6)
    assert all(each.value for each in metrics.series("adapter_up"))
    assert "Traceback" not in log.read_text()


def test_under_trio_connection_pools_are_watched_and_the_log_says_what_is_not(
    http_server, watched, caplog
):
    async def main():
        limits = httpx.Limits(max_connections=2)
        async with httpx.AsyncClient(limits=limits) as client, trio.open_nursery() as nursery:
            stallwatch.watch(client, name="remote")
            for _ in range(5):
                nursery.start_soon(stallwatch.tool("search")(client.get), f"{http_server.url}/hang")
            with trio.fail_after(30):
                while (remote().acquired, remote().pending) != (2, 3):
                    await trio.sleep(0.01)
            assert {each.holder: each.leases for each in remote().holders} == {"tool:search": 2}
            nursery.cancel_scope.cancel()

    def remote():
        return next(each for each in stallwatch.snapshot().pools if each.name == "remote")

    trio.run(main)
    trio.run(trio.sleep, 0)

    assert (remote().leased, remote().pending) == (0, 0)
    assert caplog.text.count("trio's loop, tasks, limiters and threads are not watched") == 1


def run_traced(script, collector, **env):
    env = clean_environment(
        **env,
        STALLWATCH_PORT=free_port(),
        OTEL_EXPORTER_OTLP_ENDPOINT=collector.url,
        OTEL_TRACES_SAMPLER="always_on",
    )
    command = [STALLWATCH, "run", "--", sys.executable, "-c", textwrap.dedent(script)]
    return json.loads(subprocess.check_output(command, env=env, timeout=90))


def test_a_signal_that_the_application_waits_for_does_not_land_in_the_export_thread():
    script = """
        import os, signal, stallwatch, threading, time

        with stallwatch.tool("first"):
            pass
        assert "stallwatch-export" in [thread.name for thread in threading.enumerate()]
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.kill(os.getpid(), signal.SIGUSR1)
        time.sleep(0.2)
        print(int(signal.sigwait([signal.SIGUSR1]) == signal.SIGUSR1))
    """
    with Collector() as collector:
        assert run_traced(script, collector) == 1


def test_under_gevent_no_thread_of_ours_imports_the_exporter():
    script = f"""
        {PATCH}
        import stallwatch, sys

        with stallwatch.tool("first"):
            pass
        name = "opentelemetry.exporter.otlp.proto.http.trace_exporter"
        print(int(hasattr(sys.modules.get(name), "OTLPSpanExporter")))
    """
    with Collector() as collector:
        assert run_traced(script, collector) == 1


def test_a_loop_that_moves_to_another_thread_leaves_its_tasks_behind(watched):
    loop, slots = asyncio.new_event_loop(), threading.Semaphore(2)
    is_running, may_end = threading.Event(), threading.Event()

    async def block():
        is_running.set()
        may_end.wait()

    loop.run_until_complete(asyncio.sleep(0))
    other = threading.Thread(target=loop.run_until_complete, args=(block(),))
    other.start()
    is_running.wait()
    with slots:
        owner = last_lease.get().owner()
    may_end.set()
    other.join()
    loop.close()

    assert owner.ident == threading.get_ident()


def test_a_child_forked_while_we_load_the_exporter_can_still_import_it():
    script = """
        import importlib, os, signal, stallwatch, sys, time

        name = "opentelemetry.exporter.otlp.proto.http.trace_exporter"
        with stallwatch.tool("first"):
            pass
        while name not in sys.modules:
            time.sleep(0.0001)
        if not os.fork():
            signal.alarm(20)
            os._exit(not hasattr(importlib.import_module(name), "OTLPSpanExporter"))
        print(os.wait()[1])
    """
    with Collector() as collector:
        assert run_traced(script, collector) == 0


def test_a_collection_while_stacks_are_read_does_not_crash_the_interpreter():
    script = """
        import gc, threading, time
        from stallwatch._diagnosis.stacks import Stacks

        class Cycle:
            def __init__(self):
                self.me = self
            def __del__(self):
                time.sleep(0.001)
                if time.monotonic() < end:
                    Cycle()

        def narrow(depth):
            return narrow(depth - 1) if depth else time.sleep(0.0002)

        def wide(depth, a=1, b=2.0, c="3", d=None, e=(5,)):
            return wide(depth - 1) if depth else time.sleep(0.0002)

        def work():
            while True:
                narrow(100), wide(400)

        end = time.monotonic() + 3
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        gc.set_threshold(20, 1, 1)
        gc.freeze()
        Cycle()
        while time.monotonic() < end:
            Stacks()
        print(1)
    """
    with Collector() as collector:
        assert run_traced(script, collector) == 1


def test_generators_that_the_collector_closes_do_not_crash_the_interpreter():
    script = """
        import contextvars, gc, threading, stallwatch

        gc.set_threshold(5)
        theirs, slots = contextvars.ContextVar("theirs"), threading.Semaphore(1000)

        @stallwatch.tool
        def stream():
            try:
                yield
            finally:
                with stallwatch.tool("cleanup"), slots:
                    pass

        for number in range(2000):
            cycle = [stream()]
            next(cycle[0])
            cycle.append(cycle)
            del cycle
            for _ in range(number % 7):
                theirs.set([number])
        # This does nothing while the export thread is collecting.
        while any(each.in_flight for each in stallwatch.snapshot().tools):
            gc.collect()
        print([each.durations["cancelled"].count for each in stallwatch.snapshot().tools[:1]])
    """
    with Collector() as collector:
        assert run_traced(script, collector, PYTHONMALLOC="debug") == [2000]


def test_a_generator_that_is_left_early_logs_nothing():
    script = """
        import asyncio, gc, json, logging.handlers, stallwatch, sys

        log = logging.handlers.BufferingHandler(100)
        logging.getLogger().addHandler(log)
        sys.unraisablehook = log.buffer.append

        @stallwatch.tool
        def rows():
            with stallwatch.tool("inner"):
                yield

        @stallwatch.tool
        async def chunks():
            async with stallwatch.tool("inner"):
                yield

        async def begin():
            async for _ in chunks():
                break
            left = rows()
            next(left)
            return left

        async def main():
            (await asyncio.create_task(begin())).close()

        asyncio.run(main())
        gc.collect()
        in_flight = sum(each.in_flight for each in stallwatch.snapshot().tools)
        print(json.dumps([in_flight, *map(str, log.buffer)]))
    """
    with Collector() as collector:
        assert run_traced(script, collector) == [0]


def test_a_handler_that_interrupts_the_sdk_does_not_wait_for_its_lock():
    script = """
        import faulthandler, itertools, stallwatch, sys

        def work():
            with stallwatch.tool("work"):
                pass

        faulthandler.dump_traceback_later(60, exit=True)
        for point in itertools.count():
            points = itertools.count()
            sys.setprofile(lambda *_: next(points) == point and work())
            work()
            sys.setprofile(None)
            if next(points) <= point:
                break
        print(int(point > 100 and all(stallwatch.snapshot().adapters.values())))
    """
    with Collector() as collector:
        assert run_traced(script, collector) == 1
