"""trio: connection pools, requests and tools are watched under it, but its own parts are not."""

from types import ModuleType

from stallwatch._guard import log
from stallwatch._hooks import Hooks


def install(hooks: Hooks, trio: ModuleType) -> None:
    unsaid = [True]

    def running() -> None:
        if unsaid:
            unsaid.clear()
            log.warning(
                "stallwatch: trio's loop, tasks, limiters and threads are not watched. "
                "Connection pools, requests and tools are."
            )

    # Not on import, since httpcore imports trio wherever it is installed.
    hooks.before(trio, "run", running)
