"""The callback service, whose export job can now only hold up itself."""

import asyncio
import os

from fastapi import FastAPI
from redis.asyncio import BlockingConnectionPool, Redis

from stallwatch_demo.common.export import PAGE, exporting

REDIS_URL = os.environ["REDIS_URL"]

# The fix: the export has a pool of its own, and queues on a bulkhead in front of it.
ledger = Redis(connection_pool=BlockingConnectionPool.from_url(REDIS_URL, max_connections=4))
exports = Redis(connection_pool=BlockingConnectionPool.from_url(REDIS_URL, max_connections=2))
export_slots = asyncio.Semaphore(2)


async def export_shard(shard: str, pages: int) -> None:
    for start in range(0, pages * PAGE, PAGE):
        async with export_slots:
            await exports.lrange(f"ledger:{shard}", start, start + PAGE - 1)
        await asyncio.sleep(0.01)  # Stands for writing the page out.


app = FastAPI(lifespan=lambda app: exporting(export_shard))


@app.post("/callbacks/{payment}")
async def payment_callback(payment: int) -> dict[str, int]:
    if await ledger.set(f"seen:{payment}", 1, nx=True, ex=60):
        await ledger.rpush(f"ledger:{payment % 32}", payment)
    return {"recorded": payment}
