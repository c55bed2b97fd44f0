"""Circuit breakers: their state, its changes, and what became of each call."""

from collections.abc import Callable
from typing import Any

from stallwatch._guard import Part
from stallwatch._ledger.activity import happened
from stallwatch._ledger.names import Account, Directory, Tracked
from stallwatch._records import BreakerSnapshot
from stallwatch.catalog import BREAKER_OUTCOMES, BREAKER_STATES, BreakerOutcome, BreakerState

_WORST_FIRST: tuple[BreakerState, ...] = ("open", "half_open", "closed")


class BreakerAccount(Account):
    members: dict["Breaker", None]

    def __init__(self, kind: str, name: str, family: str) -> None:
        super().__init__(kind, name, family)
        self.transitions = dict.fromkeys(BREAKER_STATES, 0)
        self.calls = dict.fromkeys(BREAKER_OUTCOMES, 0)

    def is_unused(self) -> bool:
        return not any(self.calls.values()) and not any(self.transitions.values())

    def read(self) -> BreakerSnapshot:
        states = {breaker.current_state() for breaker in list(self.members)}
        state = min(states, key=_WORST_FIRST.index) if states else _WORST_FIRST[-1]
        return BreakerSnapshot(self.name, state, self.transitions.copy(), self.calls.copy())


class Breaker(Tracked[BreakerAccount]):
    """One live breaker. An adapter tells it of each call and each change of state."""

    def __init__(self, part: Part, read: Callable[[Any], BreakerState] | None) -> None:
        super().__init__(breakers, "breaker", part)
        self.read = read
        self.state: BreakerState = "closed"

    def moved(self, to: BreakerState) -> None:
        """It is now in this state. Saying so twice counts once."""
        # Atomic.
        if to != self.state:
            self.account.transitions[to] += 1
            self.state = to
            happened(
                "breaker.transition",
                {"stallwatch.breaker": self.account.name, "stallwatch.breaker.state": to},
            )

    def called(self, outcome: BreakerOutcome) -> None:
        if self.is_guest:
            self.settle()
        self.account.calls[outcome] += 1
        if outcome == "rejected":
            happened("breaker.rejected", {"stallwatch.breaker": self.account.name})

    def current_state(self) -> BreakerState:
        obj = self.ref()
        state = self.part.guard(self.read)(obj) if self.read and obj is not None else None
        return state or self.state


breakers: Directory[BreakerAccount, Breaker] = Directory(BreakerAccount)
