"""The benchmark still runs. Its sections check that the work was done and counted."""

import subprocess
import sys

from tests.support import ROOT, clean_environment


def test_a_quick_run_prints_a_table_for_each_section_asked_for():
    command = [sys.executable, "-m", "benchmarks", "--quick", "throughput", "lease", "scrape"]
    done = subprocess.run(
        command, cwd=ROOT, env=clean_environment(), capture_output=True, text=True, check=False
    )

    assert done.returncode == 0, done.stderr
    first_cells = [line.split("|")[1].strip() for line in done.stdout.splitlines() if "|" in line]
    assert first_cells == [
        *("Service", "---", "bare", "peer", "stallwatch"),
        *("Operation", "---", "asyncio.Semaphore", "threading.Semaphore"),
        *("redis-py", "redis-py, async"),
        *("Workers", "---", "2"),
    ]
