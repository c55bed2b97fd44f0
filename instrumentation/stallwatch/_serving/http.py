"""Just enough HTTP for the side port: one GET for each connection, within strict limits.

A server with a thread for each client would let slow clients keep a scrape waiting.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple

MAX_HEAD_BYTES = 16_384
MAX_CONNECTIONS = 64
READ_WITHIN = 5.0
WRITE_WITHIN = 30.0


class Request(NamedTuple):
    path: str
    query: str
    headers: Mapping[str, str]
    """With names in lower case."""


class Response(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = {}


def refusal(status: int, reason: str) -> Response:
    return Response(status, f"{reason}\n".encode())


class Connections:
    def __init__(self, respond: Callable[[Request], Awaitable[Response]]) -> None:
        self._respond = respond
        # Those on which we are waiting for the client, oldest first.
        self._slow: dict[asyncio.StreamWriter, None] = {}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with contextlib.suppress(OSError, EOFError):
                await self._exchange(reader, writer)
        finally:
            self._slow.pop(writer, None)
            writer.transport.abort()

    async def _exchange(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._wait_for_client(writer)
        method = ""
        try:
            async with asyncio.timeout(READ_WITHIN):
                method, request = _parse(await reader.readuntil(b"\r\n\r\n"))
        except asyncio.LimitOverrunError:
            response = refusal(431, f"A request may have at most {MAX_HEAD_BYTES} bytes.")
        except ValueError:
            response = refusal(400, "That is not an HTTP request.")
        else:
            self._slow.pop(writer, None)
            is_allowed = method in ("GET", "HEAD")
            response = await self._respond(request) if is_allowed else refusal(405, "Use GET.")
        self._wait_for_client(writer)
        writer.transport.set_write_buffer_limits(0)
        writer.write(_head(response) + (b"" if method == "HEAD" else response.body))
        async with asyncio.timeout(WRITE_WITHIN):
            await writer.drain()

    def _wait_for_client(self, writer: asyncio.StreamWriter) -> None:
        self._slow[writer] = None
        if len(self._slow) > MAX_CONNECTIONS:
            # The oldest goes and not the newest, which may be the scrape.
            oldest = next(iter(self._slow))
            del self._slow[oldest]
            oldest.transport.abort()


def _parse(head: bytes) -> tuple[str, Request]:
    first, *lines = head.decode("latin-1").strip().split("\r\n")
    method, target, _version = first.split(" ")
    path, _, query = target.partition("?")
    fields = (line.split(":", 1) for line in lines)
    return method, Request(path, query, {name.lower(): value.strip() for name, value in fields})


def _head(response: Response) -> bytes:
    headers = {
        "Content-Type": response.content_type,
        "Content-Length": len(response.body),
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
        "Connection": "close",
        **response.headers,
    }
    status = f"HTTP/1.1 {response.status} {HTTPStatus(response.status).phrase}"
    lines = [status, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode("latin-1")
