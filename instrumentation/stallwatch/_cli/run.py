import os
import signal
from pathlib import Path

import click

from stallwatch._launch.bootstrap import _stallwatch_role
from stallwatch._settings import read_settings


class _CannotRun(click.ClickException):
    def __init__(self, program: str, error: Exception) -> None:
        hint = " Put `python` before a script." if program.endswith(".py") else ""
        super().__init__(f"cannot run {program!r}: {getattr(error, 'strerror', error)}.{hint}")
        # As a shell does.
        self.exit_code = 127 if isinstance(error, FileNotFoundError | ValueError) else 126  # type: ignore[misc]


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def run(command: tuple[str, ...]) -> None:
    """Run a Python service with stallwatch in it.

    For example: stallwatch run -- uvicorn app:app --workers 4
    """
    if not command:
        raise click.UsageError("Give a command, as in: stallwatch run -- uvicorn app:app")
    settings, problems = read_settings()
    if problems and not settings.disabled:
        raise click.UsageError(f"{'; '.join(problems)}.")
    environment = dict(os.environ)
    if not settings.disabled:
        bootstrap = str(Path(_stallwatch_role.__file__).parent)
        paths = (bootstrap, environment.get("PYTHONPATH"))
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        environment.pop(_stallwatch_role.OWNER, None)
    # Python ignores these at start-up, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        # The command takes over this process, so its signals and exit code are its own.
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        raise _CannotRun(command[0], error) from None
