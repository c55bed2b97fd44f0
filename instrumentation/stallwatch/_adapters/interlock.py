"""interlock-cb. Each breaker has an engine, whose state machine records the outcomes."""

import weakref
from types import ModuleType
from typing import Any

from stallwatch._hooks import Hooks
from stallwatch._ledger.breakers import Breaker, breakers
from stallwatch._watch import rename
from stallwatch.catalog import BreakerState

_STATES: dict[str, BreakerState] = {
    "CLOSED": "closed",
    "OPEN": "open",
    "HALF_OPEN": "half_open",
    "FORCED_OPEN": "open",
    # These two let every call through.
    "DISABLED": "closed",
    "METRICS_ONLY": "closed",
}


def install(hooks: Hooks, interlock: ModuleType) -> None:
    by_machine: weakref.WeakKeyDictionary[Any, Breaker] = weakref.WeakKeyDictionary()

    def track(engine: Any) -> Breaker:
        breaker = breakers.by_id.get(id(engine))
        if breaker is None:
            breaker = hooks.breaker(engine, _read, name=str(engine._name))
            breaker.state = _read(engine)
            by_machine[engine._machine] = breaker
        return breaker

    def refused(breaker: Breaker, error: BaseException) -> None:
        if isinstance(error, interlock.CircuitOpenError):
            breaker.called("rejected")

    def recorded(machine: Any, outcome: Any) -> None:
        if breaker := by_machine.get(machine):
            breaker.called("failed" if outcome.is_failure else "ok")

    def changed(engine: Any, _old: Any, _new: Any, before: Any, after: Any) -> None:
        if before is not after:
            track(engine).moved(_STATES[after.name])

    def watch(breaker: Any, name: str) -> None:
        track(breaker._engine)
        rename(breaker._engine, name)

    engine = interlock._engine.Engine
    hooks.after(engine, "__init__", track)
    for admit in ("_admit", "_admit_async"):
        hooks.around(engine, admit, track, raised=refused)
    hooks.before(engine, "_emit_transitions", changed)
    hooks.after(interlock._state_machine.StateMachine, "record", recorded)
    hooks.watchable(interlock.CircuitBreaker, watch)


def _read(engine: Any) -> BreakerState:
    # It only reads two attributes, so it is safe without the lock.
    return _STATES[engine._effective_state_locked().name]
