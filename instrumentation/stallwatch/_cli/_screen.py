"""The picture that `top` draws. Names go in as `Text`, in which rich reads no markup."""

import sys
import textwrap
from collections.abc import Iterable, Iterator

from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from stallwatch import _words as words
from stallwatch._cli._output import COLOURS, among, moment, printable
from stallwatch._reports.merging import Json

_BAR = 10
_WIDE = 110
_STATES = {"open": "bold red", "half_open": "yellow", "closed": "green"}

Row = list[str | Text]
Section = tuple[list[str], list[Row]]
"""Headings and rows. A heading that starts with > is of a number."""


def screen(report: Json, console: Console, status: Text | None = None) -> RenderableType:
    """With a `status` line it is live, and the longest tables are cut to fit the terminal."""
    services = printable(report["services"])
    parts: list[RenderableType | Section] = [status] if status else []
    room_for_words = max(80, console.width * console.height // 8) if status else sys.maxsize
    for index, service in enumerate(services):
        parts += [Text()] * bool(index)
        parts += _verdict(service, report["time"], room_for_words)
        parts += (section for section in _sections(service, console) if section[1])
    sections = [part for part in parts if isinstance(part, tuple)]
    most = max((len(rows) for _, rows in sections), default=0)
    if status:
        texts = Group(*(part for part in parts if not isinstance(part, tuple)))
        room = console.height - len(console.render_lines(texts)) - 2 * len(sections)
        while most > 2 and sum(_height(section, most) for section in sections) > room:
            most -= 1
    return Group(*(_table(part, most) if isinstance(part, tuple) else part for part in parts))


def _height(section: Section, most: int) -> int:
    """Pools matter most, so they get twice the rows."""
    headings, rows = section
    return min(len(rows), most * (2 if headings[0] == "POOL" else 1))


def _verdict(service: Json, now: float, room: int) -> Iterator[Text]:
    total = len(service["workers"] + service["silent"])
    yield Text(f"{service['name']}: {service['headline']}", f"bold {COLOURS[service['verdict']]}")
    in_flight = words.count(service["in_flight"], "request")
    yield Text(f"{words.count(total, 'worker')}, {in_flight} in flight", "dim")
    for stall in service["stalls"][:1]:
        yield Text(textwrap.shorten(stall["summary"], room, placeholder=" ... (see `why`)"))
    if service["silent"] and service["stalls"]:
        yield Text(f"No answer from {words.workers(service['silent'])}.", "red")
    if broken := service["broken_adapters"]:
        yield Text(f"Parts of stallwatch are off: {', '.join(broken)}.", "yellow")
    if not service["stalls"] and service["incidents"] and service["incidents"][0]["ended"]:
        latest = service["incidents"][0]
        root = latest["stalls"][0]
        ended = moment(latest["ended"], now)
        yield Text(f"Latest stall: {root['pool']} ({root['cause']}), ended at {ended}.")


def _sections(service: Json, console: Console) -> Iterator[Section]:
    yield _pools(service, console)
    yield (
        ["HOLDER", "POOL", "TARGET", ">SLOTS"],
        [
            [holder["holder"], pool["name"], holder["target"], f"{holder['leases']:,}"]
            for pool in service["pools"]
            for holder in pool["holders"]
        ],
    )
    yield (
        ["BREAKER", "STATE", ">OK", ">FAILED", ">REJECTED"],
        [
            [
                each["name"],
                Text(each["state"] + among(each["workers"], service), _STATES[each["state"]]),
                *(f"{each[outcome]:,}" for outcome in ("ok", "failed", "rejected")),
            ]
            for each in service["breakers"]
        ],
    )
    calls = [*service["tools"], *({**a, "name": f"agent {a['name']}"} for a in service["agents"])]
    yield (
        ["TOOL", ">RUNNING", ">OLDEST", ">CALLS", ">FAILED", ">P50", ">P99"],
        [
            [
                call["name"],
                f"{call['in_flight']:,}",
                _time(call["oldest_call"]),
                *(f"{call[field]:,}" for field in ("calls", "failed")),
                *(_time(call[field]) for field in ("p50", "p99")),
            ]
            for call in calls
        ],
    )


def _pools(service: Json, console: Console) -> Section:
    causes = {stall["pool"]: stall["cause"] for stall in reversed(service["stalls"])}
    has_workers, is_wide = len(service["workers"]) > 1, console.width >= _WIDE
    columns = {
        "POOL": True,
        "KIND": is_wide,
        ">WORST": has_workers,
        "": True,
        ">IN USE": True,
        ">WAITING": True,
        ">FOR": True,
        ">REFUSED": is_wide,
        "STALL": bool(causes),
    }
    rows = []
    for pool in service["pools"]:
        colour = "red" if pool["stalled"] else "yellow" if pool["pending"] else "green"
        row: Row = [
            Text(pool["name"], "bold" if pool["stalled"] else ""),
            pool["kind"],
            f"#{pool['worker']}",
            _bar(pool, colour, console.options.ascii_only),
            f"{pool['leased']}/{'-' if pool['limit'] is None else pool['limit']}",
            Text(f"{pool['pending']:,}", colour if pool["pending"] else "dim"),
            _time(pool["oldest_wait"]),
            f"{pool['turned_away']:,}",
            Text(causes[pool["name"]] if pool["stalled"] else "", "red"),
        ]
        rows.append([cell for cell, shown in zip(row, columns.values(), strict=True) if shown])
    return [heading for heading, shown in columns.items() if shown], rows


def _bar(pool: Json, colour: str, ascii_only: bool) -> Text:
    if not pool["limit"]:
        return Text()
    # Only a full pool fills the bar, and only an empty one leaves it empty.
    used = min(_BAR, max(pool["leased"] * _BAR // pool["limit"], int(pool["leased"] > 0)))
    full, empty = "#." if ascii_only else "█░"
    return Text.assemble((full * used, colour), (empty * (_BAR - used), "dim"))


def _time(seconds: float | None) -> Text:
    return Text(words.duration(seconds)) if seconds else Text("-", "dim")


def _table(section: Section, most: int) -> RenderableType:
    (headings, rows), height = section, _height(section, most)
    # Only names give way in a narrow terminal: rich shrinks the columns that may wrap.
    columns = [
        Column(
            heading.lstrip(">"),
            justify="right" if heading.startswith(">") else "left",
            no_wrap=index > 0 and heading not in ("POOL", "TARGET"),
        )
        for index, heading in enumerate(headings)
    ]
    table = Table(*columns, box=None, pad_edge=False, header_style="bold dim")
    shown = rows if len(rows) <= height else rows[: height - 1]
    for row in shown:
        table.add_row(*_on_one_line(row))
    if len(shown) < len(rows):
        table.add_row(*_on_one_line([Text(f"and {len(rows) - len(shown)} more", "dim")]))
    return Group(Text(), table)


def _on_one_line(row: Row) -> Iterable[Text]:
    return (Text.assemble(cell, no_wrap=True, overflow="ellipsis") for cell in row)
