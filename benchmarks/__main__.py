"""The one command: `scripts/benchmark [SECTION...] [--quick]`. See docs/overhead.md."""

import os
import platform
import re
import time
from pathlib import Path

import click

from benchmarks import background, commands, leases, serving
from benchmarks.harness import open_lab

SECTIONS = {
    "request": serving.request,
    "shapes": serving.shapes,
    "servers": serving.servers,
    "throughput": serving.throughput,
    "startup": serving.startup,
    "lease": leases.lease,
    "adapters": leases.adapters,
    "scrape": background.scrape,
    "background": background.background,
    "memory": background.memory,
    "commands": commands.commands,
}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--quick", is_flag=True, help="Only check that it runs. The figures mean nothing.")
def benchmark(sections: tuple[str, ...], quick: bool) -> None:
    """Measure what stallwatch costs, and print Markdown tables. The default is every section."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{os.cpu_count()} x {model[1] if model else platform.machine()}", end=", ")
    print(f"Python {platform.python_version()}")
    with open_lab(quick) as lab:
        for name in sections or SECTIONS:
            load, began = os.getloadavg()[0], time.monotonic()
            header, *rows = SECTIONS[name](lab)
            print(f"\n## {name} (load {load:.1f} before, {time.monotonic() - began:.0f} s)\n")
            for row in (header, ["---"] * len(header), *rows):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    benchmark(prog_name="scripts/benchmark")
