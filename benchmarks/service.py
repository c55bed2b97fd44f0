"""The reference work, a FastAPI request that makes three httpx calls, and three other shapes."""

import asyncio
import os

import httpx
from fastapi import FastAPI

app = FastAPI()
client = httpx.AsyncClient(base_url=os.environ["DEPENDENCY"], trust_env=False)
blocking = httpx.Client(base_url=os.environ["DEPENDENCY"], trust_env=False)


@app.get("/orders/{order}")
async def show_order(order: int) -> dict[str, object]:
    stock = await client.get(f"/stock/{order}")
    price = await client.get(f"/prices/{order}", params={"currency": "EUR"})
    delivery = await client.get("/delivery/estimates")
    return {"stock": stock.json(), "price": price.json(), "delivery": delivery.json()}


@app.get("/echoes/{order}")
async def echo(order: int) -> int:
    return order


@app.get("/invoices/{order}")
def show_invoice(order: int) -> object:
    return blocking.post("/invoices", json={"order": order}).json()


@app.get("/baskets/{order}")
async def show_basket(order: int) -> list[object]:
    answers = await asyncio.gather(*(client.get(f"/stock/{order}/{item}") for item in range(5)))
    return [answer.json() for answer in answers]
