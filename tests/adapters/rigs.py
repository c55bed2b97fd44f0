"""One rig for each kind of pool. To put a new adapter under the shared suite, add one here.

`make` builds `self.client` with `size` slots, and `slot` holds one for as long as it is open.
"""

import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import urlsplit

import aiohttp
import anyio
import asyncpg
import httpx
import httpx2
import psycopg_pool
import redis
import redis.asyncio
import requests
import sqlalchemy
import urllib3
from sqlalchemy.ext.asyncio import create_async_engine

RIGS = []


class Rig:
    kind = "bulkhead"
    when_full = "waits"
    """Or `rejects`, or `overflows` if the size is no hard limit."""
    can_time_out = True
    per_host = False
    is_found_late = True
    """Whether one made before `instrument` is picked up without `watch`."""
    closer = "close"

    def __init_subclass__(cls):
        if not cls.__name__.startswith("_"):
            RIGS.append(cls)

    def __init__(self, servers):
        self.http, self.postgres, self.redis = servers.http, servers.postgres, servers.redis
        self.stream = f"{self.http.url}/stream"
        self.target = {
            "http": self.http.target,
            "db": urlsplit(self.postgres).netloc.partition("@")[2],
            "redis": f"127.0.0.1:{self.redis}",
        }.get(self.kind, "")

    async def open(self, size, timeout=None):
        self.timeout = timeout
        await _result(self.make(size, timeout or 60))
        return self

    async def close(self):
        await _result(getattr(self.client, self.closer, lambda: None)())


async def _result(value):
    return await value if inspect.isawaitable(value) else value


class Httpx(Rig):
    kind, library, client_class = "http", httpx, "Client"

    def make(self, size, timeout):
        limits = self.library.Limits(max_connections=size)
        timeouts = self.library.Timeout(60, pool=timeout)
        make = getattr(self.library, self.client_class)
        self.client = make(limits=limits, timeout=timeouts, verify=False, trust_env=False)

    @contextmanager
    def slot(self):
        with self.client.stream("GET", self.stream) as response:
            yield response.status_code


class Httpx2(Httpx):
    library = httpx2


class HttpxAsync(Httpx):
    client_class, closer = "AsyncClient", "aclose"

    @asynccontextmanager
    async def slot(self):
        async with self.client.stream("GET", self.stream) as response:
            yield response.status_code


class Httpx2Async(HttpxAsync):
    library = httpx2


class Aiohttp(Rig):
    kind = "http"

    def make(self, size, timeout):
        limits = {"limit": 50, "limit_per_host": size} if self.per_host else {"limit": size}
        self.client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(**limits))

    @asynccontextmanager
    async def slot(self):
        # Only a caller that has to queue gets the short timeout, which also covers connecting.
        is_full = len(self.client.connector._acquired) > 0
        timeout = aiohttp.ClientTimeout(total=self.timeout if is_full else None)
        async with self.client.get(self.stream, timeout=timeout) as response:
            yield response.status


class AiohttpPerHost(Aiohttp):
    per_host = True


class Urllib3(Rig):
    kind, per_host, closer = "http", True, "clear"

    def make(self, size, timeout):
        self.client = urllib3.PoolManager(maxsize=size, block=True, retries=False)

    @contextmanager
    def slot(self):
        options = {"preload_content": False, "pool_timeout": self.timeout}
        response = self.client.request("GET", self.stream, **options)
        yield response.status
        response.close()
        response.release_conn()


class RequestsBlocking(Rig):
    kind, per_host, can_time_out = "http", True, False

    def make(self, size, timeout):
        self.client = requests.Session()
        self.client.trust_env = False
        options = {"pool_maxsize": size, "pool_block": self.when_full == "waits"}
        self.client.mount("http://", requests.adapters.HTTPAdapter(**options))

    @contextmanager
    def slot(self):
        with self.client.get(self.stream, stream=True) as response:
            yield response.status_code


class Requests(RequestsBlocking):
    when_full = "overflows"


class Redis(Rig):
    kind, library, when_full = "redis", redis, "rejects"

    def make(self, size, timeout):
        options = {"host": "127.0.0.1", "port": self.redis, "max_connections": size}
        make = self.library.ConnectionPool
        if self.when_full == "waits":
            make, options["timeout"] = self.library.BlockingConnectionPool, timeout
        self.client = self.library.Redis.from_pool(make(**options))

    @contextmanager
    def slot(self):
        with self.client.pipeline() as pipeline:
            yield pipeline.watch("key")


