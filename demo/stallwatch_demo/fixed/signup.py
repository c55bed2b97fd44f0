"""The sign-up service, which now answers first and sends the welcome mail afterwards."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

import aiohttp
from fastapi import BackgroundTasks, FastAPI

MAIL_URL = os.environ["MAIL_URL"]

mail: aiohttp.ClientSession

# Mail queues here, where no request waits for it.
outbox = asyncio.Semaphore(4)


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    global mail
    # The fix: room for the one host. aiohttp's `connect` timeout covers the wait for the pool.
    mail = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=20, limit_per_host=10),
        timeout=aiohttp.ClientTimeout(total=10, connect=2),
    )
    async with mail:
        yield


app = FastAPI(lifespan=lifespan)


async def send_welcome(user: int) -> None:
    async with outbox, mail.post(f"{MAIL_URL}/messages", json={"to": user}) as response:
        response.raise_for_status()


@app.post("/users/{user}")
async def sign_up(user: int, afterwards: BackgroundTasks) -> dict[str, int]:
    afterwards.add_task(send_welcome, user)
    return {"user": user}
