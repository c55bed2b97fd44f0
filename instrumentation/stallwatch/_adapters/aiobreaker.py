from types import ModuleType
from typing import Any

from stallwatch._adapters._state_breakers import watch_breakers
from stallwatch._hooks import Hooks
from stallwatch.catalog import BreakerState

_STATES: dict[str, BreakerState] = {"CLOSED": "closed", "OPEN": "open", "HALF_OPEN": "half_open"}


def install(hooks: Hooks, aiobreaker: ModuleType) -> None:
    watch_breakers(hooks, aiobreaker.CircuitBreaker, aiobreaker.state.CircuitOpenState, _name_of)


def _name_of(state: Any) -> BreakerState:
    return _STATES[state.state.name]
