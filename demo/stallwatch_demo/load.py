"""Open-loop load: requests arrive on a seeded schedule, however the service is doing."""

import asyncio
import itertools
import math
import random
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import aiohttp
import click

from stallwatch_demo.incidents import INCIDENTS, Incident

PATIENCE = 20
"""Seconds after which a caller gives up. With the rate, it bounds the requests in flight."""

Outcome = Literal["ok", "degraded", "error"]


@dataclass
class Call:
    started: float
    seconds: float = 0
    outcome: Outcome | None = None
    """None while the call is open."""


@dataclass(frozen=True)
class Figures:
    requests: int
    p99: float
    errors: int
    degraded: int


def figures(calls: list[Call]) -> Figures:
    """Sum up the calls that have ended. P99 is by nearest rank, and includes failed calls."""
    seconds = sorted(call.seconds for call in calls if call.outcome)
    return Figures(
        requests=len(seconds),
        p99=seconds[math.ceil(len(seconds) * 0.99) - 1] if seconds else 0,
        errors=sum(call.outcome == "error" for call in calls),
        degraded=sum(call.outcome == "degraded" for call in calls),
    )


def arrivals(rate: float, seed: int = 1) -> Iterator[float]:
    """Seconds from the start to each request. Gaps vary by half, so that short phases compare."""
    gaps = random.Random(seed)
    return itertools.accumulate(gaps.uniform(0.5, 1.5) / rate for _ in itertools.count())


class Load:
    def __init__(self, incident: Incident, url: str) -> None:
        self._incident = incident
        self._url = url
        self.calls: deque[Call] = deque(maxlen=10_000)

    def between(self, start: float, end: float) -> list[Call]:
        return [call for call in self.calls if start <= call.started < end]

    async def run(self) -> None:
        """Send requests until cancelled."""
        connector = aiohttp.TCPConnector(limit=0)
        async with (
            aiohttp.ClientSession(self._url, connector=connector) as session,
            asyncio.TaskGroup() as callers,
        ):
            start = time.monotonic()
            for n, offset in enumerate(arrivals(self._incident.rate)):
                late = time.monotonic() - start - offset
                # After a suspend, skip what was missed rather than send it all at once.
                if late < PATIENCE:
                    await asyncio.sleep(-late)
                    callers.create_task(self._call(session, *self._incident.request(n)))

    async def _call(self, session: aiohttp.ClientSession, path: str, body: Any) -> None:
        call = Call(time.time())
        self.calls.append(call)
        try:
            async with asyncio.timeout(PATIENCE):
                call.outcome = await _request(session, path, body)
        except (aiohttp.ClientError, TimeoutError):
            call.outcome = "error"
        call.seconds = time.time() - call.started


async def _request(session: aiohttp.ClientSession, path: str, body: Any) -> Outcome:
    """Make one request. If it starts a task, follow the task to its end."""
    async with session.post(path, json=body, raise_for_status=True) as response:
        answer = await response.json()
    while answer.get("state") in ("PENDING", "RUNNING"):
        task = response.headers["Location"]
        async with session.get(task, params={"wait": 5}, raise_for_status=True) as poll:
            answer = await poll.json()
    if answer.get("state", "SUCCEEDED") != "SUCCEEDED":
        return "error"
    return "degraded" if answer.get("degraded") else "ok"


@click.command()
@click.option(
    "--to",
    "targets",
    type=(click.Choice(list(INCIDENTS)), str),
    metavar="INCIDENT URL",
    multiple=True,
    required=True,
)
def main(targets: tuple[tuple[str, str], ...]) -> None:
    """Send each incident's load to its first service, until interrupted."""

    async def send() -> None:
        await asyncio.gather(*(Load(INCIDENTS[name], url).run() for name, url in targets))

    asyncio.run(send())


if __name__ == "__main__":
    main()
