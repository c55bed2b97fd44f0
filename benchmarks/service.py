"""The reference work: a FastAPI request that makes three httpx calls."""

import os

import httpx
from fastapi import FastAPI

app = FastAPI()
client = httpx.AsyncClient(base_url=os.environ["DEPENDENCY"], trust_env=False)


@app.get("/orders/{order}")
async def show_order(order: int) -> dict[str, object]:
    stock = await client.get(f"/stock/{order}")
    price = await client.get(f"/prices/{order}", params={"currency": "EUR"})
    delivery = await client.get("/delivery/estimates")
    return {"stock": stock.json(), "price": price.json(), "delivery": delivery.json()}
