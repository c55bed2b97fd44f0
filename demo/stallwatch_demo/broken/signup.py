"""A sign-up service that sends the welcome mail before it answers."""

import contextlib
import os
from collections.abc import AsyncIterator

import aiohttp
from fastapi import FastAPI

MAIL_URL = os.environ["MAIL_URL"]

mail: aiohttp.ClientSession


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    global mail
    # The flaw: it reads like a pool of 20, but all mail goes to one host, with no pool timeout.
    mail = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=20, limit_per_host=2))
    async with mail:
        yield


app = FastAPI(lifespan=lifespan)


async def send_welcome(user: int) -> None:
    async with mail.post(f"{MAIL_URL}/messages", json={"to": user}) as response:
        response.raise_for_status()


@app.post("/users/{user}")
async def sign_up(user: int) -> dict[str, int]:
    await send_welcome(user)
    return {"user": user}
