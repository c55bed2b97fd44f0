"""Services that queue or hold slots by design."""

import asyncio
import threading
import time

from load import at_once

import stallwatch


async def batch_through_a_semaphore():
    gate = asyncio.Semaphore(10)

    async def job():
        async with gate:
            await asyncio.sleep(0.07)

    await at_once(600, job)
    print("done")


async def batch_through_threads():
    from concurrent.futures import ThreadPoolExecutor

    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(6))
    await at_once(600, lambda: asyncio.to_thread(time.sleep, 0.04))
    print("done")


async def pings_and_a_subscription(url, port):
    import httpx
    import redis.asyncio

    model = httpx.AsyncClient(limits=httpx.Limits(max_connections=1))
    events = redis.asyncio.Redis(port=port, max_connections=1).pubsub()

    @stallwatch.tool
    async def think():
        async with model.stream("GET", f"{url}/stream?ping=0.2") as response:
            async for _ in response.aiter_bytes():
                pass

    await asyncio.create_task(events.subscribe("orders"))
    thinking = asyncio.create_task(think())
    await asyncio.sleep(4)
    print("done")
    await thinking


async def permit_released_after_the_request():
    from fastapi import FastAPI
    from load import client_of

    app, gate, jobs = FastAPI(), asyncio.Semaphore(2), set()
    brief, exports = asyncio.Semaphore(2), threading.Semaphore(2)

    async def work():
        await asyncio.sleep(60)
        gate.release()

    def export():
        with exports:
            time.sleep(60)

    @app.post("/jobs")
    async def submit():
        threading.Thread(target=export, daemon=True).start()
        await gate.acquire()
        async with brief:
            await asyncio.sleep(0.1)
        jobs.add(asyncio.create_task(work()))

    await asyncio.create_task(client_of(app).post("/jobs"))
    await asyncio.sleep(4)
    print("done")
    await asyncio.gather(*jobs)
