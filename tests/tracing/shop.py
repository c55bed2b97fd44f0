"""A FastAPI service for the tests to call in their own process."""

import asyncio

import httpx
from fastapi import FastAPI

import stallwatch

TRACE_ID, PARENT_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def traceparent(flags):
    return {"traceparent": f"00-{TRACE_ID}-{PARENT_ID}-{flags}"}


def make_shop(dependency_url, connections=1):
    app = FastAPI()
    app.state.client = client = httpx.AsyncClient(
        base_url=dependency_url, limits=httpx.Limits(max_connections=connections), timeout=60
    )
    stallwatch.watch(client, name="stock")

    @stallwatch.tool
    async def look_up(path):
        (await client.get(path)).raise_for_status()

    @app.get("/orders/{order}")
    async def order(order: str, path: str = "/items", calls: int = 1):
        with stallwatch.agent("clerk"):
            await asyncio.gather(*(look_up(path) for _ in range(calls)))

    return app


def visitor(app):
    transport = httpx.ASGITransport(app, raise_app_exceptions=False)
    return httpx.AsyncClient(transport=transport, base_url="http://shop")


def visit(app, url="/orders/1", headers=None, times=1, **params):
    async def run():
        async with visitor(app) as client:
            for _ in range(times):
                response = await client.get(url, params=params or None, headers=headers)
        if hasattr(app.state, "client"):
            await app.state.client.aclose()
        return response

    return asyncio.run(run())
