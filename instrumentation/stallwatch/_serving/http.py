"""Just enough HTTP for the side port: one GET for each connection, within strict limits.

A server with a thread for each client would let slow clients keep a scrape waiting.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping
from http import HTTPStatus
from typing import NamedTuple

MAX_HEAD_BYTES = 16_384
# Each connection takes one of the application's file descriptors.
MAX_CONNECTIONS = 256
MAX_SLOW = 64
SLOW_AFTER = 0.5
READ_WITHIN = 5.0
WRITE_WITHIN = 30.0
KEEP_PER_CPU_SECOND = 4
KEEP_AT_MOST = 3.0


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


class Shared(NamedTuple):
    """A response that takes work. Clients that ask for the same `key` at once share that work."""

    key: str
    build: Callable[[], Coroutine[None, None, Response]]
    may_be_kept: bool = False
    """Whether later clients may have it too, so that a flood takes little of the service's CPU."""


class Connections:
    def __init__(self, respond: Callable[[Request], Response | Shared]) -> None:
        self._respond = respond
        # Those on which we are waiting for the client, oldest first, and since when.
        self._slow: dict[asyncio.StreamWriter, float] = {}
        self._shared: dict[str, asyncio.Task[Response]] = {}
        self._sharing: Counter[bool] = Counter()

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
            response = await self._answer(request) if is_allowed else refusal(405, "Use GET.")
        writer.transport.set_write_buffer_limits(0)
        writer.write(_head(response) + (b"" if method == "HEAD" else response.body))
        if writer.transport.get_write_buffer_size():
            self._wait_for_client(writer)
            async with asyncio.timeout(WRITE_WITHIN):
                await writer.drain()

    async def _answer(self, request: Request) -> Response:
        try:
            response = self._respond(request)
            return await self._share(response) if isinstance(response, Shared) else response
        except Exception as error:
            asyncio.get_running_loop().call_exception_handler({"exception": error})
            return refusal(500, "stallwatch could not answer. The service's log says why.")

    async def _share(self, work: Shared) -> Response:
        # Counted apart, so that a crowd at the reports leaves room for a scrape.
        if self._sharing[work.may_be_kept] >= MAX_CONNECTIONS:
            return refusal(503, "Too many clients at once. Try again.")
        if work.key not in self._shared:
            self._shared[work.key] = asyncio.create_task(self._build(work))
        self._sharing[work.may_be_kept] += 1
        try:
            return await asyncio.shield(self._shared[work.key])
        finally:
            self._sharing[work.may_be_kept] -= 1

    async def _build(self, work: Shared) -> Response:
        before = time.thread_time()
        try:
            return await work.build()
        finally:
            if work.may_be_kept:
                keep = min(KEEP_PER_CPU_SECOND * (time.thread_time() - before), KEEP_AT_MOST)
                asyncio.get_running_loop().call_later(keep, self._shared.pop, work.key)
            else:
                del self._shared[work.key]

    def _wait_for_client(self, writer: asyncio.StreamWriter) -> None:
        now = self._slow[writer] = time.monotonic()
        while len(self._slow) > MAX_SLOW:
            # The oldest goes and not the newest, which may be the scrape.
            oldest, since = next(iter(self._slow.items()))
            if now - since < SLOW_AFTER and len(self._slow) <= MAX_CONNECTIONS:
                break  # In a burst, we have not yet read what even the quick ones sent.
            del self._slow[oldest]
            oldest.transport.abort()


def _parse(head: bytes) -> tuple[str, Request]:
    first, *lines = head.decode("latin-1").strip().split("\r\n")
    method, target, _version = first.split(" ")
    if not target.startswith("/") or any("\n" in line or "\r" in line for line in lines):
        raise ValueError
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
