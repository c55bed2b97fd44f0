"""A service that records payment callbacks in Redis, and has just gained an export job."""

import asyncio
import os

from fastapi import FastAPI
from redis.asyncio import BlockingConnectionPool, Redis

from stallwatch_demo.common.export import PAGE, exporting

REDIS_URL = os.environ["REDIS_URL"]

# The flaw: the export shares this pool with the callback.
ledger = Redis(connection_pool=BlockingConnectionPool.from_url(REDIS_URL, max_connections=4))


async def export_shard(shard: str, pages: int) -> None:
    for start in range(0, pages * PAGE, PAGE):
        await ledger.lrange(f"ledger:{shard}", start, start + PAGE - 1)
        await asyncio.sleep(0.01)  # Stands for writing the page out.


app = FastAPI(lifespan=lambda app: exporting(export_shard))


@app.post("/callbacks/{payment}")
async def payment_callback(payment: int) -> dict[str, int]:
    if await ledger.set(f"seen:{payment}", 1, nx=True, ex=60):
        await ledger.rpush(f"ledger:{payment % 32}", payment)
    return {"recorded": payment}
