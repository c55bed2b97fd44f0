"""The same causes, in other libraries and shapes. Each gets the addresses of three servers."""

import asyncio
import threading
import time

from load import again_and_again, at_once, client_of, in_threads

import stallwatch


async def async_engine_slow_query(url, postgres, redis_port):
    from sqlalchemy import text
    from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

    address = postgres.replace("postgresql", "postgresql+asyncpg")
    engine = create_async_engine(address, pool_size=2, max_overflow=0)

    async def job():
        async with AsyncSession(engine) as session:
            await session.execute(text("select pg_sleep(20)"))  # here

    await at_once(5, job)


def engine_connections_kept(url, postgres, redis_port):
    import flask
    import sqlalchemy

    app, kept = flask.Flask("app"), []
    address = postgres.replace("postgresql", "postgresql+psycopg")
    engine = sqlalchemy.create_engine(address, pool_size=2, max_overflow=0)

    @app.get("/job")
    def job():
        kept.append(engine.connect())  # here
        return "ok"

    for _ in range(3):
        app.test_client().get("/job").close()


async def psycopg_never_returned(url, postgres, redis_port):
    import psycopg_pool

    async with psycopg_pool.AsyncConnectionPool(postgres, min_size=2, open=False) as pool:

        async def job():
            connection = await pool.getconn()  # here
            await connection.execute("select 1")

        await at_once(3, job)


async def asyncpg_kept_through_a_sleep(url, postgres, redis_port):
    import asyncpg

    pool = await asyncpg.create_pool(postgres, min_size=2, max_size=2)

    async def job():
        async with pool.acquire() as connection:
            await connection.fetch("select 1")
            await asyncio.sleep(30)  # here

    await at_once(4, job)


async def asyncpg_without_a_context(url, postgres, redis_port):
    import asyncpg

    pool = await asyncpg.create_pool(postgres, min_size=2, max_size=2)

    async def job():
        await asyncio.wait_for(pool.fetch("select pg_sleep(20)"), 60)  # here

    await at_once(4, job)


def redis_that_never_answers(url, postgres, redis_port):
    import socket

    import redis

    silent = socket.create_server(("127.0.0.1", 0))
    address = {"host": "127.0.0.1", "port": silent.getsockname()[1], "socket_timeout": None}
    cache = redis.Redis(connection_pool=redis.BlockingConnectionPool(2, **address))

    def job():
        cache.get("key")  # here

    in_threads(4, job)
    time.sleep(60)


def requests_streams_dropped(url, postgres, redis_port):
    import gc

    import requests

    session = requests.Session()
    session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=2, pool_block=True))

    def job():
        session.get(f"{url}/stream", stream=True)  # here

    gc.disable()
    for _ in range(3):
        job()


async def aiohttp_responses_dropped(url, postgres, redis_port):
    import aiohttp

    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=2))

    async def job():
        await session.get(f"{url}/stream")  # here

    await at_once(3, job)


async def stream_left_open(url, postgres, redis_port):
    import httpx2

    client = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=2), timeout=None)

    async def job():
        async with client.stream("GET", f"{url}/stream"):
            await asyncio.Event().wait()  # here

    await at_once(4, job)


async def model_that_hangs(url, postgres, redis_port):
    import httpx2
    import openai

    http = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=2))
    model = openai.AsyncOpenAI(api_key="dummy", base_url=f"{url}/hang", http_client=http)
    embeddings = model.embeddings

    async def job():
        await embeddings.create(model="m", input="text")  # here

    await at_once(4, job)


async def default_executor_on_a_hung_host(url, postgres, redis_port):
    import requests

    def fetch():
        requests.get(f"{url}/hang")  # here

    async def job():
        await asyncio.to_thread(fetch)

    await at_once(40, job)


async def limiter_around_a_task_group(url, postgres, redis_port):
    import anyio
    import httpx

    limiter, client = anyio.CapacityLimiter(2), httpx.AsyncClient(timeout=None)

    async def fetch():
        await client.get(f"{url}/hang")  # here

    async def job():
        async with limiter, asyncio.TaskGroup() as group:
            group.create_task(fetch())
            group.create_task(fetch())

    await at_once(4, job)


def thread_permit_through_a_sleep(url, postgres, redis_port):
    gate = threading.BoundedSemaphore(2)

    def job():
        with gate:
            time.sleep(30)  # here

    in_threads(4, job)


def thread_permit_behind_a_lock(url, postgres, redis_port):
    gate, lock = threading.Semaphore(2), threading.Lock()
    lock.acquire()

    def job():
        with gate:
            lock.acquire()  # here

    in_threads(4, job)


async def second_permit_through_gather(url, postgres, redis_port):
    gate, both = asyncio.Semaphore(2), asyncio.Barrier(2)

    async def step():
        await gate.acquire()  # here

    async def job():
        async with gate:
            await both.wait()
            await asyncio.gather(step(), step())

    await at_once(2, job)


async def second_request_inside_a_stream(url, postgres, redis_port):
    import httpx

    client = httpx.AsyncClient(limits=httpx.Limits(max_connections=2), timeout=None)
    both = asyncio.Barrier(2)

    async def job():
        async with client.stream("GET", f"{url}/stream"):
            await both.wait()
            await client.get(url)  # here

    await at_once(2, job)


async def more_http_calls_than_connections(url, postgres, redis_port):
    import httpx

    client = httpx.AsyncClient(limits=httpx.Limits(max_connections=2), timeout=None)

    async def job():
        await client.get(url)  # here

    await again_and_again(10, job)


def hung_tool_in_a_route(url, postgres, redis_port):
    from fastapi import FastAPI

    app = FastAPI()

    @stallwatch.tool
    def job():
        threading.Event().wait()  # here

    @app.get("/run")
    def run():
        job()

    asyncio.run(client_of(app).get("/run"))


async def permit_with_a_watched_redis_key(url, postgres, redis_port):
    import redis.asyncio

    cache, permits = redis.asyncio.Redis(port=int(redis_port)), asyncio.Semaphore(2)

    async def job():
        async with permits, cache.pipeline() as transaction:
            await transaction.watch("stock")
            await asyncio.sleep(60)  # here

    await at_once(5, job)
