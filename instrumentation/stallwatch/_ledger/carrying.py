"""Carries our context into other threads. The application's own variables stay where they are."""

import weakref
from contextvars import ContextVar, Token
from typing import Any

from stallwatch._ledger.activity import current
from stallwatch._ledger.leases import HELD, last_lease
from stallwatch._ledger.owners import ThreadOwner

_MAX_BEQUESTS = 8

carried: list[ContextVar[Any]] = [current, last_lease]

Luggage = list[tuple[ContextVar[Any], Any]]


def pack() -> Luggage:
    """The caller's values. Empty if there is nothing to carry."""
    return [(variable, value) for variable in carried if (value := variable.get(None))]


def unpack(luggage: Luggage) -> list[Token[Any]]:
    return [variable.set(value) for variable, value in luggage]


def put_back(tokens: list[Token[Any]]) -> None:
    """Leave nothing behind for the next job of a pooled thread."""
    for token in reversed(tokens):
        token.var.reset(token)


def name_heir() -> ThreadOwner | None:
    """Work is being handed to a thread, which may be the one to give back the caller's slots.

    They are not called leaked for as long as the result is alive. None if the caller holds none.
    """
    lease, heir = last_lease.get(), None
    for _ in range(_MAX_BEQUESTS):
        if lease is None:
            break
        if lease.state == HELD and not lease.is_job:
            heir = heir or ThreadOwner()
            lease.bequeath(weakref.ref(heir))
        lease = lease.outer
    return heir
