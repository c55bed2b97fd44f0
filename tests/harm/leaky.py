"""A service that has a secret wherever one can be, and stalls with all of them in hand."""

import asyncio
import contextlib
import os
import threading

import aiohttp
import asyncpg
import httpx
import psycopg_pool
import pybreaker
import redis
import requests
import sqlalchemy
import tenacity
from fastapi import FastAPI

import stallwatch

SECRET, REMOTE, POSTGRES = (os.environ[name] for name in ("SECRET", "REMOTE", "POSTGRES_URL"))
LOGIN = f"user-{SECRET}:{SECRET}"
URL = f"http://{LOGIN}@{REMOTE}/hooks/{SECRET}?api_key={SECRET}&status=500#{SECRET}"
PROXY = f"http://{LOGIN}@{REMOTE}"
HEADERS = {"X-Api-Key": SECRET, "Cookie": f"session={SECRET}"}

app = FastAPI()
direct = httpx.Client(headers=HEADERS, limits=httpx.Limits(max_connections=1), timeout=None)
proxied = httpx.Client(proxy=PROXY, mounts={f"all://{LOGIN}@unused.invalid": httpx.HTTPTransport()})
cache = redis.Redis.from_url(f"redis://:{SECRET}@127.0.0.1:{os.environ['REDIS_PORT']}")
engine = sqlalchemy.create_engine(POSTGRES.replace(":", "+psycopg:", 1))
orders = psycopg_pool.ConnectionPool(POSTGRES, min_size=1, open=True)
_forever = threading.Event()


@stallwatch.tool
@tenacity.retry(stop=tenacity.stop_after_attempt(2), reraise=True)
@pybreaker.CircuitBreaker(fail_max=2)
def fails(key):
    raise ValueError(key)


@stallwatch.tool
def hangs(key):
    direct.get(f"http://{LOGIN}@{REMOTE}/hang/{key}?key={key}")


def attempt(call, *args, **kwargs):
    with contextlib.suppress(Exception), stallwatch.tool("attempt"):
        call(*args, **kwargs)


@app.get("/blocking/{key}")
def blocking(key: str):
    direct.get(URL)
    proxied.get(URL)
    requests.get(URL, headers=HEADERS)
    requests.get(URL, proxies={"http": PROXY})
    cache.set(key, key)
    attempt(cache.execute_command, key)
    attempt(lambda: direct.get(URL).raise_for_status())
    attempt(fails, key)
    with engine.connect() as connection:
        attempt(connection.execute, sqlalchemy.text(f"select '{key}'::int"))
    with orders.connection() as connection:
        attempt(connection.execute, "select %s::int", [key])


@app.get("/waiting/{key}")
async def waiting(key: str):
    async with aiohttp.ClientSession(headers=HEADERS) as session:
        for proxy in (None, PROXY):
            async with session.get(URL, proxy=proxy) as response:
                await response.read()
    async with asyncpg.create_pool(POSTGRES, min_size=1) as pool:
        await pool.fetchval("select $1::text", key)
    async with httpx.AsyncClient() as client:
        await client.get(URL)


@app.get("/stall/{key}")
async def stall(key: str):
    for _ in range(3):
        asyncio.get_running_loop().run_in_executor(None, hangs, key)


@app.get("/fault/{key}")
def fault(key: str):
    """A fault inside stallwatch, whose exception quotes the application's value."""
    stallwatch.track_pool(_forever, "odd", read=lambda _: int(key))
