"""A thread of the operating system, even where gevent has swapped threads for greenlets."""

import contextvars
import select
import selectors
import sys
import threading
from collections.abc import Callable

from stallwatch._serving import THREAD_NAME

_STOP_WITHIN = 2.0


class Selector(selectors.PollSelector):
    """poll() keeps no state in the kernel, which a forked child could disturb."""

    @staticmethod
    def _selector_cls() -> object:
        # gevent's own would run a second event loop under ours.
        monkey = sys.modules.get("gevent.monkey")
        return (monkey.get_original("select", "poll") if monkey else select.poll)()


def start_thread(run: Callable[[], None]) -> Callable[[], object]:
    """Returns a function that waits a short while for the thread to end."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey is None or not monkey.is_module_patched("threading"):
        thread = threading.Thread(
            target=contextvars.Context().run, args=(run,), name=THREAD_NAME, daemon=True
        )
        thread.start()
        return lambda: thread.join(_STOP_WITHIN)

    # On a greenlet, our event loop would be the running loop of the whole application.
    start, make_lock = monkey.get_original("_thread", ["start_new_thread", "allocate_lock"])
    running = make_lock()

    def run_named() -> None:
        threading.current_thread().name = THREAD_NAME
        try:
            run()
        finally:
            running.release()

    running.acquire()
    start(run_named, ())
    return lambda: running.acquire(timeout=_STOP_WITHIN)
