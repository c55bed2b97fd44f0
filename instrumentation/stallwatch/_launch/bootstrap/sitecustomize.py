"""`stallwatch run` puts this folder on PYTHONPATH, so every Python under the command imports it.

That includes helper processes, which may have another Python and no stallwatch. They must notice
nothing, so this file uses only the standard library until it knows that it is in the service.
"""

import importlib
import os
import sys

_OWNER = "STALLWATCH_OWNER_PID"
_RESTART_MARKERS = ("RUN_MAIN", "WERKZEUG_RUN_MAIN", "GUNICORN_PID")


def _run_the_hidden_sitecustomize() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def _is_worker_of(owner: str) -> bool:
    """Whether the service started this process to serve for it, or to replace it on a reload."""
    command = " ".join(getattr(sys, "orig_argv", ()))
    is_spawned = "multiprocessing.spawn" in command or "multiprocessing.forkserver" in command
    is_restart = any(marker in os.environ for marker in _RESTART_MARKERS)
    return owner == str(os.getppid()) and (is_spawned or is_restart)


def _start() -> None:
    owner = os.environ.get(_OWNER)
    # The same pid means that a launcher, such as `poetry run`, has replaced itself with us.
    is_first_process = owner in (None, str(os.getpid()))
    if not is_first_process and not _is_worker_of(owner or ""):
        return
    try:
        from stallwatch import _launch
    except Exception as error:
        sys.stderr.write(f"stallwatch: cannot start in {sys.executable} ({error}).\n")
        return
    if is_first_process or "GUNICORN_PID" in os.environ:
        os.environ[_OWNER] = str(os.getpid())
    _launch.start(is_first_process or "multiprocessing" not in " ".join(sys.orig_argv))


try:
    _run_the_hidden_sitecustomize()
finally:
    _start()
