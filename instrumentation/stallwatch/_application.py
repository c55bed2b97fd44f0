"""Works out from the command line which code is the application, and what to call the service."""

import os
import re
import sys
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

from stallwatch._sites import add_app_packages

# Set by the first process of a service, since its workers have command lines of their own.
_MODULE_VARIABLE = "STALLWATCH_APP_MODULE"
_SERVER_VARIABLE = "STALLWATCH_SERVER_PID"

_IMPORT_STRING = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w.]*(?:\(.*\))?")
_VALUE_IS_NOT_THE_APP = {
    *("-b", "--bind", "-c", "--config", "-e", "--env", "--header", "--http", "--loop", "--uds"),
    *("-k", "--worker-class", "--statsd-host", "--ws", "--log-syslog-to", "--reload-include"),
    *("--reload-exclude", "--reload-extra-file"),
}
_LAUNCHERS = {
    *("celery", "daphne", "django", "django-admin", "fastapi", "flask", "granian", "gunicorn"),
    *("hypercorn", "pytest", "uvicorn", "waitress", "waitress-serve"),
}
# One or more of the interpreter's flags, then the option that ends them, as in `-um shop`.
_RUNS_CODE = re.compile(r"-[bBdEiIOPqRsSuvx]*([cm])(.*)", re.DOTALL)


def is_spawned_worker() -> bool:
    """Whether multiprocessing started this process, as it does for `uvicorn --workers`."""
    started_by = ("from multiprocessing.spawn", "from multiprocessing.forkserver")
    return any(started in argument for argument in sys.orig_argv for started in started_by)


def program() -> str:
    """The script or module that this process runs, such as `gunicorn`."""
    return _program_name(_command()[0])


def main_module() -> str:
    """The module or script that holds the application, such as `shop.main`."""
    inherited = os.environ.get(_MODULE_VARIABLE) if is_spawned_worker() else None
    return inherited or module_in(_command())


def name_spawned_workers() -> None:
    os.environ[_MODULE_VARIABLE] = main_module()


def mark_as_server() -> None:
    os.environ[_SERVER_VARIABLE] = str(os.getpid())


def is_a_servers_helper() -> bool:
    """Whether a process that serves requests has started this one, as for a process pool."""
    return os.environ.get(_SERVER_VARIABLE, str(os.getpid())) != str(os.getpid())


def service_name() -> str:
    attributes = os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "").split(",")
    named = {key.strip(): value for key, _, value in (pair.partition("=") for pair in attributes)}
    return (
        os.environ.get("OTEL_SERVICE_NAME", "").strip()
        or unquote(named.get("service.name", "")).strip()
        or main_module()
    )


def add_app(name: object) -> None:
    """The package of this module is the application, even if it is installed like a library."""
    if isinstance(name, str):
        package = re.split(r"[.:]", name)[0]
        add_app_packages(
            {package} - _LAUNCHERS - sys.stdlib_module_names - {"", "__main__", "__mp_main__"}
        )


def add_apps_of_command() -> None:
    command = _command()
    script = Path(command[0])
    if _program_name(command[0]) in _LAUNCHERS:
        add_app(_launched_by(command))
    elif script.parent == Path(sys.executable).parent and script.is_file():
        # A console script does nothing but import its package's entry point.
        for name in re.findall(rb"^from (\w+)", script.read_bytes()[:2000], re.MULTILINE):
            add_app(name.decode())
    elif os.sep not in command[0] and script.suffix != ".py":
        add_app(command[0])


def module_in(command: list[str]) -> str:
    """`command` is a script or module, followed by its arguments."""
    name = _program_name(command[0])
    return (_launched_by(command) or _folder().name or name) if name in _LAUNCHERS else name


def _launched_by(command: list[str]) -> str | None:
    for option, argument in pairwise(command):
        if argument.startswith("--app="):
            option, _, argument = argument.partition("=")
        if option in _VALUE_IS_NOT_THE_APP or argument.startswith("-"):
            continue
        if match := _IMPORT_STRING.fullmatch(argument):
            return match[1]
        if option in ("-A", "--app") or argument.endswith((".py", ".wsgi", ".asgi")):
            return Path(argument.partition(":")[0]).name.removesuffix(".py")
    return None


def _program_name(path: str) -> str:
    script = _folder() / path
    if script.suffix != ".py":
        return script.name
    return (script.stem in ("__main__", "manage") and script.parent.name) or script.stem


def _folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path()  # A deploy has removed it.


def _command() -> list[str]:
    """The command line without the interpreter and its options."""
    if is_spawned_worker():
        return sys.argv
    arguments = iter(sys.orig_argv[1:])
    for argument in arguments:
        runs_code = _RUNS_CODE.fullmatch(argument)
        if argument == "-" or (runs_code and runs_code[1] == "c"):
            break
        if runs_code and runs_code[2]:
            return [runs_code[2], *arguments]
        if argument in ("-W", "-X"):
            next(arguments, None)
        elif not argument.startswith("-"):
            return [argument, *arguments]
    return ["python"]
