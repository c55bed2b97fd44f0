"""One ordinary use of each library. Each function here sets it up, and returns the operation."""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module as load
from typing import Any

import stallwatch

Operation = Callable[[], Any]
OPERATIONS: dict[str, Callable[[], Any]] = {}
THREAD_SAFE: list[str] = []
URL = f"{os.environ.get('DEPENDENCY')}/stock"
SLOTS = 2
"""Fewer than there are threads in the contended runs, so that those can queue."""


def operation(title: str, *, threads: bool = False) -> Callable[[Any], Any]:
    def register(make: Callable[[], Any]) -> Callable[[], Any]:
        OPERATIONS[title] = make
        if threads:
            THREAD_SAFE.append(title)
        return make

    return register


def nothing() -> None:
    pass


async def nothing_async() -> None:
    pass


def entering(get: Callable[[], Any]) -> Operation:
    def use() -> None:
        with get():
            pass

    return use


def entering_async(get: Callable[[], Any]) -> Operation:
    async def use() -> None:
        async with get():
            pass

    return use


def calling_async(call: Callable[[], Any]) -> Operation:
    async def use() -> None:
        await call()

    return use


def requesting(app: Any) -> Operation:
    test = load("werkzeug.test")
    environ = test.create_environ()
    return lambda: test.run_wsgi_app(app, environ, buffered=True)


@operation("asyncio.Semaphore")
def asyncio_semaphore() -> Operation:
    slots = asyncio.Semaphore(SLOTS)
    return entering_async(lambda: slots)


@operation("threading.Semaphore", threads=True)
def threading_semaphore() -> Operation:
    slots = threading.Semaphore(SLOTS)
    return entering(lambda: slots)


@operation("anyio.CapacityLimiter")
def anyio_limiter() -> Operation:
    slots = load("anyio").CapacityLimiter(SLOTS)
    return entering_async(lambda: slots)


@operation("anyio.to_thread")
def anyio_thread() -> Operation:
    run_sync = load("anyio.to_thread").run_sync
    return calling_async(lambda: run_sync(nothing))


@operation("ThreadPoolExecutor", threads=True)
def executor() -> Operation:
    workers = ThreadPoolExecutor(SLOTS)
    return lambda: workers.submit(nothing).result()


@operation("redis-py", threads=True)
def redis_sync() -> Operation:
    redis = load("redis")
    cache = redis.BlockingConnectionPool.from_url(os.environ["REDIS"], max_connections=SLOTS)
    client = redis.Redis(connection_pool=cache)
    return lambda: client.get("key")


@operation("redis-py, async")
def redis_async() -> Operation:
    cache = load("redis.asyncio").from_url(os.environ["REDIS"])
    return calling_async(lambda: cache.get("key"))


@operation("SQLAlchemy", threads=True)
def sqlalchemy() -> Operation:
    engine = load("sqlalchemy").create_engine(
        "sqlite://",
        creator=lambda: sqlite3.connect(":memory:", check_same_thread=False),
        poolclass=load("sqlalchemy.pool").QueuePool,
        pool_size=SLOTS,
        max_overflow=0,
    )
    return entering(engine.connect)


@operation("psycopg_pool", threads=True)
def psycopg() -> Operation:
    database = load("psycopg_pool").ConnectionPool(
        os.environ["POSTGRES"], min_size=SLOTS, open=True
    )
    return entering(database.connection)


@operation("psycopg_pool, async")
async def psycopg_async() -> Operation:
    database = load("psycopg_pool").AsyncConnectionPool(os.environ["POSTGRES"], open=False)
    await database.open(wait=True)
    return entering_async(database.connection)


@operation("asyncpg")
async def asyncpg() -> Operation:
    database = await load("asyncpg").create_pool(os.environ["POSTGRES"], min_size=SLOTS)
    return entering_async(database.acquire)


def add_httpx(library: str) -> None:
    @operation(library, threads=True)
    def blocking() -> Operation:
        client = load(library).Client(trust_env=False)
        return lambda: client.get(URL)

    @operation(f"{library}, async")
    def asynchronous() -> Operation:
        client = load(library).AsyncClient(trust_env=False)
        return calling_async(lambda: client.get(URL))


