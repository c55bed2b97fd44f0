"""An inventory service that looks each order up before it reserves the stock."""

import os
from typing import Any

import httpx
from fastapi import FastAPI, HTTPException
from tenacity import retry, stop_after_attempt

app = FastAPI()

orders = httpx.AsyncClient(base_url=os.environ["ORDERS_URL"], timeout=1)


# The flaw: five retries with no pause, aimed at a service that is already too slow.
@retry(stop=stop_after_attempt(6), reraise=True)
async def look_up(order: int) -> Any:
    response = await orders.get(f"/orders/{order}")
    return response.raise_for_status().json()


@app.post("/reservations/{order}")
async def reserve(order: int) -> dict[str, Any]:
    try:
        return {"reserved": await look_up(order)}
    except httpx.HTTPError as error:
        raise HTTPException(502, "Orders did not answer.") from error
