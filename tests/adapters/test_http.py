"""What is particular to the HTTP clients."""

import asyncio
import contextlib
import gc
import itertools
import time

import aiohttp
import anthropic
import httpx
import httpx2
import hypercorn.asyncio
import openai
import pytest
import requests
import urllib3
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import stallwatch
from tests.adapters.callers import (
    failures,
    held_leases,
    in_thread,
    names,
    outcomes,
    pool,
    reaches,
    run_python,
)
from tests.servers import PASSWORD, accepts
from tests.support import free_port, until

pytestmark = pytest.mark.usefixtures("watched")


async def get_with_aiohttp(url, timeout):
    connector = aiohttp.TCPConnector(limit_per_host=2)
    timeouts = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=timeout)
    async with aiohttp.ClientSession(connector=connector, timeout=timeouts) as session:
        await (await session.get(url)).read()


def get_with(library):
    def get(url, timeout):
        timeouts = (30, timeout) if library is requests else library.Timeout(30, read=timeout)
        return in_thread(lambda: library.get(url, timeout=timeouts))

    return get


every_client = pytest.mark.parametrize(
    "get",
    [get_with_aiohttp, get_with(httpx), get_with(httpx2), get_with(requests)],
    ids=["aiohttp", "httpx", "httpx2", "requests"],
)


@every_client
async def test_a_call_is_counted_once_with_how_it_ended(get, http_server):
    await get(f"{http_server.url}/?status=404", 30)
    await get(f"{http_server.url}/?status=503", 30)
    for path in ("hang", "stream"):
        with pytest.raises(Exception, match=r"(?i)time"):
            await get(f"{http_server.url}/{path}", 0.1)

    assert outcomes() == {"ok": 1, "error": 1, "timeout": 2}
    assert not any(each.leased or failures(each) for each in stallwatch.snapshot().pools)


@pytest.mark.parametrize("library", [httpx, httpx2])
async def test_a_body_that_is_cut_short_is_an_error_and_one_that_is_left_is_not(
    library, http_server
):
    with library.Client() as client:
        with pytest.raises(library.RemoteProtocolError):
            client.get(f"{http_server.url}/short")
        with client.stream("GET", f"{http_server.url}/stream") as response:
            next(response.iter_raw())
    async with library.AsyncClient() as client:
        with pytest.raises(library.RemoteProtocolError):
            await client.get(f"{http_server.url}/short")

    assert outcomes() == {"error": 2, "ok": 1}


def test_a_slow_reader_of_a_stream_hears_each_chunk_that_has_been_buffered(http_server):
    client = stallwatch.watch(httpx.Client(), name="events")
    with client, client.stream("GET", f"{http_server.url}/stream?ping=0.001") as response:
        (lease,) = held_leases("events")
        time.sleep(0.1)
        heard = {lease.heard for _ in itertools.islice(response.iter_raw(), 20)}

    assert len(heard) == 20


@every_client
async def test_a_refused_connection_is_a_connect_failure_and_no_wait(get):
    with pytest.raises(Exception, match=r"(?i)connect"):
        await get(f"http://127.0.0.1:{free_port()}", 30)

    for each in stallwatch.snapshot().pools:
        assert (failures(each), each.connect_failures) == ({"error": 1}, 1)
        assert (each.acquired, each.leased, each.queued_seconds) == (0, 0, 0)
    assert outcomes() == {"error": 1}


@every_client
async def test_a_call_to_a_hung_host_shows_as_calling_with_no_read_timeout(get, http_server):
    call = asyncio.ensure_future(get(f"{http_server.url}/hang", None))
    await until(lambda: http_server.requests)

    await until(lambda: all(held_leases(name)[0].calling for name in names()))
    for each in stallwatch.snapshot().pools:
        (holder,) = each.holders
        assert (holder.timeouts["connect"], holder.timeouts["read"]) == (30, None)
    http_server.release()
    await call


@contextlib.asynccontextmanager
async def http2_server(max_streams):
    release, stop, config = asyncio.Event(), asyncio.Event(), hypercorn.Config()
    port = free_port()
    config.bind, config.h2_max_concurrent_streams = f"127.0.0.1:{port}", max_streams

    async def app(scope, _receive, send):
        if scope["type"] == "http":
            await release.wait()
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": b"ok"})

    def is_up():
        with contextlib.suppress(OSError):
            return accepts(port)

    server = asyncio.create_task(hypercorn.asyncio.serve(app, config, shutdown_trigger=stop.wait))
    await until(is_up)
    try:
        yield f"127.0.0.1:{port}", release
    finally:
        release.set()
        stop.set()
        await server


