"""pybreaker and its fork aiobreaker, which both keep a breaker's state in an object of its own."""

from collections.abc import Callable
from typing import Any

from stallwatch._hooks import Hooks
from stallwatch._ledger.breakers import Breaker, breakers
from stallwatch.catalog import BreakerState


def watch_breakers(
    hooks: Hooks,
    breaker_class: type,
    open_state_class: type,
    name_of: Callable[[Any], BreakerState],
) -> Callable[[Any], Breaker]:
    """`name_of` names a state object. Returns the function that finds or tracks a breaker."""

    def read(breaker: Any) -> BreakerState:
        # The public properties would ask Redis, and may write to it.
        return name_of(breaker._state)

    def made(breaker: Any) -> None:
        add(breaker, breaker._name)

    def add(breaker: Any, name: object) -> Breaker:
        tracked = hooks.breaker(breaker, read, name=str(name) if name else None)
        tracked.state = read(breaker)
        return tracked

    def track(breaker: Any) -> Breaker:
        return breakers.by_id.get(id(breaker)) or add(breaker, breaker._name or hooks.name)

    def changing(breaker: Any, *, notify: bool = False) -> Any:
        return track(breaker) if notify else None

    def changed(tracked: Breaker, state: Any) -> None:
        tracked.moved(name_of(state))

    def refused(state: Any, error: BaseException) -> None:
        # After a trial call that fails, the error is the same but the state is a new one.
        if state._breaker._state is state and type(error).__name__ == "CircuitBreakerError":
            track(state._breaker).called("rejected")

    state_class = open_state_class.__mro__[1]
    hooks.after(breaker_class, "__init__", made)
    hooks.around(breaker_class, "_create_new_state", changing, changed)
    hooks.before(breaker_class, "_inc_counter", lambda breaker: track(breaker).called("failed"))
    hooks.before(state_class, "_handle_success", lambda state: track(state._breaker).called("ok"))
    hooks.around(open_state_class, "before_call", _first, raised=refused)
    hooks.watchable(breaker_class, lambda breaker, _name: track(breaker))
    return track


def _first(first: Any) -> Any:
    return first
