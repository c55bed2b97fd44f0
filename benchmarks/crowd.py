"""The child that has many pools, and callers who wait for them for ever."""

import asyncio
import gc
import tracemalloc

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.routing import Route

import stallwatch
from benchmarks.answering import answer

SLOTS = 10

pools: list[asyncio.Semaphore] = []
tasks: list[asyncio.Task[None]] = []
never = asyncio.Event()


@stallwatch.tool
async def look_up(pool: asyncio.Semaphore, done: asyncio.Event | None = None) -> None:
    async with pool:
        if done is not None:
            await done.wait()


async def show(request: Request) -> None:
    await look_up(pools[request.path_params["pool"]], never)


app = Starlette(routes=[Route("/{pool:int}", show)])


async def make_pools(count: int) -> None:
    for number in range(count):
        pools.append(stallwatch.watch(asyncio.Semaphore(SLOTS), name=f"pool-{number}"))
        await look_up(pools[-1])


async def fill(waiters: int) -> None:
    """Take every slot, and spread the waiters evenly. Each is a request that calls a tool."""
    for number in range(len(pools) * SLOTS + waiters):
        scope = {"type": "http", "method": "GET", "path": f"/{number % len(pools)}"}
        tasks.append(asyncio.create_task(app(scope, never.wait, never.wait)))
    await asyncio.sleep(0)


async def stalls() -> int:
    return len(stallwatch.snapshot().stalls)


async def lease(count: int) -> None:
    for number in range(count):
        await look_up(pools[number % len(pools)])
        if number % 1000 == 0:
            await asyncio.sleep(0)


async def bytes_to_fill(waiters: int) -> int:
    tracemalloc.start()
    await fill(waiters)
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


if __name__ == "__main__":
    answer(make_pools, fill, stalls, lease, bytes_to_fill)
