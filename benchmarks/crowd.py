"""The child that has many pools, and callers who wait for them for ever."""

import asyncio
import gc
import tracemalloc

import stallwatch
from benchmarks.answering import answer

SLOTS = 10

pools: list[asyncio.Semaphore] = []
tasks: list[asyncio.Task[None]] = []


@stallwatch.tool
async def look_up(pool: asyncio.Semaphore, done: asyncio.Event | None = None) -> None:
    async with pool:
        if done is not None:
            await done.wait()


async def make_pools(count: int) -> None:
    for number in range(count):
        pools.append(stallwatch.watch(asyncio.Semaphore(SLOTS), name=f"pool-{number}"))
        await look_up(pools[-1])


async def fill(waiters: int) -> None:
    """Take every slot, and spread the waiters evenly. Each is in a tool call of its own."""
    never = asyncio.Event()
    for number in range(len(pools) * SLOTS + waiters):
        tasks.append(asyncio.create_task(look_up(pools[number % len(pools)], never)))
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
