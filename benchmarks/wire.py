"""Just enough HTTP for the load generator and the stubs, which must take little of the machine."""

import asyncio
import contextlib
import re
import time
from collections.abc import Iterable

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """A request's path or a response's status, and the body."""
    head = await reader.readuntil(b"\r\n\r\n")
    length = _LENGTH.search(head)
    return head.split(b" ", 2)[1], await reader.readexactly(int(length[1]) if length else 0)


def send_requests(port: int, paths: Iterable[str], connections: int) -> list[float]:
    """Ask for each path, as fast as the service answers. Returns the latencies."""
    remaining, latencies = iter(paths), []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(writer):
            for path in remaining:
                began = time.perf_counter()
                writer.write(f"GET {path} HTTP/1.1\r\nHost: shop\r\nAccept: */*\r\n\r\n".encode())
                status, body = await read_message(reader)
                latencies.append(time.perf_counter() - began)
                if status != b"200":
                    raise RuntimeError(f"the service answered {status!r}: {body!r}")

    async def run() -> None:
        await asyncio.gather(*(client() for _ in range(connections)))

    asyncio.run(run())
    return latencies
