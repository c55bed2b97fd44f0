"""The doctor's remarks on every worker, each one once."""

from collections.abc import Iterator
from dataclasses import replace

from stallwatch._doctor import examine
from stallwatch._doctor.remarks import RULES, Remark
from stallwatch._records import Distribution, Snapshot
from stallwatch._reports.merging import Json, Workers, across
from stallwatch.catalog import BUCKETS

# The same wait for which a bulkhead pages.
_INBOUND_WAIT = 10.0


def merge(workers: Workers) -> Json:
    snapshots = workers.snapshots()
    remarks = {n: _remarks(workers.heard[n], snapshot) for n, snapshot in snapshots.items()}
    merged: Json = {"findings": [], "suggestions": []}
    for match in across(remarks, list, lambda remark: (remark.rule, remark.subject, remark.target)):
        worst = max(match.values(), key=lambda remark: (remark.is_finding, bool(remark.advice)))
        found = [worker for worker, each in match.items() if each.is_finding == worst.is_finding]
        fields = worst._asdict()
        kind = "findings" if fields.pop("is_finding") else "suggestions"
        merged[kind].append({**fields, "workers": found})
    for each in merged.values():
        each.sort(key=lambda remark: (RULES.index(remark["rule"]), remark["subject"]))
    pools = [pool for snapshot in snapshots.values() for pool in snapshot.pools]
    return {
        **merged,
        "pools": len({pool.name for pool in pools}),
        "calls": sum(pool.acquired for pool in pools),
        "broken_adapters": workers.broken_adapters(),
    }


def _remarks(state: Json, snapshot: Snapshot) -> list[Remark]:
    # Oldest first, so that a pool's latest stall is the one that is kept.
    past = [stall for incident in reversed(state["incidents"]) for stall in incident["stalls"]]
    stalls = [*past, *state["snapshot"]["stalls"]]
    # Calls that hung through a stall and then succeeded must not set the next read timeout.
    hung = {stall["target"] for stall in stalls if stall["cause"] == "slow_dependency"}
    usual = tuple(
        replace(each, duration=_below(state["stall_after"], each.duration))
        if each.target in hung
        else each
        for each in snapshot.dependencies
    )
    return [*_stalls(stalls, snapshot), *examine(replace(snapshot, dependencies=usual))]


def _below(seconds: float, duration: Distribution) -> Distribution:
    bounds = zip(duration.counts, (0, *BUCKETS), strict=True)
    return replace(duration, counts=tuple(count * (low < seconds) for count, low in bounds))


def _stalls(stalls: list[Json], snapshot: Snapshot) -> Iterator[Remark]:
    blocking = {pool.name for pool in snapshot.pools if pool.oldest_inbound_wait > _INBOUND_WAIT}
    for stall in stalls:
        pool, cause = stall["pool"], stall["cause"]
        is_doing_its_job = (
            stall["kind"] == "bulkhead"
            and cause not in ("leak", "deadlock")
            and (cause == "overload" or pool not in blocking)
        )
        if cause != "other_pool" and not is_doing_its_job:
            yield Remark("stall", pool, True, stall["summary"], stall["advice"], site=stall["site"])
