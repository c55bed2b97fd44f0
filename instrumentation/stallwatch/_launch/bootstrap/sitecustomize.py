"""`stallwatch run` puts this folder on PYTHONPATH, so every Python under the command imports it.

That includes helper processes, which may have another Python and no stallwatch. They must notice
nothing, so this file uses only the standard library until it knows that it is in the service.
"""

import importlib
import os
import sys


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


def _start() -> None:
    try:
        from stallwatch._launch import starting
    except Exception as error:
        sys.stderr.write(
            f"stallwatch: cannot start in {sys.executable} ({error}). Install it in that "
            "environment. The service runs on.\n"
        )
    else:
        starting.start()


_is_service = importlib.import_module("_stallwatch_role").is_service()
del sys.modules["_stallwatch_role"]
try:
    _run_the_hidden_sitecustomize()
finally:
    if _is_service:
        _start()
