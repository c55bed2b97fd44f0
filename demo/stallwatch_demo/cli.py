"""`stallwatch demo`."""

import importlib.util

import click

from stallwatch_demo.incidents import INCIDENTS, SLOW_TOOL

# Only the services import these. Asking here turns a missing extra into the usual one-line hint.
for _library in (
    "aiohttp",
    "fastapi",
    "httpx",
    "interlock",
    "redis",
    "sqlalchemy",
    "tenacity",
    "uvicorn",
    "yaml",
):
    if importlib.util.find_spec(_library) is None:
        raise ModuleNotFoundError(name=_library)


@click.command()
@click.argument("incident", type=click.Choice(list(INCIDENTS)), default=SLOW_TOOL.name)
@click.option("--fixed", is_flag=True, help="Meet the same fault with the repaired services.")
@click.option("--keep", is_flag=True, help="Afterwards, leave it running and hand you the fault.")
def demo(incident: str, fixed: bool, keep: bool) -> None:
    """Replay an outage on real services, from fault to page.

    \b
    slow-tool        a hung API fills an agent's HTTP pool, then its threads (default)
    tiny-pool        a slow mail provider meets a limit of 2 connections per host
    retry-storm      a slow query and eager retries take down three services
    noisy-neighbour  an export job takes every Redis connection

    With prometheus and alertmanager on PATH, it runs them on the shipped rules. The exit code is
    0 if the incident went as described, 1 if it did not, and 2 if it could not be run.
    """
    # Imported late, so that `stallwatch --help` stays quick.
    from stallwatch_demo.replay.session import Session

    raise SystemExit(Session(INCIDENTS[incident], fixed, keep).run())
