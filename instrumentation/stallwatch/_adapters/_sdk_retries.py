"""The retry loop in the OpenAI and Anthropic SDKs, which have the same layout."""

from types import ModuleType
from typing import Any

from stallwatch._hooks import Hooks
from stallwatch._ledger.retries import Retried, retry_in


def install(hooks: Hooks, base_client: ModuleType) -> None:
    def begin(client: Any, _cast_to: Any, options: Any) -> Retried | None:
        may_retry = options is not None and options.get_max_retries(client.max_retries)
        return Retried(hooks.name) if may_retry else None

    def backing_off() -> str:
        return hooks.name

    def slept(layer: str, _result: None) -> None:
        retry_in(layer)

    for client in (base_client.SyncAPIClient, base_client.AsyncAPIClient):
        hooks.around(client, "request", begin, Retried.leave, Retried.leave)
        hooks.around(client, "_sleep_for_retry", backing_off, slept)
