"""What the side port answers."""

import gzip
from collections.abc import Awaitable, Callable

from stallwatch._serving.http import Request, Response, refusal
from stallwatch._serving.workers import Answer
from stallwatch._settings import Settings

Gather = Callable[[str], Awaitable[list[Answer]]]


async def respond(settings: Settings, gather: Gather, request: Request) -> Response:
    if request.path == "/metrics":
        return _metrics(await gather("metrics"), request)
    return refusal(404, "Not found. Try /metrics.")


def _metrics(answers: list[Answer], request: Request) -> Response:
    # Imported late: prometheus-client reads its settings on import, which the application may set.
    from stallwatch._serving.collector import render

    body, content_type = render(answers, request.headers.get("accept", ""))
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(200, gzip.compress(body, 1), content_type, {"Content-Encoding": "gzip"})
    return Response(200, body, content_type)
