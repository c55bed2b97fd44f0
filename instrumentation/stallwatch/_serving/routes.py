"""What the side port answers."""

import gzip
import json
from collections.abc import Awaitable, Callable
from importlib.resources import files

from stallwatch._serving import access
from stallwatch._serving.http import Request, Response, Shared, refusal
from stallwatch._serving.workers import Answer
from stallwatch._settings import Settings
from stallwatch._threads import no_fork

Gather = Callable[[str], Awaitable[list[Answer]]]

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
    **{
        f"/{name}.js": (f"{name}.js", "text/javascript")
        for name in ("page", "sections", "pools", "chart", "elements")
    },
}
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Referrer-Policy": "no-referrer",
}


def respond(settings: Settings, gather: Gather, request: Request) -> Response | Shared:
    if request.path == "/metrics":
        return _scrape(gather, request)
    if refused := access.refuse(settings, request):
        return refused
    if request.path in _PAGE:
        name, content_type = _PAGE[request.path]
        body = (files("stallwatch._serving") / "page" / name).read_bytes()
        return Response(200, body, f"{content_type}; charset=utf-8", _PAGE_HEADERS)

    # Imported late: most processes are never asked.
    with no_fork:
        from stallwatch._reports import REPORTS

    if report := REPORTS.get(request.path.removeprefix("/api/")):

        async def build() -> Response:
            body = json.dumps(report.build(await gather(report.view)), separators=(",", ":"))
            return Response(200, body.encode(), "application/json")

        return Shared(request.path, build, may_be_kept=True)
    return refusal(404, "Not found. Try / or /metrics.")


def _scrape(gather: Gather, request: Request) -> Response | Shared:
    # Imported late: prometheus-client reads its settings on import, which the application may set.
    with no_fork:
        from stallwatch._serving.exposition import exposition

    try:
        chosen = exposition(request.headers.get("accept", ""))
    except (ValueError, TypeError):
        return refusal(400, "The Accept header is malformed.")
    is_zipped = "gzip" in request.headers.get("accept-encoding", "")

    async def build() -> Response:
        answers = await gather("metrics\npacked-metrics")
        body, content_type = chosen.render(answers), chosen.content_type
        if is_zipped:
            return Response(200, gzip.compress(body, 1), content_type, {"Content-Encoding": "gzip"})
        return Response(200, body, content_type)

    return Shared(f"{chosen.content_type} {is_zipped}", build)
