"""One file per library, named after its top-level module, with an `install(hooks, module)`.

A file is imported only when the application has imported its library. Files whose names start
with an underscore hold what several adapters share.
"""

import importlib
import pkgutil
from types import ModuleType

from stallwatch._guard import parts
from stallwatch._hooks import Hooks
from stallwatch._sites import is_app_file


def install_all() -> list[Hooks]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    adapters = [Hooks(name) for name in names if not name.startswith("_")]
    for hooks in adapters:
        hooks.on_import(hooks.name, _install)
    return adapters


def _install(hooks: Hooks, module: ModuleType) -> None:
    if module.__name__ != hooks.name:
        return  # An alias of another library.
    hooks.register()
    try:
        importlib.import_module(f"{__name__}.{hooks.name}").install(hooks, module)
    except AttributeError:
        if not _is_namesake(module):
            raise
        hooks.undo()
        del parts[hooks.name]


def _is_namesake(module: ModuleType) -> bool:
    """Whether this is the application's own module, and the library is not even installed."""
    from importlib import metadata  # Slow to import, and rarely needed.

    name, file = module.__name__, getattr(module, "__file__", None) or ""
    return is_app_file(file, name) and name not in metadata.packages_distributions()
