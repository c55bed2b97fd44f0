"""One `stallwatch demo`, from the first line printed to the last process stopped."""

import asyncio
import contextlib
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from rich.console import Console
from rich.live import Live
from rich.text import Text

from stallwatch_demo.incidents import Incident
from stallwatch_demo.replay import view
from stallwatch_demo.replay.monitoring import missing_servers, monitored
from stallwatch_demo.replay.observer import Observer
from stallwatch_demo.replay.processes import DemoError
from stallwatch_demo.replay.stage import check_servers
from stallwatch_demo.replay.story import Progress, play, running
from stallwatch_demo.replay.summary import summary
from stallwatch_demo.replay.verdict import checks

PIPED_WIDTH = 100


class Session:
    def __init__(self, incident: Incident, fixed: bool, keep: bool) -> None:
        self._incident, self._fixed, self._keep = incident, fixed, keep
        # Names come from the services, so none of their brackets or colons is markup.
        self._console = Console(
            markup=False,
            emoji=False,
            highlight=False,
            width=None if sys.stdout.isatty() else PIPED_WIDTH,
        )
        self._exit_code: int | None = None
        self._signalled = False

    def run(self) -> int:
        """Replay the incident, and return the exit code."""
        check_servers(self._incident)
        with tempfile.TemporaryDirectory(prefix="stallwatch-demo-") as directory:
            try:
                asyncio.run(self._replay(Path(directory)))
            except* (asyncio.CancelledError, DemoError) as errors:
                # Ctrl-C reaches the children too, so their deaths are then no news.
                if not self._signalled:
                    raise _first(errors) from None
        assert self._exit_code is not None
        return self._exit_code

    def _stop_on_signals(self) -> None:
        task = asyncio.current_task()
        assert task

        def stop(number: int) -> None:
            if self._exit_code is None:
                self._exit_code = 128 + number
            # A second Ctrl-C must not cut the clean-up short.
            if not self._signalled:
                self._signalled = True
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop, number)

    def _introduce(self, missing: list[str]) -> None:
        incident, fixed = self._incident, self._fixed
        title = incident.name + (" (fixed)" if fixed else "")
        setting = Text.assemble((title, "bold"), ": ", incident.fix if fixed else incident.flaw)
        if missing:
            plan = (
                f"{' and '.join(missing)} not found on PATH, so nobody will be paged. "
                "This run shows the stall from the side port, in about a minute."
            )
        else:
            plan = "Prometheus and Alertmanager run the shipped rules. This takes 2 to 3 minutes."
        view.show(self._console, setting, Text(plan, "dim"), "")

    async def _replay(self, directory: Path) -> None:
        self._stop_on_signals()
        console, progress, missing = self._console, Progress(), missing_servers()
        self._introduce(missing)
        async with contextlib.AsyncExitStack() as stack:
            with console.status("Starting the services"):
                monitoring = None
                if not missing:
                    monitoring = await stack.enter_async_context(monitored(directory))
                observer = await stack.enter_async_context(
                    running(
                        self._incident, self._fixed, directory, monitoring, view.Narrator(console)
                    )
                )
            if self._keep:
                view.show(console, view.addresses(observer), "")
            if console.is_terminal:
                stack.callback(asyncio.create_task(self._draw(observer, progress)).cancel)

            report = await play(observer, progress)
            verdict = checks(report)
            view.show(console, summary(report, verdict))
            self._exit_code = 0 if all(check.holds for check in verdict) else 1
            if self._keep:
                progress.enter("yours")
                await self._hand_over(observer)

    async def _draw(self, observer: Observer, progress: Progress) -> None:
        with Live(console=self._console, auto_refresh=False, transient=True) as live:
            while True:
                live.update(view.live(observer, progress), refresh=True)
                await asyncio.sleep(0.5)

    async def _hand_over(self, observer: Observer) -> NoReturn:
        keyboard = sys.stdin.isatty()
        keys = "Enter switches the fault on and off. " if keyboard else ""
        notice = Text(f"Everything is still running. {keys}Ctrl-C stops it.", "bold")
        view.show(self._console, "", notice, view.addresses(observer), "")
        lines: asyncio.Queue[bytes] = asyncio.Queue()
        if keyboard:
            asyncio.get_running_loop().add_reader(0, lambda: lines.put_nowait(os.read(0, 1024)))
        while True:
            if await lines.get():
                await observer.stage.switch_fault(not await observer.stage.fault_is_on())
            else:
                asyncio.get_running_loop().remove_reader(0)


def _first(errors: BaseException) -> BaseException:
    return _first(errors.exceptions[0]) if isinstance(errors, BaseExceptionGroup) else errors
