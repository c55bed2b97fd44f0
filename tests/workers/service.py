"""A tiny service for both kinds of server. Each request keeps a slot of its worker's pool."""

import asyncio
import os

import stallwatch

if os.environ.get("CALL_INSTRUMENT"):
    stallwatch.instrument()


class Slots:
    pass


slots = Slots()
# The limit tells a test which process is behind which worker number.
pool = stallwatch.track_pool(slots, "slots", read=lambda _: stallwatch.PoolState(os.getpid()))


def take():
    pool.ask().grant()
    return f"{os.getpid()} {asyncio._get_running_loop() is not None}".encode()


def wsgi(_environ, start_response):
    start_response("200 OK", [])
    return [take()]


async def asgi(scope, _receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": take()})
