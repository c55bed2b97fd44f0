"""The doctor on real clients, used well and used badly."""

import asyncio
import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import httpx
import pytest
import requests
import sqlalchemy
import tenacity

from tests.cli.staging import command

THREADS = 15


@pytest.fixture
def url(watched):
    together = threading.Barrier(THREADS)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            if self.path == "/together":
                together.wait(30)
            self.send_response(500 if self.path == "/failing" else 200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    class Server(ThreadingHTTPServer):
        request_queue_size = THREADS

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def examined(port):
    result = command("doctor", "--json", STALLWATCH_PORT=port)
    [service] = json.loads(result.output)["services"]
    assert result.exit_code == bool(service["findings"])
    return service


def retried(function):
    return tenacity.retry(stop=tenacity.stop_after_attempt(3))(function)


def test_clients_that_are_used_well_get_no_finding(watched, url, tmp_path):
    async def with_aiohttp():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30)) as session:
            for _ in range(25):
                async with session.get(url) as response:
                    await response.read()

    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/db")
    with httpx.Client(trust_env=False, timeout=30) as client, requests.Session() as session:
        session.trust_env = False
        for _ in range(25):
            retried(client.get)(url)
            retried(session.get)(url, timeout=30)
            with engine.connect() as connection:
                connection.execute(sqlalchemy.text("SELECT 1"))
        asyncio.run(with_aiohttp())
        service = examined(watched)
    engine.dispose()
    assert service["findings"] == []
    assert service["calls"] >= 100


def no_timeout(url):
    with httpx.Client(trust_env=False, timeout=None) as client:
        client.get(url)


def a_client_for_each_call(url):
    for _ in range(12):
        httpx.get(url, trust_env=False, verify=False)


def more_threads_than_connections(url):
    with requests.Session() as session, ThreadPoolExecutor(THREADS) as threads:
        session.trust_env = False
        session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=2))
        list(threads.map(lambda _: session.get(f"{url}/together", timeout=30), range(THREADS)))


def retries_inside_retries(url):
    with httpx.Client(trust_env=False) as client, contextlib.suppress(tenacity.RetryError):
        inner = retried(lambda: client.get(f"{url}/failing").raise_for_status())
        retried(lambda: inner())()


@pytest.mark.parametrize(
    ("flaw", "rule"),
    [
        (no_timeout, "missing_timeout"),
        (a_client_for_each_call, "client_per_request"),
        (more_threads_than_connections, "discarded_connections"),
        (retries_inside_retries, "multiplied_retries"),
    ],
)
def test_each_flaw_is_found_and_nothing_else(watched, url, flaw, rule):
    flaw(url)
    assert [finding["rule"] for finding in examined(watched)["findings"]] == [rule]
