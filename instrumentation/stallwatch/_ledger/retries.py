"""Retries, counted across layers.

`attempts` is what was really sent, and `calls` what would have been sent had nothing failed. So
three attempts around a client that makes three of its own are 1 call and 9 attempts, while one
attempt that makes five different calls through that client is 5 and 5.
"""

import sys
import weakref
from contextvars import ContextVar

from stallwatch._collecting import assign
from stallwatch._ledger.activity import current, happened
from stallwatch._ledger.leases import UNKNOWN_HOLDER
from stallwatch._ledger.meters import Table
from stallwatch._ledger.owners import current_owner, spawns
from stallwatch._sites import find_caller

MAX_RETRY_HOLDERS = 100
# A reconnect loop may make a million calls in one attempt. Its next attempt does not repeat them.
_MAX_REPEATED_CALLS = 10


class RetryCount:
    __slots__ = ("attempts", "calls", "layers")

    def __init__(self) -> None:
        self.calls = self.attempts = self.layers = 0


retries = Table(RetryCount, MAX_RETRY_HOLDERS)

# Weak, so that a retry loop which is left in the middle of an attempt is forgotten.
_innermost: ContextVar["weakref.ref[Retried] | None"] = ContextVar("stallwatch_retry", default=None)


class Retried:
    """One call through one retry layer. It begins in its first attempt."""

    __slots__ = (
        *("__weakref__", "attempt", "depth", "holder", "in_attempt", "inner_calls", "layer"),
        *("most_inner_calls", "outer"),
    )

    def __init__(self, layer: str, function: str | None = None) -> None:
        """`function` is the holder to use outside any tool or route, if the layer knows one."""
        self.layer = layer
        self.outer = outer = innermost()
        self.holder: str = outer.holder if outer else _holder(function)
        self.depth: int = outer.depth + 1 if outer else 1
        self.attempt = self.most_inner_calls = 1
        self.inner_calls = 0
        count = retries[(self.holder,)]
        count.layers = max(count.layers, self.depth)
        # The first call inside an attempt is that attempt, which has been counted.
        count.attempts += outer is None or outer.inner_calls > 0
        count.calls += _is_new_work(outer)
        self._enter()

    def retry(self) -> None:
        self.attempt += 1
        self.inner_calls = 0
        self.most_inner_calls = min(self.most_inner_calls, _MAX_REPEATED_CALLS)
        retries[(self.holder,)].attempts += 1
        self._enter()
        happened(
            "retry.attempt",
            {"stallwatch.retry.layer": self.layer, "stallwatch.retry.attempt": self.attempt},
        )

    def leave(self, _result: object = None) -> None:
        """The attempt is over."""
        if innermost() is self:
            assign(_innermost, weakref.ref(self.outer) if self.outer else None)
        self.in_attempt = False

    def _enter(self) -> None:
        self.in_attempt = True
        assign(_innermost, weakref.ref(self))


def innermost() -> Retried | None:
    """The call whose attempt is running here. A task may outlive the attempt that started it."""
    reference = _innermost.get()
    retried = reference() if reference else None
    while retried is not None and not retried.in_attempt:
        retried = retried.outer
    return retried


def retry_in(layer: str) -> None:
    retried = innermost()
    if retried is not None and retried.layer == layer:
        retried.retry()


def _is_new_work(outer: Retried | None) -> bool:
    """Add a call to the attempts around it. False if an earlier attempt had got this far."""
    while outer is not None:
        outer.inner_calls += 1
        if outer.inner_calls <= outer.most_inner_calls:
            return False
        outer.most_inner_calls = outer.inner_calls
        outer = outer.outer
    return True


def _holder(function: str | None) -> str:
    activity = current.get()
    if holder := (activity and activity.holder()) or function:
        return holder
    code, _ = find_caller(sys._getframe(2))
    if code is None and (runner := current_owner()()) and (spawn := spawns.get(runner)):
        code = spawn.code
    return code.holder if code else UNKNOWN_HOLDER
