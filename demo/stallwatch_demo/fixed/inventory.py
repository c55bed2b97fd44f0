"""The inventory service, which now backs off, and reserves later if it has to."""

import os
from typing import Any

import httpx
from fastapi import FastAPI
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from stallwatch_demo.fixed.guarded import UNAVAILABLE, Dependency

app = FastAPI()

orders = Dependency("orders", os.environ["ORDERS_URL"], slots=10, read_timeout=1)


# The fix: one retry, after a pause, and none once the breaker or the bulkhead has said no.
@retry(
    stop=stop_after_attempt(2),
    wait=wait_random_exponential(multiplier=0.5),
    retry=retry_if_exception_type(httpx.TransportError),
    reraise=True,
)
async def look_up(order: int) -> Any:
    return await orders.call("GET", f"/orders/{order}")


@app.post("/reservations/{order}")
async def reserve(order: int) -> dict[str, Any]:
    try:
        return {"reserved": await look_up(order)}
    except UNAVAILABLE:
        return {"reserved": None, "degraded": True}
