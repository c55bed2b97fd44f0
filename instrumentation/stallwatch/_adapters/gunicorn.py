"""gunicorn: the master is no worker, even when it has loaded the application with `--preload`."""

from types import ModuleType

from stallwatch._application import add_app
from stallwatch._hooks import Hooks
from stallwatch._runtime import become_supervisor, become_worker


def install(hooks: Hooks, _gunicorn: ModuleType) -> None:
    hooks.on_import("gunicorn.arbiter", _install_master)
    hooks.on_import("gunicorn.workers.base", _install_worker)
    hooks.on_import("gunicorn.util", _install_loader)


def _install_master(hooks: Hooks, arbiter: ModuleType) -> None:
    # Before every fork, since a reload runs the configuration file, which may call `instrument`.
    hooks.before(arbiter.Arbiter, "spawn_worker", become_supervisor)


def _install_worker(hooks: Hooks, base: ModuleType) -> None:
    # By then the worker has changed to its own user, and gevent has made its patches.
    hooks.before(base.Worker, "load_wsgi", become_worker)


def _install_loader(hooks: Hooks, util: ModuleType) -> None:
    hooks.before(util, "import_app", _loading)


def _loading(module: object = None) -> None:
    add_app(module)
