"""How long `why` and `stacks` take, start-up included, while thousands of tasks wait for a pool."""

import time
from statistics import median

from benchmarks.background import WAITERS, crowd, wait_for_stall
from benchmarks.harness import Lab, Table

COMMANDS = ("why", "stacks")


def commands(lab: Lab) -> Table:
    yield "Command", "Median", "Worst"
    waiters = lab.size(WAITERS, 123)
    times: dict[str, list[float]] = {command: [] for command in COMMANDS}
    with crowd(lab, 1, waiters) as service:
        wait_for_stall(service)
        for _ in range(lab.size(5, 1)):
            time.sleep(lab.size(3, 0))  # Or the side port would give its last answer again.
            for command in COMMANDS:
                began = time.perf_counter()
                with lab.start("bare", "stallwatch", command, side_port=service.side_port) as child:
                    said = child.process.stdout.read()
                times[command].append(time.perf_counter() - began)
                child.require(str(waiters) in said.replace(",", ""), f"it said {said!r}")
    for command, seconds in times.items():
        yield f"`{command}`", f"{median(seconds):.2f} s", f"{max(seconds):.2f} s"
