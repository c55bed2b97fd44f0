"""Another team's service, on the stock SDK with its default sampler and without stallwatch."""

from fastapi import FastAPI

app = FastAPI(
    telemetry={"auto_configure": True, "metrics": False, "logs": False, "operation_spans": False}
)


@app.get("/stock")
async def stock():
    pass
