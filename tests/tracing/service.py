"""A service for `stallwatch run`, which calls the next one at $NEXT."""

import asyncio
import os

import aiohttp
from fastapi import FastAPI, HTTPException

import stallwatch

app = FastAPI()
permits = asyncio.Semaphore(2)
sessions = []


@stallwatch.tool
async def look_up():
    if not sessions:
        sessions.append(aiohttp.ClientSession())
    async with sessions[0].get(os.environ["NEXT"]) as response:
        await response.read()


@app.get("/work/{kind}/{number}")
async def work(kind: str, number: int):
    if kind == "queued":
        await permits.acquire()
        await permits.acquire()
        asyncio.get_running_loop().call_later(0.15, permits.release)
        async with permits:
            permits.release()
    await look_up()
    if kind == "slow":
        await asyncio.sleep(1.5)
    if kind == "failed":
        raise HTTPException(503)
