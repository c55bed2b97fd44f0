"""Works out from the command line which code is the application, and what to call the service."""

import os
import re
import sys
from pathlib import Path
from urllib.parse import unquote

# Set by the first process of a service, since its workers have command lines of their own.
MODULE_VARIABLE = "STALLWATCH_APP_MODULE"

_IMPORT_STRING = re.compile(r"(?:--app=)?([A-Za-z_][\w.]*):[A-Za-z_][\w.]*(?:\(.*\))?")
_VALUE_IS_NOT_THE_APP = {"-b", "--bind", "-c", "--config", "--loop", "--http", "--ws", "-k", "-u"}
_LAUNCHERS = {
    *("celery", "daphne", "django", "django-admin", "fastapi", "flask", "granian", "gunicorn"),
    *("hypercorn", "pytest", "uvicorn", "waitress", "waitress-serve"),
}


def is_spawned_worker() -> bool:
    """Whether multiprocessing started this process, as it does for `uvicorn --workers`."""
    started_by = ("from multiprocessing.spawn", "from multiprocessing.forkserver")
    return any(started in argument for argument in sys.orig_argv for started in started_by)


def main_module() -> str:
    """The module or script that the command runs, such as `shop.main`."""
    inherited = os.environ.get(MODULE_VARIABLE) if is_spawned_worker() else None
    return inherited or module_in(_command())


def service_name() -> str:
    attributes = os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "").split(",")
    named = {key.strip(): value for key, _, value in (pair.partition("=") for pair in attributes)}
    return (
        os.environ.get("OTEL_SERVICE_NAME", "").strip()
        or unquote(named.get("service.name", "")).strip()
        or main_module()
    )


def main_packages() -> set[str]:
    """Packages that are the application even if they are installed beside its libraries."""
    packages = {main_module().partition(".")[0]}
    script = Path(_command()[0])
    if script.parent == Path(sys.executable).parent and script.is_file():
        # A console script does nothing but import its package's entry point.
        found = re.findall(rb"^from (\w+)", script.read_bytes()[:2000], re.MULTILINE)
        packages.update(name.decode() for name in found)
    return packages - _LAUNCHERS


def module_in(command: list[str]) -> str:
    """`command` is a script or module, followed by its arguments."""
    program, *arguments = command
    name = _script_name(program) if program.endswith(".py") else Path(program).name
    if name not in _LAUNCHERS:
        return name
    for option, argument in zip(command, arguments, strict=False):
        if option in _VALUE_IS_NOT_THE_APP:
            continue
        if match := _IMPORT_STRING.fullmatch(argument):
            return match[1]
        if option in ("-A", "--app") or argument.endswith((".py", ".wsgi", ".asgi")):
            return Path(argument).name.removesuffix(".py")
    return Path.cwd().name or name


def _script_name(path: str) -> str:
    script = Path(path).absolute()
    return script.parent.name if script.stem in ("__main__", "manage") else script.stem


def _command() -> list[str]:
    """The command line without the interpreter and its options."""
    if is_spawned_worker():
        return sys.argv
    arguments = iter(sys.orig_argv[1:])
    for argument in arguments:
        if argument in ("-W", "-X"):
            next(arguments, None)
        elif argument in ("-c", "-"):
            break
        elif argument.startswith("-m") and argument != "-m":
            return [argument[2:], *arguments]
        elif not argument.startswith("-"):
            return [argument, *arguments]
    return ["python"]
