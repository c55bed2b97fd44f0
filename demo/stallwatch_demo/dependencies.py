"""The world outside the services, in a process of its own. Every fault lives here.

`PUT /faults/INCIDENT` switches a fault on, `DELETE` switches it off, and `GET` reads it.
"""

import asyncio
import contextlib
import functools
import random
import sqlite3
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import click
from aiohttp import web

from stallwatch_demo.incidents import INCIDENTS, ORDERS

# A broken service queues without limit, so a forgotten fault must not stay on.
LONGEST_FAULT = 600
REDIS_ROUND_TRIP = 0.05


class Fault:
    def __init__(self) -> None:
        self.began, self.ended = asyncio.Event(), asyncio.Event()
        self.ended.set()
        self._expiry: asyncio.TimerHandle | None = None

    @property
    def on(self) -> bool:
        return self.began.is_set()

    def switch(self, on: bool) -> None:
        if self._expiry:
            self._expiry.cancel()
        if on:
            self._expiry = asyncio.get_running_loop().call_later(LONGEST_FAULT, self.switch, False)
        (self.began if on else self.ended).set()
        (self.ended if on else self.began).clear()


class World:
    """The remote APIs. They share one server, which answers on a port for each of them."""

    def __init__(self) -> None:
        self.faults = {name: Fault() for name in INCIDENTS}
        self._random = random.Random(0)
        self.app = web.Application()
        self.app.add_routes(
            [
                web.route("*", "/faults/{incident}", self._fault),
                web.get("/stats", self._stats),
                web.get("/search", self._api(0.08, {"best": 7})),
                web.get("/pages/{page}", self._api(0.05, {"text": "Sales rose in spring."})),
                web.post("/completions", self._api(0.7, {"text": "Sales rose by 4%."})),
                web.post("/messages", self._mail),
                web.get("/wanted", self._wanted_shards),
            ]
        )

    async def _answer(self, seconds: float, body: Any, spread: float = 0.3) -> web.Response:
        await asyncio.sleep(seconds * self._random.lognormvariate(0, spread))
        return web.json_response(body)

    def _api(self, seconds: float, body: Any) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            return await self._answer(seconds, body)

        return handle

    async def _fault(self, request: web.Request) -> web.Response:
        fault = self.faults.get(request.match_info["incident"])
        if fault is None:
            raise web.HTTPNotFound(text=f"The faults are: {', '.join(self.faults)}\n")
        if request.method in ("PUT", "DELETE"):
            fault.switch(request.method == "PUT")
        return web.json_response({"on": fault.on})

    async def _stats(self, request: web.Request) -> web.Response:
        # At its concurrency limit, it accepts the request and says nothing.
        await self.faults["slow-tool"].ended.wait()
        return await self._answer(0.2, {"growth": 0.04})

    async def _mail(self, request: web.Request) -> web.Response:
        seconds = 2 if self.faults["tiny-pool"].on else 0.2
        return await self._answer(seconds, {"queued": True}, spread=0.1)

    async def _wanted_shards(self, request: web.Request) -> web.Response:
        shards = 32 if self.faults["noisy-neighbour"].on else 1
        return web.json_response({shard: self._random.randint(5, 30) for shard in range(shards)})


def _open_orders(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=30, check_same_thread=False)
    with database:
        database.execute(
            "CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item, quantity)"
        )
        rows = ((order, f"item-{order % 7}", 1 + order % 3) for order in range(ORDERS))
        database.executemany("INSERT OR IGNORE INTO orders VALUES (?, ?, ?)", rows)
    return database


async def _run_slow_queries(database: sqlite3.Connection, fault: Fault) -> None:
    """Lock the table as a long unindexed update would, without burning a core on the scan."""
    while True:
        await fault.began.wait()
        await asyncio.to_thread(database.execute, "BEGIN EXCLUSIVE")
        await fault.ended.wait()
        database.rollback()


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    with contextlib.closing(sink), contextlib.suppress(ConnectionError):
        while data := await source.read(65536):
            await asyncio.sleep(delay)
            sink.write(data)


async def _relay(redis: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Put Redis at a distance, so that a pool fills at a rate that costs little CPU."""
    host, port = redis.rsplit(":", 1)
    with contextlib.closing(writer):
        replies, commands = await asyncio.open_connection(host, port)
        await asyncio.gather(_copy(reader, commands, REDIS_ROUND_TRIP), _copy(replies, writer, 0))


async def _serve(
    host: str, ports: tuple[int, ...], database: Path, redis: tuple[int, str] | None
) -> None:
    world = World()
    orders = _open_orders(database)
    if redis:
        await asyncio.start_server(functools.partial(_relay, redis[1]), host, redis[0])
    runner = web.AppRunner(world.app, access_log=None, handler_cancellation=True)
    await runner.setup()
    for port in ports:
        await web.TCPSite(runner, host, port).start()
    await _run_slow_queries(orders, world.faults["retry-storm"])


@click.command(help=__doc__)
@click.option("--host", default="127.0.0.1")
@click.option("--port", "ports", type=int, multiple=True, required=True)
@click.option("--database", type=click.Path(path_type=Path), required=True)
@click.option("--redis", type=(int, str), metavar="PORT HOST:PORT", help="Relay a port to Redis.")
def main(host: str, ports: tuple[int, ...], database: Path, redis: tuple[int, str] | None) -> None:
    asyncio.run(_serve(host, ports, database, redis))


if __name__ == "__main__":
    main()
