"""Runs `shop` under real uvicorn, and stalls it."""

import contextlib
import socket
from pathlib import Path
from typing import NamedTuple

from tests.support import ROOT, STALLWATCH, eventually, free_port, get, running, scrape

_SOURCE = Path(__file__).with_name("shop.py").read_text().splitlines()
SITE = f"shop.py:{next(n for n, line in enumerate(_SOURCE, 1) if 'tools.get(' in line)}"


class Shop(NamedTuple):
    port: int
    side_port: int
    pid: int
    callers: contextlib.ExitStack

    @property
    def url(self):
        return f"http://127.0.0.1:{self.side_port}"

    def stall(self):
        """Three callers take the pool, and five wait."""
        for _ in range(8):
            caller = self.callers.enter_context(socket.create_connection(("127.0.0.1", self.port)))
            caller.sendall(b"GET /stats HTTP/1.1\r\nHost: shop\r\n\r\n")
        eventually(lambda: scrape(self.side_port).value("pool_pending", pool="tools") == 5)
        eventually(lambda: scrape(self.side_port).series("stall_info", cause="slow_dependency"))

    def heal(self):
        get(f"http://127.0.0.1:{self.port}/heal")
        eventually(lambda: not scrape(self.side_port).series("stall_info"))


@contextlib.contextmanager
def shop(folder):
    port, side_port = free_port(), free_port()
    environment = {
        "OTEL_SERVICE_NAME": "shop",
        "STALLWATCH_PORT": side_port,
        "STALLWATCH_STALL_AFTER": 1,
        "SHOP_URL": f"http://127.0.0.1:{port}",
    }
    command = (STALLWATCH, "run", "--", "uvicorn", "tests.cli.shop:app", "--port", port)
    with (
        running(*command, log=folder / "shop.log", env=environment, cwd=ROOT) as process,
        contextlib.ExitStack() as callers,
    ):
        eventually(lambda: get(f"http://127.0.0.1:{port}/health"), timeout=60)
        yield Shop(port, side_port, process.pid, callers)
