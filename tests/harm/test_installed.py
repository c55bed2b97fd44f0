"""What must work with nothing installed but stallwatch. `scripts/matrix bare` runs it that way."""

import subprocess
import sys

from tests.support import STALLWATCH, clean_environment, eventually, free_port, get, running, scrape

SERVICE = """
import asyncio, stallwatch

slots = asyncio.Semaphore(2)

@stallwatch.tool
async def search():
    async with slots:
        await asyncio.Event().wait()

async def main():
    await asyncio.gather(*(search() for _ in range(5)))

asyncio.run(main())
"""


def test_a_stall_reaches_the_metrics_the_page_and_the_commands(tmp_path):
    (tmp_path / "service.py").write_text(SERVICE)
    port, log = free_port(), tmp_path / "log"
    env = {"STALLWATCH_PORT": port, "STALLWATCH_STALL_AFTER": 0.5}
    command = (STALLWATCH, "run", "--", sys.executable, "service.py")
    with running(*command, log=log, env=env, cwd=tmp_path):
        eventually(lambda: scrape(port).series("stall_info", holder="tool:search"))
        assert all(each.value for each in scrape(port).series("adapter_up"))
        assert "page.js" in get(f"http://127.0.0.1:{port}/")
        assert "service.slots" in get(f"http://127.0.0.1:{port}/api/overview")
        why = stallwatch("why", env=env)
        assert "service.py:9" in why.stdout, why
    assert "Traceback" not in log.read_text()


def test_a_command_either_works_or_names_the_extra_that_it_needs():
    assert stallwatch("--help").returncode == 0
    for extra in ("alerts", "dashboards", "demo"):
        done = stallwatch(extra, "--help")
        assert done.returncode == 0 or f"[{extra}]" in done.stderr, done.stderr
        assert "Traceback" not in done.stderr


def stallwatch(*arguments, env=None):
    environment = clean_environment(**(env or {}))
    return subprocess.run([STALLWATCH, *arguments], env=environment, text=True, capture_output=True)
