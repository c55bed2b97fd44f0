"""The schedule of the export job: the warehouse says which shards of the ledger it wants."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

import httpx

PAGE = 100

ExportShard = Callable[[str, int], Coroutine[Any, Any, None]]

log = logging.getLogger(__name__)
warehouse = httpx.AsyncClient(base_url=os.environ["WAREHOUSE_URL"])


async def _schedule(export_shard: ExportShard) -> None:
    exports: dict[str, asyncio.Task[None]] = {}
    while True:
        try:
            for shard, pages in (await warehouse.get("/wanted")).json().items():
                if shard not in exports or exports[shard].done():
                    exports[shard] = asyncio.create_task(export_shard(shard, pages))
        except httpx.HTTPError as error:
            log.warning("the warehouse did not answer: %r", error)
        await asyncio.sleep(1)


@contextlib.asynccontextmanager
async def exporting(export_shard: ExportShard) -> AsyncIterator[None]:
    """Export in the background, for as long as the service runs."""
    schedule = asyncio.create_task(_schedule(export_shard))
    try:
        yield
    finally:
        schedule.cancel()
