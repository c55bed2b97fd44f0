"""The Anthropic SDK. Its connection pool is httpx2's."""

from types import ModuleType

from stallwatch._adapters import _anthropic_tools, _sdk_retries
from stallwatch._hooks import Hooks


def install(hooks: Hooks, anthropic: ModuleType) -> None:
    hooks.on_import(f"{anthropic.__name__}._base_client", _sdk_retries.install)
    _anthropic_tools.install(hooks, anthropic)
