import click

from stallwatch import _words as words
from stallwatch._cli._client import Client, service_options
from stallwatch._cli._output import COLOURS, among, moment, print_json, say, services
from stallwatch._reports.merging import Json


@click.command()
@service_options
def why(url: str | None, as_json: bool) -> None:
    """Say why a service is stalled, and what to do next.

    If it is not stalled now, tell of its latest stall.
    """
    report = Client(url).fetch("overview")
    if as_json:
        print_json(report)
        return
    for index, service in enumerate(services(report)):
        if index:
            say()
        _explain(service, report["time"])


def _explain(service: Json, now: float) -> None:
    say(f"{service['name']}: {service['headline']}", fg=COLOURS[service["verdict"]], bold=True)
    _tell(service["stalls"], service)
    if service["verdict"] == "healthy":
        say(_all_clear(service))
    for note in service["notes"]:
        say()
        say(note)
    healed = [incident for incident in service["incidents"] if incident["ended"]]
    if healed and not service["stalls"]:
        latest = max(healed, key=lambda incident: incident["ended"])
        say()
        say(
            f"The latest stall lasted {words.duration(latest['ended'] - latest['began'])} and "
            f"ended at {moment(latest['ended'], now)}. At the time:",
            bold=True,
        )
        _tell(latest["stalls"], service)
        say()
        say("`stallwatch stacks --incident` shows the stacks from when it began.")


def _tell(stalls: list[Json], service: Json) -> None:
    for stall in stalls:
        say()
        say(f"{stall['pool']}: {stall['cause']}{among(stall['workers'], service)}", bold=True)
        say(stall["summary"], indent=2)
        # One that only waits for another pool has nothing to fix of its own.
        if stall["cause"] == "other_pool" and stall is not stalls[0]:
            continue
        if stall["holder"]:
            site = f" at {stall['site']}" if stall["site"] else ""
            say(f"Holder: {stall['holder']}{site}", indent=2)
        if stall["advice"]:
            say(f"Next: {stall['advice']}", indent=2, fg="cyan")


def _all_clear(service: Json) -> str:
    in_flight = f"{words.count(service['in_flight'], 'request')} in flight"
    if not service["pools"]:
        return f"No pool has been seen yet, with {in_flight}."
    return (
        f"Nobody is waiting for a slot: {words.count(len(service['pools']), 'pool')}, {in_flight}."
    )
