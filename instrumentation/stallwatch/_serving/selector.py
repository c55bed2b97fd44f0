"""What the side port's event loop waits with."""

import select
import selectors
import sys


class Selector(selectors.PollSelector):
    """poll() keeps no state in the kernel, which a forked child could disturb."""

    @staticmethod
    def _selector_cls() -> object:
        # gevent's own would run a second event loop under ours.
        monkey = sys.modules.get("gevent.monkey")
        return (monkey.get_original("select", "poll") if monkey else select.poll)()
