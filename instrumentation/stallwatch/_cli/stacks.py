from itertools import groupby

import click

from stallwatch import _words as words
from stallwatch._cli._client import Client, service_options
from stallwatch._cli._output import among, moment, print_json, say, say_who_is_silent, services
from stallwatch._reports.merging import Json


@click.command()
@service_options
@click.option("--incident", is_flag=True, help="The stacks from when the latest stall began.")
@click.option("--short", is_flag=True, help="Fold each run of library frames into one line.")
def stacks(url: str | None, as_json: bool, incident: bool, short: bool) -> None:
    """Show where every thread and task of a service is.

    Equal stacks are shown once. Those in application code come first, and > marks its frames.
    """
    report = Client(url).fetch("incident-stacks" if incident else "stacks")
    if as_json:
        print_json(report)
        return
    for index, service in enumerate(services(report)):
        if index:
            say()
        say(f"{service['name']}: {_heading(service, report['time'])}", bold=True)
        say_who_is_silent(service)
        groups = [(kind, group) for kind in ("thread", "task") for group in service[f"{kind}s"]]
        groups.sort(key=lambda pair: (_own_frame(pair[1]) is None, -pair[1]["count"]))
        for kind, group in groups:
            click.echo("\n".join(["", *_lines(kind, group, service, short)]))
        if service["omitted"]:
            say()
            say(f"Left out, past the limit: {words.count(service['omitted'], 'more task')}.")


def _heading(service: Json, now: float) -> str:
    threads, tasks = (
        words.count(sum(group["count"] for group in service[f"{kind}s"]), kind)
        for kind in ("thread", "task")
    )
    if "began" not in service:
        return f"{threads} and {tasks}, innermost frame first."
    if service["began"] is None:
        return "No stall has been recorded."
    return f"{threads} and {tasks} in the stall that began at {moment(service['began'], now)}."


def _own_frame(group: Json) -> Json | None:
    return next((frame for frame in group["frames"] if frame["app"]), None)


def _lines(kind: str, group: Json, service: Json, short: bool) -> list[str]:
    own = _own_frame(group) or next(iter(group["frames"]), None)
    where = f" in {own['function']} at {own['path']}:{own['line']}" if own else ""
    title = f"{words.count(group['count'], kind)}{where}{among(group['workers'], service)}"
    more = ", ..." if group["count"] > len(group["names"]) else ""
    lines = [click.style(title, bold=True)]
    if group["names"]:
        lines.append(click.style(f"  named {', '.join(group['names'])}{more}", dim=True))
    for is_own, run in groupby(group["frames"], key=lambda frame: frame["app"]):
        places = [f"{frame['path']}:{frame['line']} in {frame['function']}" for frame in run]
        if short and not is_own and len(places) > 1:
            places = [f"{places[0]}, and {words.count(len(places) - 1, 'more frame')}"]
        lines += (
            click.style(f"  > {place}", fg="cyan")
            if is_own
            else click.style(f"    {place}", dim=True)
            for place in places
        )
    return lines
