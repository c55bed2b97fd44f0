"""Sends the last spans when the process ends, whether it returns or gets SIGTERM."""

import atexit
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType

from stallwatch._hooks import Hooks


@contextmanager
def flushing(hooks: Hooks, flush: Callable[[], None]) -> Iterator[None]:
    guarded = hooks.guard(flush)

    def terminate(number: int, _frame: object) -> None:
        # An application's handler may call the one that it replaced. Then its own plan stands.
        is_in_charge = signal.getsignal(number) is terminate
        if is_in_charge:
            signal.signal(number, signal.SIG_DFL)
            guarded()
            signal.raise_signal(number)

    def restore() -> None:
        if _is_main_thread() and signal.getsignal(signal.SIGTERM) is terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def after_serving(hooks: Hooks, server: ModuleType) -> None:
        # uvicorn ends by raising the signal again, and under gunicorn no handler is left for it.
        hooks.around(server.Server, "shutdown", lambda: True, served, served)

    def served(*_args: object) -> None:
        flush()

    if _is_main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, terminate)
        # A forked helper must die at once when it is told to, even inside a C call.
        os.register_at_fork(after_in_child=restore)
    hooks.on_import("uvicorn.server", after_serving)
    atexit.register(guarded)
    # Earlier as well, while thread pools still work: the gRPC exporter needs one to load.
    threading._register_atexit(guarded)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        atexit.unregister(guarded)
        restore()


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
