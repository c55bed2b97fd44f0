"""The course of a replay: healthy, fault, page, recovery. It ends in a report of what was seen."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from stallwatch_demo.incidents import Incident
from stallwatch_demo.load import PATIENCE, figures
from stallwatch_demo.replay.monitoring import Monitoring
from stallwatch_demo.replay.observer import Event, Observer
from stallwatch_demo.replay.report import Moment, Report, is_answer, names_the_pool
from stallwatch_demo.replay.stage import staged

WARM_UP = 3
HEALTHY = 12
LONGEST_FAULT = 125
"""A broken version has this long to page, and a fixed version has to stay quiet for all of it."""
FAULT_WITHOUT_PAGER = 30
LONGEST_DRAIN = 90
AFTERWARDS = 8


@dataclass
class Progress:
    """Where the story is, for whoever draws it."""

    phase: str = "starting"
    began: float = 0
    expected: float | None = None
    """About how many seconds the phase takes."""

    def enter(self, phase: str, expected: float | None = None) -> None:
        self.phase, self.began, self.expected = phase, time.time(), expected


@contextlib.asynccontextmanager
async def running(
    incident: Incident,
    fixed: bool,
    directory: Path,
    monitoring: Monitoring | None,
    listener: Callable[[Event], None],
) -> AsyncIterator[Observer]:
    """The incident's services, healthy, under load and watched."""
    async with staged(incident, fixed, directory) as stage, asyncio.TaskGroup() as group:
        observer = Observer(stage, monitoring, listener)
        tasks = [group.create_task(stage.load.run()), group.create_task(observer.run())]
        with contextlib.ExitStack() as stack:
            if monitoring:
                stack.enter_context(monitoring.scraping(stage.name, stage.side_ports.values()))
            yield observer
        for task in tasks:
            task.cancel()


async def play(observer: Observer, progress: Progress) -> Report:
    stage = observer.stage

    async def moment() -> Moment:
        return Moment(await stage.read(), time.time())

    progress.enter("healthy", WARM_UP + HEALTHY)
    await asyncio.sleep(WARM_UP)
    start = await moment()
    await asyncio.sleep(HEALTHY)
    seen = figures(stage.load.between(start.at, time.time()))
    rate = f"{stage.incident.rate:g} requests a second"
    observer.tell("healthy", f"{rate}, P99 {seen.p99:.2f} s, {seen.errors} errors.")

    fault = await moment()
    await stage.switch_fault(True)
    await _endure(observer, progress)
    worst = await moment()
    why = await stage.why()

    await stage.switch_fault(False)
    fault_ended = time.time()
    progress.enter("recovery")
    await observer.until(lambda: _has_drained(observer), LONGEST_DRAIN)
    drained = await moment()
    await asyncio.sleep(AFTERWARDS)
    end = await moment()
    calls = stage.load.between(start.at, end.at)
    await observer.until(lambda: all(call.outcome for call in calls), PATIENCE + 5)

    return Report(
        incident=stage.incident,
        fixed=stage.fixed,
        job=stage.name,
        monitored=observer.monitoring is not None,
        start=start,
        fault=fault,
        worst=worst,
        fault_ended=fault_ended,
        drained=drained,
        end=end,
        calls=calls,
        stalls=dict(observer.stalls),
        alerts=dict(observer.alerts),
        pages=list(observer.pages),
        why=why,
        why_afterwards=await stage.why(),
        trace=stage.traces.worst(fault.at, fault_ended),
    )


async def _endure(observer: Observer, progress: Progress) -> None:
    """Leave the fault on until the story has made its point."""
    incident, fixed = observer.stage.incident, observer.stage.fixed
    if observer.monitoring and fixed:
        progress.enter("fault", LONGEST_FAULT)
        await asyncio.sleep(LONGEST_FAULT)
    elif observer.monitoring:
        progress.enter("fault", 95)
        await observer.until(
            lambda: any(names_the_pool(page, incident) for page in observer.pages), LONGEST_FAULT
        )
    else:
        progress.enter("fault", FAULT_WITHOUT_PAGER)
        await asyncio.sleep(FAULT_WITHOUT_PAGER)
        await observer.until(
            lambda: fixed or any(is_answer(stall, incident) for stall in observer.reading.stalls),
            LONGEST_FAULT - FAULT_WITHOUT_PAGER,
        )


def _has_drained(observer: Observer) -> bool:
    """No request is held up. Background work may go on queueing on its bulkhead."""
    reading = observer.reading
    queued = [name for name, pool in reading.pools.items() if pool.pending]
    troubled = [*queued, *(stall.pool for stall in reading.stalls)]
    return not observer.fault_is_on and all(pool.kind == "bulkhead" for pool in troubled)
