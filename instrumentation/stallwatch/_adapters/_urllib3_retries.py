"""urllib3's `Retry`, which is also the one that requests uses."""

from types import ModuleType
from typing import Any

from stallwatch._hooks import Hooks
from stallwatch._ledger.retries import Retried, innermost, retry_in

_LAYER = "urllib3"


def install(hooks: Hooks, urllib3: ModuleType) -> None:
    hooks.around(urllib3.HTTPConnectionPool, "urlopen", _begin, Retried.leave, Retried.leave)
    hooks.after(urllib3.Retry, "increment", _incremented)


def _begin(
    pool: Any, _method: Any, _url: Any, _body: Any, _headers: Any, retries: Any
) -> Retried | None:
    outer = innermost()
    if outer is not None and outer.layer == _LAYER:
        return None  # `urlopen` calls itself for each retry and redirect.
    retries = pool.retries if retries is None else retries
    # requests allows 0 by default, which is no retry layer at all.
    return None if getattr(retries, "total", retries) == 0 else Retried(_LAYER)


def _incremented(_retry: Any, _method: Any, _url: Any, response: Any) -> None:
    """`increment` raises when it gives up, so another request follows."""
    if response is None or not response.get_redirect_location():
        retry_in(_LAYER)
