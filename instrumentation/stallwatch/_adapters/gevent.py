"""gevent: once it has patched threads, a slot belongs to a greenlet and not to their one thread."""

import sys
from importlib import import_module
from types import ModuleType

from stallwatch._hooks import Hooks
from stallwatch._ledger.owners import follow_greenlets
from stallwatch._threads import gevent_monkey, no_fork


def install(hooks: Hooks, gevent: ModuleType) -> None:
    def follow() -> None:
        if gevent_monkey():
            follow_greenlets(sys.modules["gevent.local"].local(), gevent.getcurrent)

    def watch_patching(hooks: Hooks, monkey: ModuleType) -> None:
        # Patching changes each thread's ident, which breaks an import that one has under way.
        for step in ("patch_all", "patch_thread"):
            hooks.around(monkey, step, _pause_imports, _resume_imports, _resume_imports)
        hooks.after(monkey, "patch_thread", follow)
        follow()
        _import_ahead()

    hooks.on_import("gevent.monkey", watch_patching)


def _pause_imports() -> bool | None:
    return no_fork.acquire(timeout=5) or None


def _resume_imports(_paused: bool, _outcome: object) -> None:
    try:
        _import_ahead()
    finally:
        no_fork.release()


def _import_ahead() -> None:
    """A greenlet that meets another thread's import gets LoopExit, so leave the port none to do."""
    # Not before sockets are patched too, or these modules would keep the blocking ones.
    if (monkey := gevent_monkey()) and monkey.is_module_patched("socket"):
        for name in ("stallwatch._serving.exposition", "stallwatch._reports"):
            import_module(name)
