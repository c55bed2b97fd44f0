"""A ledger with no library behind it, and a clock that the test moves."""

import contextlib
from unittest import mock

from stallwatch._hooks import Hooks
from stallwatch._ledger import leases, names
from stallwatch._ledger.pools import PoolState
from stallwatch._ledger.reading import read_pool


class Thing:
    """Stands for a library's pool object."""

    def __init__(self, limit=10):
        self.state = PoolState(limit)


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now

    def read(self, pool):
        return read_pool(pool.account, self.now, grace=5)


@contextlib.contextmanager
def stopped_clock():
    clock = Clock()
    with (
        mock.patch.object(leases, "monotonic", clock),
        mock.patch.object(names, "monotonic", clock),
    ):
        yield clock


def track(thing, kind="http", **options):
    return Hooks("bench").pool(thing, kind, lambda thing: thing.state, **options)
