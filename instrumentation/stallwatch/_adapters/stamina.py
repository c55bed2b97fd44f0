"""stamina: the tenacity adapter does the counting. This names the decorated function."""

import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from stallwatch._adapters.tenacity import next_call
from stallwatch._collecting import assign
from stallwatch._hooks import Hooks


def install(hooks: Hooks, stamina: ModuleType) -> None:
    hooks.before(stamina._core._RetryContextIterator, "with_name", _announce)


def _announce(_iterator: Any, name: str) -> None:
    module, _, function = name.replace(".<locals>", "").partition(".")
    # Holders are named after a script's file, and never `__main__`.
    if module in ("__main__", "__mp_main__"):
        module = Path(getattr(sys.modules.get(module), "__file__", "string")).stem
    assign(next_call, ("stamina", f"code:{module}.{function}"))
