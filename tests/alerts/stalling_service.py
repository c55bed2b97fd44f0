"""An ordinary service whose tool calls go through a small pool to the address it is given."""

import sys
import threading

import httpx

import stallwatch

client = stallwatch.watch(
    httpx.Client(limits=httpx.Limits(max_connections=2), timeout=None), name="tools"
)


@stallwatch.tool
def fetch_stats():
    client.get(sys.argv[1])


callers = [threading.Thread(target=fetch_stats) for _ in range(7)]
for caller in callers:
    caller.start()
threading.Event().wait()
