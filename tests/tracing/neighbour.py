"""An application with OpenTelemetry of its own: neighbour.py SET_UP before|after DEPENDENCY."""

import asyncio
import os
import sys

import stallwatch

set_up, order, dependency_url = sys.argv[1:]
ENDPOINT = os.environ["THEIR_ENDPOINT"] + "/v1/traces"


def processor():
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    return BatchSpanProcessor(OTLPSpanExporter(ENDPOINT), schedule_delay_millis=100)


def provider():
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    theirs = TracerProvider()
    theirs.add_span_processor(processor())
    trace.set_tracer_provider(theirs)


def instrumentors_alone():
    from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
    from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor

    FastAPIInstrumentor().instrument()
    HTTPXClientInstrumentor().instrument()


def instrumentors():
    provider()
    instrumentors_alone()


def logfire():
    import logfire

    logfire.configure(
        send_to_logfire=False, console=False, additional_span_processors=[processor()]
    )
    logfire.instrument_httpx()


def launcher():
    """`opentelemetry-instrument` has done it all."""


if order == "after":
    stallwatch.instrument()
globals()[set_up]()
if order == "before":
    stallwatch.instrument()

from tests.tracing.shop import make_shop, visitor  # noqa: E402


async def main():
    shop = make_shop(dependency_url)
    app = shop
    if os.environ.get("PLAIN_STARLETTE"):
        from starlette.applications import Starlette
        from starlette.responses import Response
        from starlette.routing import Route

        async def order(request):
            await shop.routes[-1].endpoint("1", request.query_params["path"], 2)
            return Response()

        app = Starlette(routes=[Route("/orders/{order}", order)])
    async with visitor(app) as client:
        for _ in range(int(os.environ.get("REQUESTS", 1))):
            params = {"calls": 2, "path": os.environ.get("CALLED", "/items")}
            (await client.get("/orders/1", params=params)).raise_for_status()


asyncio.run(main())
assert all(stallwatch.snapshot().adapters.values())
