"""gevent: once it has patched threads, a slot belongs to a greenlet and not to their one thread."""

import sys
from types import ModuleType

from stallwatch._hooks import Hooks
from stallwatch._ledger.owners import follow_greenlets
from stallwatch._threads import gevent_monkey


def install(hooks: Hooks, gevent: ModuleType) -> None:
    def follow(*_args: object, **_kwargs: object) -> None:
        if gevent_monkey():
            follow_greenlets(sys.modules["gevent.local"].local(), gevent.getcurrent)

    def watch_patching(hooks: Hooks, monkey: ModuleType) -> None:
        hooks.after(monkey, "patch_thread", follow)
        follow()

    hooks.on_import("gevent.monkey", watch_patching)
