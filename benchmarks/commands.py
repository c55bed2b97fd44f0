"""How long `why` and `stacks` take, start-up included, while 5,000 tasks wait for a pool.

Run it with: python benchmarks/commands.py
"""

import asyncio
import os
import socket
import statistics
import subprocess
import sys
import time

import stallwatch

TASKS = 5_000
RUNS = 9


async def job(slots: asyncio.Semaphore) -> None:
    async with slots:
        await asyncio.Event().wait()


def measure(command: str, port: int) -> None:
    times = []
    for _ in range(RUNS):
        time.sleep(3)  # Or the side port would give its last answer again.
        began = time.perf_counter()
        said = subprocess.check_output(
            [sys.executable, "-m", "stallwatch", command],
            env=os.environ | {"STALLWATCH_PORT": str(port)},
            text=True,
        )
        times.append(time.perf_counter() - began)
        assert f"{TASKS:,}" in said or str(TASKS) in said, said
    print(f"{command}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s")


async def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    stallwatch.instrument(port=port, stall_after=1)
    slots = asyncio.Semaphore(10)
    tasks = [asyncio.create_task(job(slots)) for _ in range(TASKS + 10)]
    while not stallwatch.snapshot().stalls:
        await asyncio.sleep(0.1)
    for command in ("why", "stacks"):
        await asyncio.to_thread(measure, command, port)
    for task in tasks:
        task.cancel()


if __name__ == "__main__":
    asyncio.run(main())