add_httpx("httpx")
add_httpx("httpx2")


@operation("aiohttp")
def aiohttp() -> Operation:
    session = load("aiohttp").ClientSession()
    return entering_async(lambda: session.get(URL))


@operation("urllib3", threads=True)
def urllib3() -> Operation:
    manager = load("urllib3").PoolManager(maxsize=SLOTS, block=True)
    return lambda: manager.request("GET", URL)


@operation("requests")
def requests() -> Operation:
    session = load("requests").Session()
    session.trust_env = False
    return lambda: session.get(URL)


@operation("Flask request")
def flask() -> Operation:
    app = load("flask").Flask("shop")
    app.get("/")(lambda: "ok")
    return requesting(app)


@operation("Django request")
def django() -> Operation:
    path, http = load("django.urls").path, load("django.http")
    urls = type("Urls", (), {"urlpatterns": [path("", lambda _request: http.HttpResponse("ok"))]})
    load("django.conf").settings.configure(ROOT_URLCONF=urls, ALLOWED_HOSTS=["localhost"])
    return requesting(load("django.core.wsgi").get_wsgi_application())


@operation("LangChain tool")
def langchain() -> Operation:
    tool = load("langchain_core.tools").tool(nothing, description="Does nothing.")
    return lambda: tool.invoke({})


@operation("Pydantic AI run")
def pydantic_ai() -> Operation:
    model = load("pydantic_ai.models.test").TestModel()
    agent = load("pydantic_ai").Agent(model, tools=[nothing_async])
    return calling_async(lambda: agent.run("Go."))


@operation("OpenAI Agents tool")
def openai_agents() -> Operation:
    tool, invoke = load("agents").function_tool(nothing_async), load("agents.tool")
    call = {"tool_name": tool.name, "tool_call_id": "1", "tool_arguments": "{}"}
    context = load("agents.tool_context").ToolContext(None, **call)
    return calling_async(
        lambda: invoke.invoke_function_tool(function_tool=tool, context=context, arguments="{}")
    )


@operation("MCP tool, both sides")
async def mcp() -> Operation:
    server = load("mcp.server.mcpserver").MCPServer("stock", log_level="ERROR")
    server.tool()(nothing_async)
    client = await load("mcp").Client(server).__aenter__()
    return calling_async(lambda: client.call_tool("nothing_async"))


@operation("Anthropic tool runner")
def anthropic_runner() -> Operation:
    def in_stock() -> str:
        return "yes"

    messages = load("anthropic").Anthropic(api_key="unused", base_url=URL).beta.messages
    ask = {"model": "stub", "max_tokens": 9, "messages": [{"role": "user", "content": "Go."}]}
    tools = [load("anthropic").beta_tool(in_stock)]
    return lambda: messages.tool_runner(tools=tools, max_iterations=1, **ask).until_done()


def add_model_sdk(library: str, client_class: str) -> None:
    @operation(f"{library} SDK call")
    def call() -> Operation:
        client = getattr(load(library), client_class)(api_key="unused", base_url=URL)
        return lambda: client.get("/models", cast_to=object)


add_model_sdk("openai", "OpenAI")
add_model_sdk("anthropic", "Anthropic")
operation("@tool", threads=True)(lambda: stallwatch.tool(nothing))
operation("@tool, async")(lambda: stallwatch.tool(nothing_async))
operation("pybreaker")(lambda: load("pybreaker").CircuitBreaker()(nothing))
operation("circuitbreaker")(lambda: load("circuitbreaker").circuit(nothing))
operation("aiobreaker")(lambda: load("aiobreaker").CircuitBreaker()(nothing_async))
operation("purgatory")(lambda: load("purgatory").SyncCircuitBreakerFactory()("stock")(nothing))
operation("interlock-cb")(lambda: load("interlock").CircuitBreaker(name="stock")(nothing))
operation("tenacity")(lambda: load("tenacity").retry(nothing))
operation("stamina")(lambda: load("stamina").retry(on=OSError)(nothing))
