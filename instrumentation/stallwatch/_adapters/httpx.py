"""httpx: lets `watch` name a client's pools, which are httpcore's."""

from types import ModuleType
from typing import Any

from stallwatch._adapters.httpcore import track
from stallwatch._hooks import Hooks
from stallwatch._watch import rename


def install(hooks: Hooks, httpx: ModuleType) -> None:
    def watch_transport(transport: Any, name: str) -> None:
        track(hooks, transport._pool, name)
        rename(transport._pool, name)

    for client in (httpx.Client, httpx.AsyncClient):
        hooks.watchable(client, _watch_client)
    for transport in (httpx.HTTPTransport, httpx.AsyncHTTPTransport):
        hooks.watchable(transport, watch_transport)


def _watch_client(client: Any, name: str) -> None:
    for transport in (client._transport, *client._mounts.values()):
        rename(transport, name)
