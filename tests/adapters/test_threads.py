"""What is particular to executors, threads, semaphores and locks."""

import asyncio
import contextvars
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import httpx
import pytest
import uvloop
from fastapi import Depends, FastAPI

import stallwatch
from stallwatch._ledger import activity, carrying
from stallwatch._ledger.leases import last_lease
from stallwatch._ledger.reading import is_leaked
from tests.adapters.callers import (
    cancelled_afterwards,
    failures,
    held_leases,
    holders,
    in_thread,
    names,
    pool,
    reaches,
)
from tests.support import BIN, eventually, free_port, get, running, scrape, until

pytestmark = pytest.mark.usefixtures("watched")

theirs = contextvars.ContextVar("theirs", default="unset")


def context():
    current = activity.current.get()
    return current and current.holder(), theirs.get()


def test_our_context_follows_a_job_and_theirs_does_not(monkeypatch):
    span = contextvars.ContextVar("span", default=None)
    monkeypatch.setattr(carrying, "carried", [*carrying.carried, span])

    def submit():
        theirs.set("request")
        span.set("parent")
        with stallwatch.tool("search"):
            return executor.submit(lambda: (*context(), span.get()))

    with ThreadPoolExecutor(1) as executor:
        assert contextvars.Context().run(submit).result() == ("tool:search", "unset", "parent")
        later = contextvars.Context().run(executor.submit, lambda: (*context(), span.get()))
        assert later.result() == (None, "unset", None)


def test_what_a_pooled_thread_sets_for_itself_stays_as_without_us():
    with ThreadPoolExecutor(1) as executor, stallwatch.tool("search"):
        executor.submit(theirs.set, "kept")
        assert executor.submit(theirs.get).result() == "kept"
        assert executor.submit(dict, fn=1, self=2).result() == {"fn": 1, "self": 2}


def test_our_context_follows_a_thread_and_leaves_it_as_it_was():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(context()))
    with stallwatch.tool("search"):
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError, match="once"):
            thread.start()

    assert seen == [("tool:search", "unset")]
    assert "run" not in vars(thread)


@pytest.mark.parametrize("to", ["thread", "job"])
def test_a_permit_handed_to_another_thread_is_leaked_only_when_that_ends(to):
    permits, leave = stallwatch.watch(threading.Semaphore(2), name="permits"), threading.Event()
    executor = ThreadPoolExecutor(1)

    def hand_over():
        permits.acquire()
        if to == "job":
            executor.submit(leave.wait)
        else:
            threading.Thread(target=leave.wait).start()

    taker = threading.Thread(target=hand_over)
    taker.start()
    taker.join()
    (lease,) = held_leases("permits")

    assert not is_leaked(lease, lease.granted + 100, grace=1)
    leave.set()
    eventually(lambda: is_leaked(lease, lease.granted + 100, grace=1))
    executor.shutdown()


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_the_default_executor_is_a_bulkhead_whose_jobs_know_their_lease(run):
    leave = threading.Event()

    async def main():
        lease = await asyncio.to_thread(last_lease.get)
        assert (lease.is_job, lease.account.name) == (True, "default-executor")
        size = pool("default-executor").limit
        jobs = asyncio.gather(*(asyncio.to_thread(leave.wait, 60) for _ in range(size + 2)))
        try:
            await reaches("default-executor", kind="bulkhead", leased=size, pending=2)
        finally:
            leave.set()
            await jobs

    run(main())


def test_jobs_that_a_shutdown_cancels_or_refuses_leave_the_queue():
    executor, leave = stallwatch.watch(ThreadPoolExecutor(1), name="jobs"), threading.Event()
    for _ in range(3):
        executor.submit(leave.wait)
    eventually(lambda: pool("jobs").leased)

    executor.shutdown(wait=False, cancel_futures=True)
    with pytest.raises(RuntimeError, match="shutdown"):
        executor.submit(print)
    leave.set()

    assert pool("jobs").pending == 0
    assert sum(failures(pool("jobs")).values()) == 3


