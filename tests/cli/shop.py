"""A service whose /stats calls hang until /heal is called. It is its own dependency."""

import asyncio
import os

import httpx
from fastapi import FastAPI

import stallwatch

app = FastAPI()
healed = asyncio.Event()
tools = httpx.Client(
    base_url=os.environ["SHOP_URL"],
    limits=httpx.Limits(max_connections=3),
    timeout=httpx.Timeout(None, connect=30),
    trust_env=False,
)
stallwatch.watch(tools, name="tools")


@stallwatch.tool
def fetch_stats():
    return tools.get("/upstream").json()


@app.get("/stats")
def stats():
    return fetch_stats()


@app.get("/upstream")
async def upstream():
    await healed.wait()


@app.get("/heal")
async def heal():
    healed.set()


@app.get("/health")
async def health():
    return "ok"
