"""Drives a rig's callers from one event loop, in tasks or in threads as its library needs."""

import asyncio
import contextlib
import inspect
import subprocess
import sys
import threading
from concurrent.futures import Future

import stallwatch
from stallwatch._ledger.pools import pools
from tests.support import clean_environment, free_port, until


def is_async(rig):
    return inspect.isasyncgenfunction(rig.slot.__wrapped__)


def in_thread(function):
    """Not in an executor, which would be one more pool."""
    future = Future()

    def run():
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)


def pool(name):
    """Its snapshot, or None while there is no such pool."""
    return next((each for each in stallwatch.snapshot().pools if each.name == name), None)


async def reaches(name, **expected):
    """Wait until the pool has these numbers, and return its snapshot."""
    seen = None

    def check():
        nonlocal seen
        seen = pool(name)
        return seen and all(getattr(seen, key) == value for key, value in expected.items())

    try:
        await until(check, timeout=20)
    except AssertionError:
        found = {key: getattr(seen, key) for key in expected} if seen else names()
        raise AssertionError(f"{name}: expected {expected}, found {found}") from None
    return seen


def failures(snapshot):
    return {reason: count for reason, count in snapshot.failed.items() if count}


class Callers:
    """Each takes a slot inside a tool, and keeps it until `finish`."""

    def __init__(self, rig):
        self.rig, self.inside, self._calls, self._leave = rig, [], [], threading.Event()

    def start(self, count, tool="search"):
        calls = [self._start(tool) for _ in range(count)]
        self._calls += calls
        return calls

    async def fill(self, count):
        self.start(count)
        await until(lambda: len(self.inside) >= count)

    async def finish(self):
        self._leave.set()
        return await asyncio.gather(*self._calls, return_exceptions=True)

    def _start(self, tool):
        def call():
            with stallwatch.tool(tool), self.rig.slot() as result:
                self.inside.append(result)
                self._leave.wait()
            return result

        async def async_call():
            with stallwatch.tool(tool):
                async with self.rig.slot() as result:
                    self.inside.append(result)
                    await until(self._leave.is_set, timeout=100)
            return result

        return asyncio.create_task(async_call()) if is_async(self.rig) else in_thread(call)


@contextlib.asynccontextmanager
async def calling(rig):
    callers = Callers(rig)
    try:
        yield callers
    finally:
        await callers.finish()
        await rig.close()


@contextlib.asynccontextmanager
async def cancelled_afterwards(coroutines):
    tasks = [asyncio.ensure_future(each) for each in coroutines]
    try:
        yield tasks
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def holders(snapshot):
    return {each.holder: each.leases for each in snapshot.holders if each.leases}


def held_leases(name):
    return [lease for each in pools.accounts[name].members for lease in each.held]


def names():
    return {each.name for each in stallwatch.snapshot().pools}


def outcomes():
    """The outbound calls so far, by how they ended."""
    return {each.outcome: each.duration.count for each in stallwatch.snapshot().dependencies}


def run_python(script):
    """What a script prints, in a process of its own."""
    env = clean_environment(STALLWATCH_PORT=free_port())
    return subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
