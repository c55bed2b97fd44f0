"""An idle loop is woken less often, and what then blocks it still counts."""

import asyncio
import time

import pytest
import uvloop

import stallwatch
from stallwatch._ledger import loops

pytestmark = pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])


@pytest.fixture(autouse=True)
def _rests_soon_and_long(watched, monkeypatch):
    monkeypatch.setattr(loops, "_REST_AFTER", 0.2)
    monkeypatch.setattr(loops, "_INTERVAL_AT_REST", 1.0)


def heartbeat():
    return loops.heartbeats[id(asyncio.get_running_loop())]


async def come_to_rest():
    async with asyncio.timeout(30):
        while not heartbeat().is_resting:
            await asyncio.sleep(0.05)


async def block(seconds):
    """Gives what was counted of it."""
    before = stallwatch.snapshot().loop_blocked_seconds
    time.sleep(seconds)
    await asyncio.sleep(0.01)
    return stallwatch.snapshot().loop_blocked_seconds - before


def test_a_new_task_ends_the_rest_so_that_its_short_block_counts(run):
    async def main():
        await come_to_rest()
        return await asyncio.create_task(block(0.5))

    assert run(main()) > 0.3


def test_a_block_during_the_rest_counts_from_when_the_timer_was_due(run):
    async def main():
        await come_to_rest()
        return await block(1.5), await block(0.5)

    first, second = run(main())
    assert first > 0.45
    assert second > 0.3


def test_a_loop_that_is_at_work_without_new_tasks_does_not_rest(run):
    async def main():
        end = time.monotonic() + 1
        while time.monotonic() < end:
            await asyncio.sleep(0)
            assert not heartbeat().is_resting

    run(main())
