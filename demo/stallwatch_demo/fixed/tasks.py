"""Submit and poll: a task outlives the request that started it, and has a state and a deadline."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import Any

DEADLINE = 30
KEPT_FOR = 120

log = logging.getLogger(__name__)


class State(StrEnum):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    TIMED_OUT = "TIMED_OUT"
    CANCELED = "CANCELED"


Work = Callable[[], Awaitable[dict[str, Any]]]


class Task:
    def __init__(self, work: Work, runners: asyncio.Semaphore, deadline: float = DEADLINE) -> None:
        self.id = uuid.uuid4().hex
        self.state = State.PENDING
        self.result: dict[str, Any] = {}
        self.job = asyncio.create_task(self._run(work, runners, deadline))

    async def _run(self, work: Work, runners: asyncio.Semaphore, deadline: float) -> None:
        limit = asyncio.timeout(deadline)
        try:
            async with limit, runners:
                self.state = State.RUNNING
                self.result = await work()
            self.state = State.SUCCEEDED
        except Exception as error:
            self.state = State.TIMED_OUT if limit.expired() else State.FAILED
            log.warning("task %s %s: %r", self.id, self.state, error)

    def cancel(self) -> None:
        if self.job.cancel():
            self.state = State.CANCELED

    def describe(self) -> dict[str, Any]:
        return {"id": self.id, "state": self.state, **self.result}
