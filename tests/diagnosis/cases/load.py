import asyncio
import contextlib
import threading


async def at_once(count, call):
    await asyncio.gather(*(call() for _ in range(count)), return_exceptions=True)


async def again_and_again(callers, call, pause=0.0):
    async def caller():
        while True:
            with contextlib.suppress(Exception):
                await call()
            await asyncio.sleep(pause)

    await at_once(callers, caller)


def in_threads(count, call):
    for _ in range(count):
        threading.Thread(target=call, daemon=True).start()


def client_of(app):
    import httpx

    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app")
