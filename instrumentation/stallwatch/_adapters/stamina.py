"""stamina: the tenacity adapter does the counting. This names the decorated function."""

from types import ModuleType
from typing import Any

from stallwatch._adapters.tenacity import next_call
from stallwatch._hooks import Hooks


def install(hooks: Hooks, stamina: ModuleType) -> None:
    hooks.before(stamina._core._RetryContextIterator, "with_name", _announce)


def _announce(_iterator: Any, name: str, *_args: Any, **_kwargs: Any) -> None:
    next_call.set(("stamina", f"code:{name.replace('.<locals>', '')}"))
