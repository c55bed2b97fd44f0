"""Werkzeug, which is Flask's development server: the process that reloads only supervises."""

from types import ModuleType

from stallwatch._hooks import Hooks
from stallwatch._runtime import become_supervisor


def install(hooks: Hooks, _werkzeug: ModuleType) -> None:
    hooks.on_import("werkzeug._reloader", _install_reloader)


def _install_reloader(hooks: Hooks, reloader: ModuleType) -> None:
    hooks.before(reloader.ReloaderLoop, "restart_with_reloader", become_supervisor)
