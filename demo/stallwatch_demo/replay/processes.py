"""Child processes on loopback ports: started, awaited and always stopped."""

import asyncio
import contextlib
import os
import socket
import subprocess
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import click
from aiohttp import web

LOOPBACK = "127.0.0.1"
STARTUP_LIMIT = 120


class DemoError(click.ClickException):
    """The demo could not run, which is not the same as an incident that went another way."""

    exit_code = 2


def reserve_port() -> int:
    """A free port that the kernel will not hand to anyone else while its server starts.

    Closing an accepted connection leaves the port in TIME_WAIT, where only an explicit bind with
    SO_REUSEADDR, as servers make, can have it.
    """
    with socket.create_server((LOOPBACK, 0)) as listener:
        port: int = listener.getsockname()[1]
        with socket.create_connection((LOOPBACK, port)):
            listener.accept()[0].close()
    return port


def local_url(port: int) -> str:
    return f"http://{LOOPBACK}:{port}"


def environment(**extra: str) -> dict[str, str]:
    """The user's own telemetry settings and proxies must not carry the demo's traffic away."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OTEL_", "STALLWATCH_", "UVICORN_", "WEB_CONCURRENCY"))
        and not name.lower().endswith("_proxy")
    }
    return kept | extra


def client_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(raise_for_status=True, timeout=aiohttp.ClientTimeout(total=60))


@contextlib.asynccontextmanager
async def serving(*routes: web.RouteDef) -> AsyncIterator[str]:
    """Serve routes from this process, and give their base address."""
    app = web.Application(client_max_size=16 * 1024**2)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, 0).start()
        yield local_url(runner.addresses[0][1])
    finally:
        await runner.cleanup()


@dataclass(frozen=True)
class _Child:
    name: str
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    def error(self, problem: str) -> DemoError:
        last_lines = self.log.read_text(errors="replace").splitlines()[-15:]
        return DemoError("\n".join([f"{self.name} {problem}. Its log ends:", *last_lines]))


class Processes(contextlib.AbstractContextManager["Processes"]):
    """Children stay in our process group, so whatever ends the group ends them too."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        self._children: list[_Child] = []

    def start(
        self, name: str, *command: object, port: int, env: Mapping[str, str] | None = None
    ) -> None:
        log = self._directory / f"{name}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [str(part) for part in command],
                cwd=self._directory,
                env=environment(**env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        self._children.append(_Child(name, process, port, log))

    def check(self) -> None:
        for child in self._children:
            if (status := child.process.poll()) is not None:
                raise child.error(f"exited with status {status}")

    async def ask(self, session: aiohttp.ClientSession, url: str, method: str = "GET") -> str:
        """Make a request of a child. If that fails, the likely reason is that one has died."""
        try:
            async with session.request(method, url) as response:
                return await response.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            await asyncio.sleep(1)  # Its sockets close before its exit status is known.
            self.check()
            raise DemoError(f"{url} did not answer: {error!r}") from error

    async def listening(self) -> None:
        """Wait until every child accepts connections on its port."""
        deadline = time.monotonic() + STARTUP_LIMIT
        for child in self._children:
            while not await _accepts(child.port):
                self.check()
                if time.monotonic() > deadline:
                    raise child.error(f"did not open its port in {STARTUP_LIMIT} s")
                await asyncio.sleep(0.1)

    def __exit__(self, *exception: object) -> None:
        # They hold nothing worth saving, and a stalled server never finishes a graceful stop.
        for child in self._children:
            child.process.kill()
        for child in self._children:
            child.process.wait()


async def _accepts(port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection(LOOPBACK, port)
    except OSError:
        return False
    writer.close()
    return True
