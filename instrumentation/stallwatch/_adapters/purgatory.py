"""purgatory. With Redis, each call loads a new object, so a breaker is a store and a name."""

import weakref
from functools import partial
from types import ModuleType
from typing import Any

from stallwatch._hooks import Hooks
from stallwatch._ledger.breakers import Breaker
from stallwatch._ledger.meters import OTHER
from stallwatch._ledger.names import MAX_NAMES
from stallwatch.catalog import BreakerOutcome, BreakerState

_STATES: dict[str, BreakerState] = {
    "closed": "closed",
    "opened": "open",
    "half-opened": "half_open",
}
_BREAKER = "_stallwatch_breaker"


class _Circuit:
    """Stands for one breaker, for as long as its store lives."""

    def __init__(self, hooks: Hooks, name: str, state: BreakerState) -> None:
        self.breaker = hooks.breaker(self, name=name)
        self.breaker.state = state


def install(hooks: Hooks, purgatory: ModuleType) -> None:
    stores: weakref.WeakKeyDictionary[Any, dict[str, _Circuit]] = weakref.WeakKeyDictionary()

    def loaded(handle: Any) -> None:
        context, circuits = handle.context, stores.setdefault(handle.uow, {})
        name, state = str(context.name), _STATES[context.state]
        if name not in circuits and len(circuits) >= MAX_NAMES:
            name = OTHER
        circuit = circuits.get(name) or circuits.setdefault(name, _Circuit(hooks, name, state))
        setattr(context, _BREAKER, circuit.breaker)
        _changed(context)

    def refused(breaker: Breaker, error: BaseException) -> None:
        if isinstance(error, model.OpenedState):
            breaker.called("rejected")

    model, service = purgatory.domain.model, purgatory.service
    for handle_class in (
        service._sync.circuitbreaker.SyncCircuitBreaker,
        service._async.circuitbreaker.AsyncCircuitBreaker,
    ):
        hooks.after(handle_class, "__init__", loaded)
        hooks.watchable(handle_class, _watch)
    hooks.after(model.Context, "set_state", _changed)
    hooks.around(model.Context, "__enter__", _breaker_of, raised=refused)
    for state_class in (model.ClosedState, model.OpenedState, model.HalfOpenedState):
        hooks.before(state_class, "handle_end_request", partial(_ended, "ok"))
        hooks.before(state_class, "handle_exception", partial(_ended, "failed"))


def _breaker_of(context: Any) -> Breaker | None:
    return getattr(context, _BREAKER, None)


def _changed(context: Any) -> None:
    if breaker := _breaker_of(context):
        breaker.moved(_STATES[context.state])


def _ended(outcome: BreakerOutcome, _state: Any, context: Any) -> None:
    if breaker := _breaker_of(context):
        breaker.called(outcome)


def _watch(handle: Any, name: str) -> None:
    breaker = _breaker_of(handle.context)
    if breaker is not None and breaker.family != name:
        breaker.rename(name)
