"""urllib3's `Retry`, which is also the one that requests uses."""

from types import ModuleType
from typing import Any

from stallwatch._hooks import Hooks, argument
from stallwatch._ledger.retries import Retried, innermost, retry_in

_LAYER = "urllib3"


def install(hooks: Hooks, urllib3: ModuleType) -> None:
    hooks.around(urllib3.HTTPConnectionPool, "urlopen", _begin, Retried.leave, Retried.leave)
    hooks.after(urllib3.Retry, "increment", _incremented)


def _begin(pool: Any, /, *args: Any, **kwargs: Any) -> Retried | None:
    outer = innermost()
    if outer is not None and outer.layer == _LAYER:
        return None  # `urlopen` calls itself for each retry and redirect.
    retries = argument(args, kwargs, 4, "retries")
    retries = pool.retries if retries is None else retries
    # requests allows 0 by default, which is no retry layer at all.
    return None if getattr(retries, "total", retries) == 0 else Retried(_LAYER)


def _incremented(_retry: Any, /, *args: Any, **kwargs: Any) -> None:
    """`increment` raises when it gives up, so another request follows."""
    response = argument(args, kwargs, 2, "response")
    if response is None or not response.get_redirect_location():
        retry_in(_LAYER)