class RedisBlocking(Redis):
    when_full = "waits"


class RedisAsync(Redis):
    library, closer = redis.asyncio, "aclose"

    @asynccontextmanager
    async def slot(self):
        async with self.client.pipeline() as pipeline:
            yield await pipeline.watch("key")


class RedisAsyncBlocking(RedisAsync):
    when_full = "waits"


class Sqlalchemy(Rig):
    kind, closer = "db", "dispose"
    create, driver = staticmethod(sqlalchemy.create_engine), "psycopg"

    def make(self, size, timeout):
        url = self.postgres.replace(":", f"+{self.driver}:", 1)
        self.client = self.create(url, pool_size=1, max_overflow=size - 1, pool_timeout=timeout)

    @contextmanager
    def slot(self):
        with self.client.connect() as connection:
            yield connection.scalar(sqlalchemy.text("select 7"))


class SqlalchemyAsync(Sqlalchemy):
    create, driver = staticmethod(create_async_engine), "asyncpg"

    @asynccontextmanager
    async def slot(self):
        async with self.client.connect() as connection:
            yield await connection.scalar(sqlalchemy.text("select 7"))


class Psycopg(Rig):
    kind = "db"

    def make(self, size, timeout):
        self.client = psycopg_pool.ConnectionPool(self.postgres, min_size=size, open=True)
        self.client.wait()

    @contextmanager
    def slot(self):
        with self.client.connection(self.timeout) as connection:
            yield connection.execute("select 7").fetchone()


class PsycopgAsync(Psycopg):
    async def make(self, size, timeout):
        self.client = psycopg_pool.AsyncConnectionPool(self.postgres, min_size=size, open=False)
        await self.client.open(wait=True)

    @asynccontextmanager
    async def slot(self):
        async with self.client.connection(self.timeout) as connection:
            yield await (await connection.execute("select 7")).fetchone()


class Asyncpg(Rig):
    kind = "db"

    async def make(self, size, timeout):
        self.client = await asyncpg.create_pool(self.postgres, min_size=size, max_size=size)

    @asynccontextmanager
    async def slot(self):
        timeout = 60 if self.client.get_idle_size() else self.timeout
        async with self.client.acquire(timeout=timeout) as connection:
            yield await connection.fetchval("select 7")


class AsyncioSemaphore(Rig):
    permits, can_time_out, is_found_late = asyncio.Semaphore, False, False

    def make(self, size, timeout):
        self.client = self.permits(size)

    @asynccontextmanager
    async def slot(self):
        async with self.client as result:
            yield result is None


class AnyioSemaphore(AsyncioSemaphore):
    permits = anyio.Semaphore


class AnyioLimiter(AsyncioSemaphore):
    permits = anyio.CapacityLimiter


class ThreadingSemaphore(AsyncioSemaphore):
    permits = threading.Semaphore

    @contextmanager
    def slot(self):
        with self.client as result:
            yield result


class ThreadingBoundedSemaphore(ThreadingSemaphore):
    permits, can_time_out = threading.BoundedSemaphore, True

    @contextmanager
    def slot(self):
        if not self.client.acquire(timeout=self.timeout):
            raise TimeoutError
        yield True
        self.client.release()


class Executor(Rig):
    can_time_out, closer = False, "shutdown"

    def make(self, size, timeout):
        self.client = ThreadPoolExecutor(size)

    def run(self, job):
        return asyncio.get_running_loop().run_in_executor(self.client, job)

    @asynccontextmanager
    async def slot(self):
        loop, started, leave = asyncio.get_running_loop(), asyncio.Event(), threading.Event()
        job = self.run(lambda: (loop.call_soon_threadsafe(started.set), leave.wait()))
        try:
            await started.wait()
            yield True
        finally:
            if not started.is_set():
                job.cancel()
            leave.set()
        await job


class AnyioThreads(Executor):
    is_found_late = False

    def make(self, size, timeout):
        self.client = anyio.CapacityLimiter(size)

    def run(self, job):
        return asyncio.ensure_future(anyio.to_thread.run_sync(job, limiter=self.client))
