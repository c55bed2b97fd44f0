"""httpx: names a client's pools, which are httpcore's, and notices a dropped response."""

import sys
import weakref
from collections.abc import Iterator
from functools import partial
from inspect import unwrap
from types import ModuleType, SimpleNamespace
from typing import Any

from stallwatch._adapters._connections import LEASE, client_methods
from stallwatch._hooks import Hooks
from stallwatch._ledger.pools import Pool, pools
from stallwatch._watch import rename


def install(hooks: Hooks, httpx: ModuleType) -> None:
    for client in (httpx.Client, httpx.AsyncClient):
        hooks.after(client, "__init__", _tell_mounts_apart)
        client_methods.update(id(unwrap(each).__code__) for each in (client.send, client.request))
        hooks.watchable(client, _watch_client)
    for transport in (httpx.HTTPTransport, httpx.AsyncHTTPTransport):
        hooks.watchable(transport, lambda each, name: rename(each._pool, name))
    # httpx2's responses are in no cycle, so they are freed as soon as they are dropped.
    if httpx.__name__ == "httpx":
        for stream in (httpx._client.BoundSyncStream, httpx._client.BoundAsyncStream):
            hooks.before(stream, "__init__", _bound)


def _bound(_self: Any, stream: Any = None, response: Any = None) -> None:
    lease = getattr(getattr(stream, "_httpcore_stream", None), LEASE, None)
    if lease is not None and response is not None:
        lease.handle = partial(_unless_dropped, weakref.ref(response))


def _unless_dropped(reference: weakref.ref[Any]) -> object:
    """A response and its stream refer to each other, and a stalled process may never collect."""
    response = reference()
    if response is None:
        return None
    twin = SimpleNamespace()
    twin.stream = SimpleNamespace(response=twin)
    is_dropped = _references(response) == _references(twin)
    del twin.stream
    return (
        None if is_dropped and getattr(response.stream, "_response", None) is response else response
    )


def _references(response: Any) -> tuple[int, int]:
    return sys.getrefcount(response), sys.getrefcount(response.stream)


def _pool_of(transport: Any) -> Pool | None:
    return pools.by_id.get(id(getattr(transport, "_pool", None)))


def _mounts(client: Any) -> Iterator[tuple[Pool, str]]:
    """Each mount has a pool of its own, with the full limit. What it serves tells it apart."""
    for pattern, transport in client._mounts.items():
        if transport is not client._transport and (pool := _pool_of(transport)):
            host = f"{pattern.host}:{pattern.port}" if pattern.port else pattern.host
            proxy = "proxy" if pool.detail.startswith("proxy") else ""
            yield pool, "/".join(filter(None, (proxy, host or pattern.scheme))) or "all"


def _tell_mounts_apart(client: Any) -> None:
    main = _pool_of(client._transport)
    if main is None or not client._mounts:
        return
    for pool, detail in _mounts(client):
        if pool.family == main.family and pool.detail in ("", "proxy"):
            pool.rename(pool.family, detail)
    # Mounts are made first, so one of them had the plain name.
    main.rename(main.family)


def _watch_client(client: Any, name: str) -> None:
    for transport in (client._transport, *client._mounts.values()):
        rename(transport, name)
    _tell_mounts_apart(client)
