"""Checks what a service has been seen to do against rules of thumb.

A finding fails a load test, so it needs evidence of a flaw. Anything weaker is a suggestion.
"""

from collections.abc import Iterator

from stallwatch._doctor import pools, retries, timeouts
from stallwatch._doctor.remarks import Remark
from stallwatch._records import Snapshot
from stallwatch.catalog import CONNECTION_KINDS


def examine(snapshot: Snapshot) -> Iterator[Remark]:
    for pool in snapshot.pools:
        yield from pools.leak(pool)
        # A bulkhead is meant to be smaller than the demand on it.
        if pool.kind != "bulkhead":
            yield from pools.size(pool, snapshot.uptime)
        if pool.kind in CONNECTION_KINDS:
            yield from timeouts.missing(pool)
            yield from timeouts.read(pool, snapshot.dependencies)
            yield from pools.sharing(pool)
            yield from pools.client_per_request(pool, snapshot.uptime)
            yield from pools.discards(pool)
    for retry in snapshot.retries:
        yield from retries.multiplied(retry)
