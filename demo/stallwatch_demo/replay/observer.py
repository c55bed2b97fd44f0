"""Watches a stage as on-call would, through /metrics, alerts and pages, and tells what changes."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from stallwatch_demo.pager import Alert, Page
from stallwatch_demo.replay.monitoring import Monitoring
from stallwatch_demo.replay.readings import PoolId, Reading, Stall
from stallwatch_demo.replay.stage import Stage

INTERVAL = 1

Topic = Literal[
    "healthy", "fault", "full", "breaker", "stall", "alert", "page", "update", "recovery"
]


@dataclass(frozen=True)
class Event:
    at: float
    topic: Topic
    text: str


def describe(pool: PoolId) -> str:
    return f"{pool.service}: {pool.kind} pool {pool.name}"


class Observer:
    def __init__(
        self, stage: Stage, monitoring: Monitoring | None, listener: Callable[[Event], None]
    ) -> None:
        self.stage = stage
        self.monitoring = monitoring
        self._listener = listener
        self._looked = asyncio.Condition()
        self.reading = Reading()
        self.fault_is_on = False
        self.stalls: dict[Stall, float] = {}
        """Every diagnosis so far, and when it was first seen."""
        self.alerts: dict[Alert, float] = {}
        self.pages: list[Page] = []
        self._current_alerts: set[Alert] = set()
        self._full: set[PoolId] = set()

    def tell(self, topic: Topic, text: str) -> None:
        self._listener(Event(time.time(), topic, text))

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Wait for a look at which the condition holds, and say whether one came in time."""
        try:
            async with asyncio.timeout(seconds), self._looked:
                await self._looked.wait_for(condition)
        except TimeoutError:
            return False
        return True

    async def run(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL)
            self.stage.processes.check()
            self._note_fault(await self.stage.fault_is_on())
            self._note_reading(await self.stage.read())
            if self.monitoring:
                self._note_alerts(await self.monitoring.alerts(self.stage.name))
                self._note_pages(self.monitoring.pages(self.stage.name))
            async with self._looked:
                self._looked.notify_all()

    def _note_fault(self, on: bool) -> None:
        if on and not self.fault_is_on:
            self._full.clear()
            self.tell("fault", self.stage.incident.fault)
        elif self.fault_is_on and not on:
            self.tell("recovery", "The fault is over.")
        self.fault_is_on = on

    def _note_reading(self, reading: Reading) -> None:
        before, self.reading = self.reading, reading
        for name, pool in reading.pools.items():
            is_full = pool.pending and pool.leased == pool.limit
            if self.fault_is_on and is_full and name not in self._full:
                self._full.add(name)
                self.tell(
                    "full", f"{describe(name)} has leased all {pool.limit}, and callers queue."
                )
        for breaker, state in reading.breakers.items():
            if state != before.breakers.get(breaker, "closed"):
                self.tell("breaker", f"{breaker} is {state.replace('_', ' ')}.")
        known = {(stall.pool, stall.cause) for stall in before.stalls}
        for stall in reading.stalls:
            self.stalls.setdefault(stall, time.time())
            if (stall.pool, stall.cause) not in known:
                held = f", held by {stall.holder}" if stall.holder else ""
                site = f" at {stall.site}" if stall.site else ""
                self.tell("stall", f"{describe(stall.pool)}: {stall.cause}{held}{site}")
        if before.stalls and not reading.stalls:
            self.tell("recovery", "Nothing is stalled any more.")

    def _note_alerts(self, alerts: set[Alert]) -> None:
        for alert in sorted(alerts - self._current_alerts):
            self.alerts.setdefault(alert, time.time())
            if alert.state == "firing":
                subject = ": ".join(filter(None, (alert.service, alert.subject)))
                self.tell("alert", f"{alert.name} ({alert.severity}) fires for {subject}")
        self._current_alerts = alerts

    def _note_pages(self, pages: list[Page]) -> None:
        for page in pages[len(self.pages) :]:
            earlier = [known for known in self.pages if known.group == page.group]
            if not earlier:
                self.tell("page", page.title)
            elif page.title != earlier[-1].title:
                self.tell("update", page.title)
            self.pages.append(page)
