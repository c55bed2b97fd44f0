"""Hypercorn: the first process only supervises, unless `--workers` is 0."""

from types import ModuleType
from typing import Any

from stallwatch._hooks import Hooks
from stallwatch._runtime import become_supervisor


def install(hooks: Hooks, _hypercorn: ModuleType) -> None:
    hooks.on_import("hypercorn.run", lambda hooks, run: hooks.before(run, "run", _running))


def _running(config: Any = None) -> None:
    if config is not None and config.workers:
        become_supervisor()
