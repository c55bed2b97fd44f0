"""circuitbreaker. It has no listeners, and works out half-open from the clock."""

import sys
from types import ModuleType
from typing import Any

from stallwatch._hooks import Function, Hooks
from stallwatch._ledger.breakers import Breaker, breakers
from stallwatch.catalog import BreakerState

_STATES: dict[str, BreakerState] = {"closed": "closed", "open": "open", "half_open": "half_open"}
_Exit = tuple[Any, BaseException | None]


def install(hooks: Hooks, circuitbreaker: ModuleType) -> None:
    def add(breaker: Any, name: object) -> Breaker:
        tracked = hooks.breaker(breaker, _read, name=str(name) if name else None)
        tracked.state = _read(breaker)
        return tracked

    def made(breaker: Any) -> None:
        add(breaker, breaker._name)

    def track(breaker: Any) -> Breaker:
        return breakers.by_id.get(id(breaker)) or add(breaker, breaker._name or hooks.name)

    def decorating(breaker: Any, function: Any = None) -> None:
        if breaker._name is None and (name := getattr(function, "__qualname__", None)):
            track(breaker).rename(name.replace(".<locals>", ""))

    def note_state(breaker: Any) -> None:
        track(breaker).moved(_read(breaker))

    def exiting(breaker: Any, _type: Any, error: BaseException | None, _traceback: Any) -> _Exit:
        return breaker, error

    def exited(exit: _Exit, _result: object) -> None:
        breaker, error = exit
        has_failed = error is not None and breaker._last_failure is error
        track(breaker).called("failed" if has_failed else "ok")
        note_state(breaker)

    reject = hooks.guard(lambda breaker: track(breaker).called("rejected"))

    def wrap_opened(original: Function) -> Function:
        # A fallback hides the error, so a rejection is a decorator that finds the breaker open.
        def opened(breaker: Any) -> Any:
            is_open = original(breaker)
            if is_open:
                caller = sys._getframe(1)
                is_library = caller.f_globals is vars(circuitbreaker)
                if is_library and caller.f_code.co_name.endswith("wrapper"):
                    reject(breaker)
            return is_open

        return opened

    breaker_class = circuitbreaker.CircuitBreaker
    hooks.after(breaker_class, "__init__", made)
    hooks.before(breaker_class, "decorate", decorating)
    hooks.before(breaker_class, "__enter__", note_state)
    hooks.after(breaker_class, "reset", note_state)
    hooks.around(breaker_class, "__exit__", exiting, exited)
    hooks.wrap(breaker_class, "opened", wrap_opened)
    hooks.watchable(breaker_class, lambda breaker, _name: track(breaker))


def _read(breaker: Any) -> BreakerState:
    return _STATES[breaker.state]
