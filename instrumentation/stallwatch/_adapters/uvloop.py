from types import ModuleType

from stallwatch._adapters._loops import watch_loops
from stallwatch._hooks import Hooks


def install(hooks: Hooks, uvloop: ModuleType) -> None:
    watch_loops(hooks, uvloop.Loop)
