"""One incident's processes: the dependencies, the services under `stallwatch run`, and the load."""

import asyncio
import contextlib
import json
import shutil
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from aiohttp import web

from stallwatch_demo.incidents import Incident, application
from stallwatch_demo.load import Load
from stallwatch_demo.replay.processes import (
    LOOPBACK,
    DemoError,
    Processes,
    client_session,
    environment,
    local_url,
    reserve_port,
    serving,
)
from stallwatch_demo.replay.readings import Reading, parse
from stallwatch_demo.replay.traces import Traces

STALLWATCH = (sys.executable, "-m", "stallwatch")


@dataclass(frozen=True)
class Stage:
    incident: Incident
    fixed: bool
    directory: Path
    urls: dict[str, str]
    """The address of each service and simulated API."""
    side_ports: dict[str, int]
    fault_url: str
    load: Load
    traces: Traces
    processes: Processes
    session: aiohttp.ClientSession

    @property
    def name(self) -> str:
        """Also the `job` label in Prometheus."""
        return self.incident.name + ("-fixed" if self.fixed else "")

    async def switch_fault(self, on: bool) -> None:
        await self.processes.ask(self.session, self.fault_url, "PUT" if on else "DELETE")

    async def fault_is_on(self) -> bool:
        return bool(json.loads(await self.processes.ask(self.session, self.fault_url))["on"])

    async def read(self) -> Reading:
        """What the services' side ports say now."""
        urls = [f"{local_url(port)}/metrics" for port in self.side_ports.values()]
        return parse(*[await self.processes.ask(self.session, url) for url in urls])

    async def why(self) -> str:
        """What `stallwatch why` prints for the service at the root of the incident."""
        url = local_url(self.side_ports[self.incident.answer.service])
        command = await asyncio.create_subprocess_exec(
            *STALLWATCH,
            *("why", "--url", url),
            env=environment(),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        try:
            return (await command.communicate())[0].decode().strip()
        finally:
            if command.returncode is None:
                command.kill()
                await command.wait()


def check_servers(incident: Incident) -> None:
    if incident.needs_redis and not shutil.which("redis-server"):
        raise DemoError(
            f"{incident.name} needs redis-server on PATH. Install it with "
            "`apt install redis-server` or `brew install redis`, or try another incident."
        )


def _start_dependencies(
    processes: Processes, incident: Incident, directory: Path, ports: list[int]
) -> dict[str, str]:
    """Returns the variables that tell the services where their data is."""
    database = directory / "orders.db"
    # SQLite gives up on a lock after 5 s by default, where a database server would keep working.
    variables = {"DATABASE_URL": f"sqlite:///{database}?timeout=900"}
    options: list[object] = ["--database", database, *(f"--port={port}" for port in ports)]
    if incident.needs_redis:
        redis, relay = reserve_port(), reserve_port()
        server = ("redis-server", "--bind", LOOPBACK, "--port", redis, "--save", "")
        processes.start("redis", *server, port=redis)
        options += ["--redis", relay, f"{LOOPBACK}:{redis}"]
        variables["REDIS_URL"] = f"redis://{LOOPBACK}:{relay}"
    module = (sys.executable, "-m", "stallwatch_demo.dependencies")
    processes.start("dependencies", *module, *options, port=ports[-1])
    return variables


@contextlib.asynccontextmanager
async def staged(incident: Incident, fixed: bool, directory: Path) -> AsyncIterator[Stage]:
    """Start everything that the incident needs. The caller runs `Stage.load`."""
    check_servers(incident)
    traces = Traces()
    ports = {name: reserve_port() for name in (*incident.services, *incident.apis)}
    urls = {name: local_url(port) for name, port in ports.items()}
    side_ports = {service: reserve_port() for service in incident.services}
    control = reserve_port()

    async with contextlib.AsyncExitStack() as stack:
        collector = await stack.enter_async_context(serving(web.post("/v1/traces", traces.receive)))
        session = await stack.enter_async_context(client_session())
        processes = stack.enter_context(Processes(directory))
        api_ports = [*(ports[api] for api in incident.apis), control]
        variables = _start_dependencies(processes, incident, directory, api_ports)
        variables |= {f"{name.upper()}_URL": url for name, url in urls.items()}
        variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector
        await processes.listening()

        for service, side_port in side_ports.items():
            processes.start(
                service,
                *(*STALLWATCH, "run", "--"),
                *(sys.executable, "-m", "uvicorn", application(service, fixed)),
                *("--port", ports[service], "--no-access-log", "--timeout-keep-alive", 75),
                port=ports[service],
                env=variables | {"OTEL_SERVICE_NAME": service, "STALLWATCH_PORT": str(side_port)},
            )
        await processes.listening()

        yield Stage(
            incident=incident,
            fixed=fixed,
            directory=directory,
            urls=urls,
            side_ports=side_ports,
            fault_url=f"{local_url(control)}/faults/{incident.name}",
            load=Load(incident, urls[incident.services[0]]),
            traces=traces,
            processes=processes,
            session=session,
        )
