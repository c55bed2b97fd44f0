"""The order service, which now turns away what its database cannot take."""

import os
import threading
from typing import Any

from fastapi import FastAPI, HTTPException
from sqlalchemy import create_engine, text

ORDER = text("SELECT item, quantity FROM orders WHERE id = :id")

app = FastAPI()

# The fix: a bulkhead no larger than the pool, and a short wait for it.
database = create_engine(os.environ["DATABASE_URL"], pool_size=10, max_overflow=0)
bulkhead = threading.BoundedSemaphore(10)


@app.get("/orders/{order}")
def read_order(order: int) -> dict[str, Any]:
    if not bulkhead.acquire(timeout=0.5):
        raise HTTPException(429, "The database is busy.")
    try:
        with database.connect() as connection:
            return dict(connection.execute(ORDER, {"id": order}).mappings().one())
    finally:
        bulkhead.release()
