"""requests: names a session's pools, which are urllib3's, after the session."""

from types import ModuleType
from typing import Any

from stallwatch._adapters._connections import client_origin
from stallwatch._adapters.urllib3 import get_origin, set_origin
from stallwatch._hooks import Hooks
from stallwatch._origins import Origin


def install(hooks: Hooks, requests: ModuleType) -> None:
    adapter = requests.adapters.HTTPAdapter
    hooks.before(requests.Session, "__init__", _made)
    hooks.after(requests.Session, "mount", _mounted)
    hooks.around(adapter, "proxy_manager_for", _origin_of_adapter, _name_proxy)
    hooks.watchable(requests.Session, _watch_session)
    hooks.watchable(adapter, lambda each, name: _name_adapter(each, Origin(name)))


def _made(session: Any) -> None:
    set_origin(session, client_origin(session, "requests"))


def _origin_of_adapter(adapter: Any) -> Origin | None:
    return get_origin(getattr(adapter, "poolmanager", None))


def _mounted(session: Any, _prefix: Any, adapter: Any) -> None:
    own = _origin_of_adapter(adapter)
    # An adapter that the application keeps may serve many sessions, so its own name stands.
    if own is not None and not own.kept and (origin := get_origin(session)):
        _name_adapter(adapter, origin)


def _name_proxy(origin: Origin, manager: Any) -> None:
    if get_origin(manager) is not origin:
        set_origin(manager, origin)


def _name_adapter(adapter: Any, origin: Origin) -> None:
    if hasattr(adapter, "poolmanager"):
        for manager in (adapter.poolmanager, *adapter.proxy_manager.values()):
            set_origin(manager, origin)


def _watch_session(session: Any, name: str) -> None:
    set_origin(session, Origin(name))
    for adapter in session.adapters.values():
        _name_adapter(adapter, Origin(name))
