"""Writes reports to a terminal, where the application's names must stay text."""

import io
import json
import shutil
import sys
import textwrap
import time
from typing import Any

import click

from stallwatch import _words as words
from stallwatch._reports.merging import Json

COLOURS = {"stalled": "red", "silent": "red", "queueing": "yellow", "healthy": "green"}
_WIDEST = 100


def printable(data: Any) -> Any:
    """A copy with no control character in any text."""
    if isinstance(data, str):
        return data if data.isprintable() else "".join(c if c.isprintable() else "?" for c in data)
    if isinstance(data, dict):
        return {key: printable(value) for key, value in data.items()}
    return list(map(printable, data)) if isinstance(data, list) else data


def print_json(report: Json) -> None:
    click.echo(json.dumps(report, indent=2))


def tolerate_any_name() -> None:
    """Escape what the terminal's encoding lacks, where Python would raise."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def services(report: Json) -> list[Json]:
    tolerate_any_name()
    return list(printable(report["services"]))


def say(text: str = "", indent: int = 0, **style: Any) -> None:
    """One paragraph. It is wrapped only for a terminal, so that grep sees whole sentences."""
    margin = " " * indent
    lines = [text]
    if sys.stdout.isatty() and text:
        width = max(20, min(shutil.get_terminal_size().columns, _WIDEST) - indent)
        lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    for line in lines:
        click.echo(margin + (click.style(line, **style) if style else line))


def among(numbers: list[int], service: Json) -> str:
    """Names the workers, if the service has more than one."""
    return f" ({words.workers(numbers)})" if len(service["workers"] + service["silent"]) > 1 else ""


def moment(when: float, now: float) -> str:
    clock = time.strftime("%H:%M:%S %Z", time.localtime(when))
    return f"{clock}, {words.duration(max(1, round(now - when)))} ago"


def say_who_is_silent(service: Json) -> None:
    if service["silent"]:
        say(f"No answer from {words.workers(service['silent'])}.", fg="red")
