"""Tells the processes of a service from the helpers that it starts.

A helper may have another Python and no stallwatch, so this uses only the standard library.
"""

import os
import sys

OWNER = "STALLWATCH_OWNER_PID"
_SERVERS = ("daphne", "granian", "gunicorn", "hypercorn", "uvicorn")
_RELOADER_MARKERS = ("RUN_MAIN", "WERKZEUG_RUN_MAIN")


def is_service() -> bool:
    """Whether to watch this process. If it is a service's first, mark it as that."""
    command = getattr(sys, "orig_argv", [])
    owner, pid = os.environ.get(OWNER), str(os.getpid())
    # The same pid means that a launcher, such as `poetry run`, has replaced itself with us.
    if owner in (None, pid) or _is_server(command):
        os.environ[OWNER] = pid
        return True
    line = " ".join(command)
    is_spawned = "from multiprocessing.spawn" in line or "from multiprocessing.forkserver" in line
    is_reloaded = any(marker in os.environ for marker in _RELOADER_MARKERS)
    return owner == str(os.getppid()) and (is_spawned or is_reloaded)


def _is_server(command: "list[str]") -> bool:
    """A server is never a helper, whoever starts it: a script, supervisord or its old master."""
    program = next((argument for argument in command[1:] if not argument.startswith("-")), "")
    if program.endswith("__main__.py"):
        program = os.path.dirname(program)
    return os.path.basename(program) in _SERVERS