def test_gunicorns_threads_serve_requests_and_routes_hold_them(tmp_path, http_server):
    (tmp_path / "shop.py").write_text(f"""
import urllib.request, flask, stallwatch
stallwatch.instrument()
app = flask.Flask("shop")
app.get("/slow/<item>")(lambda item: urllib.request.urlopen("{http_server.url}/hang").read())
""")
    port, side_port = free_port(), free_port()
    command = (BIN / "gunicorn", "shop:app", "--threads", 2, "-b", f"127.0.0.1:{port}")
    env = {"STALLWATCH_PORT": side_port, "HOME": tmp_path, "XDG_RUNTIME_DIR": tmp_path}
    with (
        running(*command, log=tmp_path / "log", cwd=tmp_path, env=env),
        ThreadPoolExecutor(5) as clients,
    ):
        eventually(lambda: scrape(side_port))
        for number in range(5):
            clients.submit(get, f"http://127.0.0.1:{port}/slow/{number}", 60)

        def is_full():
            seen = scrape(side_port)
            gauges = [
                seen.value(f"pool_{each}", kind="threads")
                for each in ("limit", "leased", "pending", "pending_inbound")
            ]
            assert gauges == [2, 2, 3, 3]
            return seen.value("pool_holder_leases", holder="route:GET /slow/<item>") == 2

        try:
            eventually(is_full)
        finally:
            http_server.release()


def test_signals_mutexes_and_the_semaphores_of_libraries_are_no_bulkheads():
    kept = [threading.Semaphore(0), threading.Semaphore(1), asyncio.Semaphore(1), httpx.Client()]
    counter = threading.Semaphore(2)
    counter.release(3)

    limits = [each.limit for each in stallwatch.snapshot().pools if each.kind == "bulkhead"]
    assert limits == [None], kept


def test_a_semaphore_watched_while_in_use_learns_its_size():
    permits = threading.Semaphore(1)
    permits.acquire()
    stallwatch.watch(permits, name="permits")
    permits.release()

    assert (pool("permits").limit, pool("permits").leased) == (1, 0)


@pytest.mark.parametrize("make", [anyio.Semaphore, anyio.CapacityLimiter])
def test_anyio_permits_made_before_the_loop_keep_their_name_and_count_rejections(make):
    outside = make(2)

    async def main():
        async with cancelled_afterwards(hold(outside) for _ in range(2)):
            (name,) = await until(names)
            await reaches(name, limit=2, leased=2)
            with pytest.raises(anyio.WouldBlock):
                outside.acquire_nowait()
            assert name.endswith(".outside")
            assert failures(pool(name)) == {"rejected": 1}

    asyncio.run(main())


async def hold(permits):
    async with permits:
        await asyncio.Event().wait()


async def test_a_fastapi_dependency_with_max_concurrency_is_a_bulkhead():
    def scarce():
        yield

    app = FastAPI()

    @app.get("/", dependencies=[Depends(scarce, max_concurrency=2)])
    async def route():
        await asyncio.Event().wait()

    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app")
    async with cancelled_afterwards(client.get("/") for _ in range(3)):
        full = await reaches(f"{__name__}/max_concurrency", acquired=2, pending_inbound=1)
        assert holders(full) == {"route:GET /": 2}


@pytest.mark.parametrize("make", [asyncio.Lock, anyio.Lock])
@pytest.mark.parametrize("is_made_in_loop", [True, False])
def test_an_async_lock_is_a_bulkhead_of_one_once_watched(make, is_made_in_loop):
    early = None if is_made_in_loop else stallwatch.watch(make(), name="lock")

    async def main():
        lock = early or stallwatch.watch(make(), name="lock")
        async with make(), cancelled_afterwards(hold(lock) for _ in range(3)):
            await reaches("lock", limit=1, leased=1, pending=2, acquired=1)
        await reaches("lock", leased=0, pending=0, oldest_lease=0)
        assert names() == {"lock"}

    asyncio.run(main())


@pytest.mark.parametrize("make", [threading.Lock, threading.RLock])
async def test_a_thread_lock_is_watched_through_its_stand_in(make):
    lock = stallwatch.watch(make(), name="lock")

    with lock:
        assert not await in_thread(lambda: lock.acquire(blocking=False))
        assert not await in_thread(lambda: lock.acquire(timeout=0.01))
        waiter = in_thread(lambda: (lock.acquire(), lock.release()))
        await reaches("lock", limit=1, leased=1, pending=1)
    await waiter

    done = await reaches("lock", leased=0, acquired=2)
    assert failures(done) == {"rejected": 1, "timeout": 1}
    with pytest.raises(RuntimeError, match="release"):
        lock.release()


async def test_a_watched_rlock_is_one_lease_however_deep_and_is_free_during_a_wait():
    condition = threading.Condition(stallwatch.watch(threading.RLock(), name="lock"))

    def wait():
        with condition, condition:
            return condition.wait(60)

    waiter = in_thread(wait)
    await reaches("lock", acquired=1, leased=0)
    with condition:
        condition.notify()

    assert await waiter
    await reaches("lock", acquired=3, leased=0)


def test_dropping_the_stand_in_of_a_lock_gets_a_warning(caplog):
    with caplog.at_level(logging.WARNING):
        stallwatch.watch(threading.Lock(), name="lock")

    assert "only through what watch() returns" in caplog.text
    assert not names()
