"""The `stallwatch` command. Each subcommand is imported only when it is used."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, cast

import click

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

_GROUP = "stallwatch.commands"
_BUILT_IN = ("run", "top", "why", "stacks", "doctor")


class _MissingExtra(click.Command):
    """Stands in for a subcommand whose libraries are not installed."""

    def __init__(self, name: str, module: str | None) -> None:
        self.message = (
            f"`stallwatch {name}` needs {module}. In a clone of stallwatch, run: "
            f"pip install '.[{name}]'"
        )
        super().__init__(name, short_help=f"(needs the `{name}` extra)")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        raise click.ClickException(self.message)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_BUILT_IN, *sorted(_plugins().names)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _BUILT_IN:
            return cast(click.Command, getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name))
        for entry in _plugins().select(name=cmd_name):
            try:
                return cast(click.Command, entry.load())
            except ModuleNotFoundError as error:
                return _MissingExtra(cmd_name, error.name)
        return None


def _plugins() -> "EntryPoints":
    # A slow import, which `run` would add to the start of every service.
    from importlib.metadata import entry_points

    return entry_points(group=_GROUP)


@click.group(cls=_Commands, invoke_without_command=True)
@click.version_option(package_name="stallwatch")
@click.pass_context
def stallwatch(context: click.Context) -> None:
    """Find the pool that stalls a Python service, who holds it, and why."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def main() -> None:
    try:
        sys.exit(stallwatch(prog_name="stallwatch", standalone_mode=False))
    except click.ClickException as error:
        click.echo(f"stallwatch: {error.format_message()}", err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
