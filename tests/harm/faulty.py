"""A service that uses every kind of pool, and breaks any function of stallwatch on request."""

import asyncio
import contextlib
import gc
import importlib
import os
import sys
import threading
import types
import warnings

import pybreaker
import tenacity
from fastapi import FastAPI

import stallwatch
from stallwatch._guard import parts
from tests.adapters.callers import calling
from tests.adapters.rigs import RIGS

app = FastAPI()
_url = os.environ["HTTP_URL"]
_servers = types.SimpleNamespace(
    http=types.SimpleNamespace(url=_url, target=_url.removeprefix("http://")),
    postgres=os.environ["POSTGRES_URL"],
    redis=int(os.environ["REDIS_PORT"]),
)
_rigs = {rig.__name__: rig for rig in RIGS}
_hits, _found = [], {}
_healing = contextlib.ExitStack()
_held = threading.Semaphore(2)


@app.get("/use/others")
def use_others():
    failures = [ValueError()]

    @stallwatch.tool
    @tenacity.retry(stop=tenacity.stop_after_attempt(2))
    @pybreaker.CircuitBreaker()
    def flaky():
        if failures:
            raise failures.pop()
        return "done"

    @stallwatch.tool
    def stream():
        yield flaky()

    with stallwatch.agent("planner"), stallwatch.watch(threading.Lock(), name="lock"):
        return list(stream())


@app.get("/use/{name}")
async def use(name: str):
    rig = await _rigs[name](_servers).open(2)
    async with calling(rig) as callers:
        await callers.fill(2)
        await asyncio.wait(callers.start(1), timeout=None if rig.when_full == "rejects" else 0.01)
        return [type(each).__name__ for each in await callers.finish()]


@app.get("/stall")
def stall():
    for _ in range(3):
        threading.Thread(target=lambda: _held.acquire() and threading.Event().wait()).start()


def _profile(frame, event, _argument):
    module = frame.f_globals.get("__name__", "")
    is_ours = event == "call" and module.startswith("stallwatch.")
    if is_ours and not threading.current_thread().name.startswith("stallwatch"):
        _found[module, frame.f_code.co_qualname] = None


threading.setprofile(_profile)


@app.get("/seen")
async def seen():
    """Our functions that have run in the application's threads since the last call."""
    sys.setprofile(_profile)
    names = [f"{module}:{name}" for module, name in _found.copy()]
    _found.clear()
    return names


@app.get("/break")
async def break_function(name: str):
    sys.setprofile(None)
    threading.setprofile(None)
    module, qualname = name.split(":")
    namespace = vars(importlib.import_module(module))
    namespace["_injected"] = _injected
    for function in gc.get_referrers(namespace):
        if isinstance(function, types.FunctionType) and function.__code__.co_qualname == qualname:
            _healing.callback(_swap, function, function.__code__)
            _swap(function, _raising(function.__code__))


@app.get("/hits")
async def hits():
    return len(_hits)


@app.get("/heal")
async def heal():
    _healing.close()
    return len(_hits)


@app.get("/revive")
async def revive():
    _hits.clear()
    for part in parts.values():
        part.up = True


def _injected():
    _hits.append(None)
    raise ZeroDivisionError


def _swap(function, code):
    with warnings.catch_warnings(action="ignore"):
        function.__code__ = code


def _raising(code):
    """Code that fails at once, and fits the same closure."""
    cells = ", ".join(f"c{index}" for index in range(len(code.co_freevars)))
    namespace = {}
    exec(f"outer = lambda {cells}: lambda *args, **kwargs: (_injected(), [{cells}])", namespace)
    return namespace["outer"](*code.co_freevars).__code__
