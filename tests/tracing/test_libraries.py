"""Redis and database calls, and the frameworks other than FastAPI."""

import asyncio
import contextlib
import socket

import aiohttp
import flask
import pytest
import redis
import requests
import sqlalchemy

import stallwatch
from tests.support import ROOT, STALLWATCH, eventually, free_port, get, running
from tests.tracing.shop import PARENT_ID, TRACE_ID, traceparent

SECRET = "hunter2"
both_ways = pytest.mark.parametrize("live", [True, False], ids=["live", "late"])


@both_ways
def test_redis_and_database_calls_are_client_spans(tracing, collector, tmp_path, live):
    port = free_port()
    command = ("redis-server", "--bind", "127.0.0.1", "--port", port, "--requirepass", SECRET)
    with running(*command, log=tmp_path / "log", cwd=tmp_path), tracing(live):
        eventually(lambda: "Ready to accept" in (tmp_path / "log").read_text())
        cache = redis.Redis("127.0.0.1", port, password=SECRET)
        engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/shop.db")

        @stallwatch.tool
        def store():
            cache.set(SECRET, SECRET)
            with engine.connect() as connection:
                connection.execute(sqlalchemy.text("SELECT :key FROM missing"), {"key": SECRET})

        with pytest.raises(sqlalchemy.exc.OperationalError, match=SECRET):
            store()
        cache.close()
        engine.dispose()

    cached, queried, tool = sorted(collector.spans, key=lambda span: span.end)
    assert (cached.name, cached.attributes["db.system.name"]) == (
        f"redis 127.0.0.1:{port}",
        "redis",
    )
    assert queried.name.startswith("db ")
    assert cached.parent == queried.parent == tool.id
    assert SECRET.encode() not in collector.raw


def test_a_limit_per_host_adds_a_wait_but_no_second_call(tracing, collector, dependency):
    async def run():
        connector = aiohttp.TCPConnector(limit_per_host=1)
        async with aiohttp.ClientSession(connector=connector) as session, stallwatch.tool("fetch"):
            await asyncio.gather(*(session.get(dependency.url) for _ in range(2)))

    with tracing():
        asyncio.run(run())

    assert sorted(span.name for span in collector.spans) == [
        *("GET", "GET", "execute_tool fetch", "pool.wait")
    ]
    sent = {header.split("-")[2] for header in dependency.traceparents}
    assert sent == {span.id for span in collector.named("GET")}


def make_flask(url):
    app = flask.Flask(__name__)

    @app.get("/orders/<order>")
    def order(order):
        return flask.Response(requests.get(url).text for _ in range(1))

    return app


def test_a_flask_stream_is_traced_and_leaves_nothing_for_the_next_request(
    tracing, collector, dependency
):
    with tracing():
        client = make_flask(dependency.url).test_client()
        unclosed = client.get("/orders/1", headers=traceparent("01") | {"baggage": "tenant=7"})
        client.get("/orders/2").close()
        unclosed.close()

    second, first = collector.named("GET /orders/<order>")
    assert (first.trace, first.parent, second.parent) == (TRACE_ID, PARENT_ID, "")
    assert [span.parent for span in collector.named("GET")] == [first.id, second.id]
    assert [headers["baggage"] for headers in dependency.headers] == ["tenant=7", None]


def test_under_gevent_the_export_blocks_no_request(collector, dependency, tmp_path):
    port = free_port()
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "STALLWATCH_PORT": free_port()}
    app = f"{__name__}:make_flask('{dependency.url}')"
    server = ("gunicorn", "-k", "gevent", "-b", f"127.0.0.1:{port}", app)
    with running(STALLWATCH, "run", "--", *server, log=tmp_path / "log", env=env, cwd=ROOT):
        for count in (1, 2):
            eventually(lambda: get(f"http://127.0.0.1:{port}/orders/1", timeout=60), 60)
            eventually(lambda count=count: len(collector.spans) == 2 * count)

    assert set(collector.paths()) == {"GET /orders/<order>", "GET /orders/<order> > GET"}


def test_requests_that_hold_every_wsgi_thread_are_sent_while_stuck(collector, dependency, tmp_path):
    port = free_port()
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "STALLWATCH_PORT": free_port(),
        "STALLWATCH_STALL_AFTER": 0.5,
    }
    app = f"{__name__}:make_flask('{dependency.url}/hold')"
    server = ("gunicorn", "--threads", 2, "-b", f"127.0.0.1:{port}", app)
    with (
        running(STALLWATCH, "run", "--", *server, log=tmp_path / "log", env=env, cwd=ROOT),
        contextlib.ExitStack() as stack,
    ):
        for _ in range(4):
            visitor = eventually(lambda: socket.create_connection(("127.0.0.1", port)), 60)
            stack.enter_context(visitor).sendall(b"GET /orders/1 HTTP/1.1\r\nhost: shop\r\n\r\n")
        eventually(lambda: len(collector.spans) == 4, 60)

    assert set(collector.paths()) == {"GET /orders/<order>", "GET /orders/<order> > GET"}
    assert all(span.attributes["stallwatch.unfinished"] for span in collector.spans)
