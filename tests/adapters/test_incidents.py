"""Stalls that Python services have had, cut down to their core. Here the numbers are checked."""

import asyncio
import gc
import threading
import time

import aiohttp
import asyncpg
import httpcore
import httpx
import pytest
import redis.asyncio
import requests
import sqlalchemy
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

import stallwatch
from stallwatch._ledger.pools import pools
from tests.adapters.callers import (
    cancelled_afterwards,
    failures,
    held_leases,
    holders,
    in_thread,
    pool,
    reaches,
)
from tests.support import scrape, until

pytestmark = pytest.mark.usefixtures("watched")


def inbound(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app")


async def test_three_slow_queries_hold_asyncpg_against_77_callers(postgres_url):
    orders = await asyncpg.create_pool(postgres_url, min_size=3, max_size=3)
    stallwatch.watch(orders, name="orders")

    async def report():
        await orders.execute("select pg_sleep(100)")

    async with cancelled_afterwards(report() for _ in range(80)):
        await reaches("orders", limit=3, leased=3, pending=77)
        await until(lambda: all(lease.calling for lease in held_leases("orders")))
        lines = {lease.code.line(lease.offset) for lease in held_leases("orders")}
        assert lines == {report.__code__.co_firstlineno + 1}
    await orders.close()


def test_dropped_429_streams_leak_and_the_next_timeout_is_queueing(http_server):
    client = httpx.Client(
        limits=httpx.Limits(max_connections=2), timeout=httpx.Timeout(30, pool=0.1)
    )
    stallwatch.watch(client, name="llm")
    for _ in range(2):
        request = client.build_request("GET", f"{http_server.url}/stream?status=429")
        assert client.send(request, stream=True).status_code == 429
    gc.collect()

    with pytest.raises(httpx.PoolTimeout):
        client.get(http_server.url)

    llm = pool("llm")
    assert (llm.leased, llm.leaked, failures(llm)) == (2, 2, {"timeout": 1})
    assert not stallwatch.snapshot().dependencies
    client.close()


async def test_a_slot_that_httpcore_loses_to_a_cancellation_is_leaked(http_server):
    connections = stallwatch.watch(httpcore.AsyncConnectionPool(max_connections=1), name="lost")
    first = await connections.handle_async_request(
        httpcore.Request("GET", f"{http_server.url}/stream", headers={"Host": "app"})
    )
    queued = asyncio.create_task(connections.request("GET", http_server.url))
    await reaches("lost", pending=1)
    (waiting,) = (each for each in connections._requests if each.is_queued())
    assign = waiting.assign_to_connection
    waiting.assign_to_connection = lambda connection: (assign(connection), queued.cancel())

    await first.aclose()
    await asyncio.wait([queued])

    assert not connections._requests
    await reaches("lost", leased=1, leaked=1, pending=0)
    await connections.aclose()


async def test_one_slow_host_fills_its_own_aiohttp_limit_and_not_the_total(http_server):
    connector = aiohttp.TCPConnector(limit=20, limit_per_host=10)
    async with stallwatch.watch(aiohttp.ClientSession(connector=connector), name="mail") as mail:
        async with cancelled_afterwards(mail.get(f"{http_server.url}/hang") for _ in range(200)):
            await reaches(f"mail/{http_server.target}", limit=10, leased=10, pending=190)
            await reaches("mail", limit=20, leased=10, pending=0, queued_seconds=0)
        await reaches(f"mail/{http_server.target}", leased=0, pending=0)


async def test_60_threads_overflow_a_requests_pool_of_10(http_server):
    session, name = stallwatch.watch(requests.Session(), name="api"), f"api/{http_server.target}"
    calls = [in_thread(lambda: session.get(f"{http_server.url}/hang")) for _ in range(60)]

    await reaches(name, limit=None, leased=60, pending=0, acquired=60)
    http_server.release()
    await asyncio.gather(*calls)

    done = await reaches(name, leased=0, idle=10, queued_seconds=0)
    # Threads that find the last free place at the same moment are not seen to lose it.
    assert 45 <= done.discarded <= 50


async def test_a_streaming_route_keeps_its_connections_without_using_them(postgres_url):
    url = postgres_url.replace(":", "+psycopg:", 1)
    engine = stallwatch.watch(sqlalchemy.create_engine(url, pool_size=3, max_overflow=0), name="db")
    app, ended = FastAPI(), asyncio.Event()

    @app.get("/chat")
    def chat():
        connection = engine.connect()
        connection.execute(sqlalchemy.text("select 1"))

        async def tokens():
            with connection:
                await ended.wait()
                yield b"done"

        return StreamingResponse(tokens())

    @app.get("/profile")
    def profile():
        engine.connect().close()

    async with inbound(app) as client:
        calls = [asyncio.create_task(client.get("/chat")) for _ in range(3)]
        await reaches("db", acquired=3)
        calls.append(asyncio.create_task(client.get("/profile")))
        full = await reaches("db", limit=3, leased=3, pending=1, pending_inbound=1, leaked=0)
        assert holders(full) == {"route:GET /chat": 3}
        await until(lambda: all(lease.calling is False for lease in held_leases("db")))
        ended.set()
        await asyncio.gather(*calls)
    engine.dispose()


async def test_the_default_redis_pool_rejects_and_never_queues(redis_port):
    cache = stallwatch.watch(redis.asyncio.Redis(port=redis_port, max_connections=2), name="cache")

    answers = await asyncio.gather(*(cache.ping() for _ in range(100)), return_exceptions=True)

    refused = sum(answer is not True for answer in answers)
    seen = pool("cache")
    assert refused > 50
    assert (failures(seen), seen.acquired) == ({"rejected": refused}, 100 - refused)
    assert (seen.pending, seen.queued_seconds) == (0, 0)
    await cache.aclose()


async def test_45_def_routes_fill_the_40_threads_while_health_and_metrics_answer(watched):
    app, wake = FastAPI(), threading.Event()
    app.get("/slow")(lambda: wake.wait(60))

    @app.get("/health")
    async def health():
        return "ok"

    async with inbound(app) as client:
        calls = asyncio.gather(*(client.get("/slow") for _ in range(45)))
        try:
            full = await reaches("request-threads", kind="threads", limit=40, leased=40, pending=5)
            await until(lambda: holders(pool(full.name)) == {"route:GET /slow": 40})
            assert (await client.get("/health")).status_code == 200
            assert scrape(watched).value("pool_pending", kind="threads") == 5
        finally:
            wake.set()
            await calls


@pytest.mark.parametrize("through_child", [False, True])
async def test_holders_that_ask_for_a_second_slot_are_linked_to_their_first(through_child):
    slots, both_hold = stallwatch.watch(asyncio.Semaphore(2), name="slots"), asyncio.Barrier(2)

    async def work():
        async with slots:
            await both_hold.wait()
            await (asyncio.create_task(slots.acquire()) if through_child else slots.acquire())

    async with cancelled_afterwards(work() for _ in range(2)):
        await reaches("slots", leased=2, pending=2)
        waiting = pools.by_id[id(slots)].waiting
        assert {lease.outer for lease in waiting} == set(held_leases("slots"))


async def test_requests_queue_on_a_semaphore_whose_holders_call_a_hung_host(http_server):
    app, permits = FastAPI(), stallwatch.watch(asyncio.Semaphore(10), name="permits")
    async with httpx.AsyncClient(timeout=None) as outbound, inbound(app) as client:

        @app.get("/ask")
        async def ask():
            async with permits:
                await outbound.get(f"{http_server.url}/hang")

        async with cancelled_afterwards(client.get("/ask") for _ in range(25)):
            full = await reaches("permits", leased=10, pending=15, pending_inbound=15)
            assert holders(full) == {"route:GET /ask": 10}


async def test_a_batch_of_600_jobs_is_counted_exactly_and_is_not_inbound():
    permits = stallwatch.watch(asyncio.Semaphore(10), name="batch")

    async def job():
        async with permits:
            await asyncio.to_thread(time.sleep, 0.001)

    batch = asyncio.gather(*(job() for _ in range(600)))
    await asyncio.sleep(0)
    assert (pool("batch").pending, pool("batch").pending_inbound) == (590, 0)
    await batch

    for name in ("batch", "default-executor"):
        assert not failures(await reaches(name, acquired=600, leased=0, pending=0, oldest_lease=0))


async def test_a_stream_of_pings_is_heard_from_and_a_subscription_is_no_leak(servers):
    subscriber = stallwatch.watch(redis.asyncio.Redis(port=servers.redis), name="news").pubsub()
    await asyncio.create_task(subscriber.subscribe("news"))
    async with (
        stallwatch.watch(httpx.AsyncClient(), name="llm") as llm,
        llm.stream("GET", f"{servers.http.url}/stream?ping=0.01") as response,
        cancelled_afterwards([response.aread()]),
    ):
        (stream,), since = held_leases("llm"), time.monotonic()
        await until(lambda: stream.heard > since + 0.05)
        assert [lease.standing for lease in held_leases("news")] == [True]
        assert [(pool(name).leased, pool(name).leaked) for name in ("llm", "news")] == [(1, 0)] * 2
    await subscriber.aclose()
