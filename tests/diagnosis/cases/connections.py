"""Services that stall on a connection pool."""

import asyncio
import contextlib
import gc
import socket

from load import again_and_again, at_once, client_of, in_threads

import stallwatch


def httpx_pool(size, **options):
    import httpx

    options.setdefault("timeout", None)
    return httpx.AsyncClient(limits=httpx.Limits(max_connections=size), **options)


async def slow_queries(url):
    import asyncpg

    orders = await asyncpg.create_pool(url, min_size=3, max_size=3)

    async def report():
        async with orders.acquire() as connection:
            await connection.execute("select pg_sleep(20)")  # here

    await at_once(80, report)


def slow_queries_in_threads(url):
    import psycopg_pool

    orders = psycopg_pool.ConnectionPool(url, min_size=2, open=True)

    def report():
        with orders.connection() as connection:
            connection.execute("select pg_sleep(20)")  # here

    in_threads(5, report)


async def bare_coroutines(url):
    client = httpx_pool(2)
    await asyncio.gather(*[client.get(f"{url}/hang") for _ in range(7)])  # here


async def dropped_streams(url):
    client = httpx_pool(2, timeout=1)
    gc.disable()  # A stalled process allocates too little to start a collection.

    @stallwatch.tool
    async def ask_model():
        request = client.build_request("GET", f"{url}/stream?status=429")
        response = await client.send(request, stream=True)  # here
        if response.status_code == 429:
            return

    for _ in range(3):
        with contextlib.suppress(Exception):
            await ask_model()
    await asyncio.Event().wait()


async def one_slow_host(url):
    import aiohttp

    mail = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=20, limit_per_host=10))

    async def send():
        async with mail.get(f"{url}/hang"):  # here
            pass

    await at_once(200, send)


async def stream_with_a_connection(database, url):
    import sqlalchemy
    from fastapi import FastAPI
    from fastapi.responses import StreamingResponse

    app, model = FastAPI(), httpx_pool(100)
    engine = sqlalchemy.create_engine(database, pool_size=3, max_overflow=0)

    @app.get("/chat")
    async def chat():
        async def answer():
            with engine.connect() as connection:
                connection.execute(sqlalchemy.text("select 1"))
                async with model.stream("GET", f"{url}/stream") as response:
                    async for chunk in response.aiter_bytes():  # here
                        yield chunk

        return StreamingResponse(answer())

    @app.get("/profile")
    def profile():
        with engine.connect():
            return "ok"

    client = client_of(app)
    chats = asyncio.create_task(at_once(3, lambda: client.get("/chat")))
    while engine.pool.checkedout() < 3:
        await asyncio.sleep(0.05)
    await asyncio.gather(chats, client.get("/profile"))


async def connection_from_a_dependency(database):
    import sqlalchemy
    from fastapi import Depends, FastAPI

    app = FastAPI()
    engine = sqlalchemy.create_engine(database, pool_size=2, max_overflow=0)

    def connect():
        with engine.connect() as connection:
            yield connection

    @app.get("/export", dependencies=[Depends(connect)])
    async def export():
        await asyncio.sleep(60)  # here

    client = client_of(app)
    await at_once(4, lambda: client.get("/export"))


async def rejected_commands(port):
    import redis.asyncio

    cache = redis.asyncio.Redis(port=port, max_connections=2)

    async def read():
        await cache.get("key")  # here

    while True:
        await at_once(100, read)
        await asyncio.sleep(0.2)


async def crowded_out(port):
    import redis.asyncio

    shared = redis.asyncio.BlockingConnectionPool(port=port, max_connections=3)
    cache = redis.asyncio.Redis(connection_pool=shared)

    @stallwatch.tool
    async def callback():
        await cache.get("order")

    @stallwatch.tool
    async def export():
        async with cache.client() as connection:
            await connection.get("row")
            await asyncio.sleep(0.1)

    for _ in range(20):
        await callback()
    await asyncio.gather(again_and_again(12, export), again_and_again(1, callback))


async def second_connection(url):
    import asyncpg

    orders = await asyncpg.create_pool(url, min_size=2, max_size=2)
    both = asyncio.Barrier(2)

    async def audit():
        async with orders.acquire():  # here
            pass

    async def transfer():
        async with orders.acquire():  # taken
            await both.wait()
            await asyncio.create_task(audit())

    await at_once(2, transfer)


def database_down(port):
    import psycopg_pool

    orders = psycopg_pool.ConnectionPool(f"host=127.0.0.1 port={port} user=app", open=True)
    in_threads(3, orders.getconn)


async def handshakes_that_time_out():
    import httpx

    silent = socket.create_server(("127.0.0.1", 0))
    client = httpx_pool(2, timeout=httpx.Timeout(None, connect=0.3))

    async def call():
        await client.get(f"https://127.0.0.1:{silent.getsockname()[1]}")  # here

    await again_and_again(5, call)


async def read_timeouts_from_the_start(url):
    import httpx

    client = httpx_pool(2, timeout=httpx.Timeout(None, read=0.3))

    async def call():
        await client.get(f"{url}/hang")  # here

    await again_and_again(6, call)


def queued_requests(url):
    import requests

    session = requests.Session()
    session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=2, pool_block=True))

    def call():
        session.get(f"{url}/hang")  # here

    in_threads(5, call)


async def threads_behind_a_pool(url):
    import httpx
    from fastapi import FastAPI

    app = FastAPI()
    tools = httpx.Client(limits=httpx.Limits(max_connections=20), timeout=None)

    @stallwatch.tool
    def fetch_stats():
        tools.get(f"{url}/hang")  # here

    @app.get("/task")
    def task():
        fetch_stats()

    client = client_of(app)
    await at_once(50, lambda: client.get("/task"))
