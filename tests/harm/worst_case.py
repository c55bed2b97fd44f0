"""Fills every cap, and prints what that costs. Run: python -m tests.harm.worst_case"""

import asyncio
import gc
import threading
import time

import psutil
import tenacity

import stallwatch
from stallwatch._ledger.activity import Request
from tests.support import free_port, get

PAST_EVERY_CAP = 600


class Thing:
    pass


def fill_every_cap():
    """Gives the objects, which must be kept."""
    things = [Thing() for _ in range(300)]
    pools = [stallwatch.track_pool(things[n], f"pool{n}", kind="http", limit=1) for n in range(150)]
    for number in range(150, 300):
        stallwatch.track_breaker(things[number], f"breaker{number}").called("ok")
    retried = tenacity.retry(lambda: None)
    for number in range(PAST_EVERY_CAP):
        request = Request("GET", {})
        request.routed(f"/route{number}")
        request.finish()
        with stallwatch.tool(f"tool{number}"):
            retried()
            for pool in pools:
                with pool.ask(f"host{number}", queue=True) as lease:
                    lease.grant()
        for error in (ValueError, TimeoutError, asyncio.CancelledError):
            try:
                with stallwatch.agent(f"agent{number}"), stallwatch.tool(f"tool{number}"):
                    raise error
            except error:
                pass
    return things


def megabytes():
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


def main():
    port = free_port()
    url = f"http://127.0.0.1:{port}/metrics"
    stallwatch.instrument(port=port)
    get(url)
    empty = megabytes()
    things = fill_every_cap()

    began = time.process_time()
    threading.Event().wait(15)
    print(f"{len(things)} objects, idle: {(time.process_time() - began) / 15:.1%} of a core")
    print(f"memory: +{megabytes() - empty:.0f} MB")
    began = time.process_time()
    for _ in range(3):
        text = get(url)
    print(f"scrape: {(time.process_time() - began) / 3:.2f} s of CPU, {len(text) / 1e6:.1f} MB")
    print(f"series: {sum(not line.startswith('#') for line in text.splitlines())}")
    print(f"memory after scrapes: +{megabytes() - empty:.0f} MB")


if __name__ == "__main__":
    main()
