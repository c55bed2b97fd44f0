"""Carries our context into other threads. The application's own variables stay where they are."""

from contextvars import ContextVar, Token
from typing import Any

from stallwatch._ledger.activity import current
from stallwatch._ledger.leases import HELD, Lease, last_lease
from stallwatch._ledger.owners import ThreadOwner

_MAX_BEQUESTS = 8

carried: list[ContextVar[Any]] = [current, last_lease]
# A thread may go on to serve everyone. What the application reads too must not stay with it.
for_jobs_only: list[ContextVar[Any]] = []

Luggage = list[tuple[ContextVar[Any], Any]]


def pack() -> Luggage:
    """The caller's values. Empty if there is nothing to carry."""
    return [(variable, value) for variable in carried if (value := variable.get(None))]


def pack_for_good() -> Luggage:
    return [each for each in pack() if each[0] not in for_jobs_only]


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
    leases = callers_leases()
    heir = ThreadOwner() if leases else None
    if heir is not None:
        for lease in leases:
            lease.bequeath(heir.ref)
    return heir


def callers_leases() -> list[Lease]:
    """The slots that the caller could be handing on: its latest of each pool."""
    lease, latest = last_lease.get(), dict[object, Lease]()
    for _ in range(_MAX_BEQUESTS):
        if lease is None:
            break
        if lease.state == HELD and not lease.is_job:
            latest.setdefault(lease.pool, lease)
        lease = lease.outer
    return list(latest.values())
