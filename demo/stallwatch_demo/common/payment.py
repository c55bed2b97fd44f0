"""The payment service, at the front of payment -> inventory -> orders."""

import os
from typing import Any

import httpx
from fastapi import FastAPI, HTTPException

app = FastAPI()

inventory = httpx.AsyncClient(base_url=os.environ["INVENTORY_URL"], timeout=10)


@app.post("/payments/{order}")
async def pay(order: int) -> dict[str, Any]:
    try:
        response = await inventory.post(f"/reservations/{order}")
        return {"paid": order, **response.raise_for_status().json()}
    except httpx.HTTPError as error:
        raise HTTPException(502, "Inventory did not answer.") from error
