"""An order service that reads from its database on the request's thread."""

import os
from typing import Any

from fastapi import FastAPI
from sqlalchemy import create_engine, text

ORDER = text("SELECT item, quantity FROM orders WHERE id = :id")

app = FastAPI()

# The flaw: any number of requests may queue for these connections, for 30 s each.
database = create_engine(os.environ["DATABASE_URL"], pool_size=10, max_overflow=0)


@app.get("/orders/{order}")
def read_order(order: int) -> dict[str, Any]:
    with database.connect() as connection:
        return dict(connection.execute(ORDER, {"id": order}).mappings().one())
