"""The reference work as a Flask request, for the servers that run threads or greenlets."""

import os

import httpx
from flask import Flask

app = Flask(__name__)
client = httpx.Client(base_url=os.environ["DEPENDENCY"], trust_env=False)


@app.get("/orders/<int:order>")
def show_order(order: int) -> dict[str, object]:
    stock = client.get(f"/stock/{order}")
    price = client.get(f"/prices/{order}", params={"currency": "EUR"})
    delivery = client.get("/delivery/estimates")
    return {"stock": stock.json(), "price": price.json(), "delivery": delivery.json()}
