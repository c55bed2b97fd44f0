"""uvicorn: with `--workers` or `--reload`, the first process only supervises."""

from types import ModuleType
from typing import Any

from stallwatch._adapters._loops import errands
from stallwatch._application import add_app
from stallwatch._hooks import Hooks
from stallwatch._ledger.loops import server_has_started, server_is_starting
from stallwatch._runtime import become_supervisor, become_worker


def install(hooks: Hooks, uvicorn: ModuleType) -> None:
    supervisors = uvicorn.supervisors
    for supervisor in (supervisors.Multiprocess, supervisors.basereload.BaseReload):
        hooks.before(supervisor, "run", become_supervisor)
    hooks.after(uvicorn.Config, "__init__", _configured)
    # A worker gets its configuration ready-made, from the supervisor.
    hooks.before(uvicorn.Config, "load", _configured)
    hooks.before(uvicorn.Server, "startup", become_worker)
    # Older versions import the application inside `serve`. The end of `startup` ends both.
    for step in ("serve", "startup"):
        hooks.around(uvicorn.Server, step, _starting, server_has_started, server_has_started)


def _starting() -> int:
    # Only now, since otherwise these tasks are how we find a loop that was running before us.
    errands.add("RequestResponseCycle.run_asgi")
    return server_is_starting()


def _configured(config: Any) -> None:
    add_app(config.app)
