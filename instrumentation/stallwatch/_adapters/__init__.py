"""One file per library, named after its top-level module, with an `install(hooks, module)`.

A file is imported only when the application has imported its library. Files whose names start
with an underscore hold what several adapters share.
"""

import importlib
import pkgutil
from types import ModuleType

from stallwatch._hooks import Hooks


def install_all() -> list[Hooks]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    adapters = [Hooks(name) for name in names if not name.startswith("_")]
    for hooks in adapters:
        hooks.on_import(hooks.name, _install)
    return adapters


def _install(hooks: Hooks, module: ModuleType) -> None:
    # A different name means an alias of another library, or the application's own namesake.
    if module.__name__ == hooks.name:
        hooks.register()
        importlib.import_module(f"{__name__}.{hooks.name}").install(hooks, module)
