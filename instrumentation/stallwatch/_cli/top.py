import contextlib
import math
import os
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator

import click
from rich.console import Console
from rich.live import Live
from rich.text import Text

from stallwatch._cli._client import Client, NoAnswer, service_options
from stallwatch._cli._output import print_json, tolerate_any_name
from stallwatch._cli._screen import screen

_WIDTH_OF_A_PIPE = 160


@click.command()
@service_options
@click.option("--once", is_flag=True, help="Print one picture and exit, as it does into a pipe.")
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 3600),
    default=1.0,
    show_default=True,
    metavar="SECONDS",
    help="The time between updates.",
)
def top(url: str | None, as_json: bool, once: bool, interval: float) -> None:
    """Watch a service's pools, holders, breakers and tools. Press q to quit."""
    if math.isnan(interval):
        raise click.UsageError("--interval must be a number of seconds.")
    client = Client(url)
    report = client.fetch("overview")
    if as_json:
        print_json(report)
        return
    tolerate_any_name()
    console = Console(width=None if sys.stdout.isatty() else _WIDTH_OF_A_PIPE)
    if once or not sys.stdout.isatty():
        console.print(screen(report, console))
        return
    problem = ""
    with _keys() as keys, Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            live.update(
                screen(report, console, _status(client, report["time"], problem)), refresh=True
            )
            if select.select(keys, [], [], interval)[0] and os.read(keys[0], 1) in b"qQ\x04":
                return
            try:
                report, problem = client.fetch("overview"), ""
            except NoAnswer as error:
                # A service in trouble restarts, and its last picture is worth keeping.
                problem = error.message


def _status(client: Client, when: float, problem: str) -> Text:
    clock = time.strftime("%H:%M:%S", time.localtime(when))
    if problem:
        return Text(f"Stale since {clock}: {problem}", "bold white on red")
    return Text(f"{client.url}  {clock}  q quits", "dim")


@contextlib.contextmanager
def _keys() -> Iterator[list[int]]:
    """The keyboard's descriptor, if there is one, giving each key as it is pressed."""
    if not sys.stdin.isatty():
        yield []
        return
    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        yield [sys.stdin.fileno()]
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