@pytest.mark.parametrize("library", [httpx, httpx2])
@pytest.mark.parametrize("client_class", ["Client", "AsyncClient"])
async def test_http2_streams_are_a_pool_of_their_own(library, client_class):
    client = getattr(library, client_class)(http1=False, http2=True, timeout=60)
    stallwatch.watch(client, name="api")
    async with http2_server(max_streams=5) as (target, release):
        streams, calls = f"api/streams/{target}", []
        for started in range(1, 13):
            if client_class == "Client":
                calls.append(in_thread(lambda: client.get(f"http://{target}")))
            else:
                calls.append(asyncio.create_task(client.get(f"http://{target}")))
            await reaches(streams, limit=5, leased=min(started, 5), pending=max(0, started - 5))
        await reaches("api", leased=1, pending=0, leaked=0)

        release.set()
        await asyncio.gather(*calls)
        await reaches(streams, leased=0, pending=0, acquired=12)
        assert outcomes() == {"ok": 12}
        await (in_thread(client.close) if client_class == "Client" else client.aclose())


def test_each_mount_and_proxy_of_an_httpx_client_is_a_pool(http_server):
    proxy = f"http://user:{PASSWORD}@{http_server.target}"
    mounts = {"all://127.0.0.1": httpx.HTTPTransport(), "http://": httpx.HTTPTransport(proxy=proxy)}
    with stallwatch.watch(httpx.Client(mounts=mounts), name="web") as client:
        client.get("http://example.invalid/")
        client.get(http_server.url)

    used = {each.name: each.acquired for each in stallwatch.snapshot().pools}
    assert used == {"web": 0, "web/127.0.0.1": 1, "web/proxy/http": 1}
    assert pool("web/proxy/http").holders[0].target == "example.invalid:80"


async def test_a_proxy_password_never_shows(http_server):
    proxy, url = f"http://user:{PASSWORD}@{http_server.target}", "http://example.invalid/"
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit_per_host=2)) as session:
        await session.get(url, proxy=proxy)
    with stallwatch.watch(requests.Session(), name="web") as web:
        web.get(url, proxies={"http": proxy})

    assert pool(f"web/{http_server.target}").acquired == 1
    assert len(names()) == 3
    assert PASSWORD not in repr(stallwatch.snapshot())


async def test_aiohttp_callers_queue_on_the_total_when_their_host_has_room(http_server):
    connector = aiohttp.TCPConnector(limit=1, limit_per_host=5)
    async with stallwatch.watch(aiohttp.ClientSession(connector=connector), name="web") as web:
        calls = asyncio.gather(*(web.get(f"{http_server.url}/hang") for _ in range(3)))
        await reaches("web", leased=1, pending=2)
        await reaches(f"web/{http_server.target}", leased=1, pending=0)
        http_server.release()
        await calls


async def test_a_crawler_adds_neither_names_nor_memory_without_end(http_server):
    connector = aiohttp.TCPConnector(limit_per_host=2, force_close=True)
    async with stallwatch.watch(aiohttp.ClientSession(connector=connector), name="web") as web:
        for number in range(80):
            await web.get(f"http://host{number}.invalid/", proxy=http_server.url)

        assert len(names()) <= 22
        assert len(stallwatch._ledger.pools.pools.by_id) <= 33
        assert sum(each.acquired for each in stallwatch.snapshot().pools) == 2 * 80


@pytest.mark.parametrize(("blocks", "left"), [(True, 1), (False, 0)])
def test_a_dropped_urllib3_stream_is_a_leak_only_if_the_pool_blocks(blocks, left, http_server):
    manager = stallwatch.watch(urllib3.PoolManager(maxsize=2, block=blocks), name="api")
    manager.request("GET", f"{http_server.url}/stream", preload_content=False)
    gc.collect()
    manager.request("GET", http_server.url)

    api = pool(f"api/{http_server.target}")
    assert (api.leased, api.leaked) == (left, left)


def test_clients_made_for_one_call_share_a_name(http_server):
    for _ in range(2):
        requests.get(http_server.url)
        httpx.get(http_server.url)

    assert names() == {"httpx", f"requests/{http_server.target}"}


@pytest.mark.parametrize(
    "sdk", [openai.OpenAI, openai.AsyncOpenAI, anthropic.Anthropic, anthropic.AsyncAnthropic]
)
def test_watch_names_the_pool_of_an_sdk_client(sdk):
    client = sdk(api_key=PASSWORD)

    assert stallwatch.watch(client, name="llm") is client
    assert (pool("llm").kind, pool("llm").limit) == ("http", 1000)


def test_an_exporters_calls_are_not_the_applications(http_server):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(endpoint=http_server.url)))

    provider.get_tracer("test").start_span("work").end()
    provider.shutdown()

    assert http_server.requests
    assert not names()


@pytest.mark.parametrize("first", ["alias", "instrument"])
def test_httpx2_as_an_alias_of_httpx_counts_each_call_once(first, http_server):
    steps = ["import httpx2; httpx2.alias_httpx()", "stallwatch.instrument()"]
    script = f"""
import stallwatch
{"; ".join(steps if first == "alias" else reversed(steps))}
import httpx, httpcore
client = stallwatch.watch(httpx.Client(), name="api")
client.get("{http_server.url}")
seen = stallwatch.snapshot()
print([(each.name, each.acquired) for each in seen.pools], all(seen.adapters.values()))
"""
    assert run_python(script) == "[('api', 1)] True\n"
