import os
import signal
from pathlib import Path

import click

from stallwatch import _launch
from stallwatch._settings import read_settings


class _CannotRun(click.ClickException):
    exit_code = 127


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
        bootstrap = str(Path(_launch.__file__).with_name("bootstrap"))
        paths = (bootstrap, environment.get("PYTHONPATH"))
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        environment.pop("STALLWATCH_OWNER_PID", None)
    # Python ignores these at start-up, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        # The command takes over this process, so its signals and exit code are its own.
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise _CannotRun(f"cannot run {command[0]!r}: {reason}.") from None
