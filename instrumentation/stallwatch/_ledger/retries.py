"""Retries, counted across layers."""

from stallwatch._ledger.meters import Table

MAX_RETRY_HOLDERS = 100


class RetryCount:
    __slots__ = ("attempts", "calls", "layers")

    def __init__(self) -> None:
        self.calls = self.attempts = self.layers = 0


retries = Table(RetryCount, MAX_RETRY_HOLDERS)
