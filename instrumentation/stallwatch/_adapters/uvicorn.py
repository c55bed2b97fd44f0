"""uvicorn: with `--workers` or `--reload`, the first process only supervises."""

from types import ModuleType

from stallwatch._hooks import Hooks
from stallwatch._runtime import become_supervisor


def install(hooks: Hooks, uvicorn: ModuleType) -> None:
    supervisors = uvicorn.supervisors
    for supervisor in (supervisors.Multiprocess, supervisors.basereload.BaseReload):
        hooks.before(supervisor, "run", lambda *_args, **_kwargs: become_supervisor())
