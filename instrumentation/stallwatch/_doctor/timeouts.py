"""Every outbound call needs its timeouts, and the read timeout should fit the dependency."""

import math
from collections.abc import Iterable, Iterator

from stallwatch import _words as words
from stallwatch._doctor.remarks import Remark
from stallwatch._records import DependencySnapshot, PoolSnapshot

MIN_CALLS = 20
READ_TIMEOUT_CAP = 60.0
FAR_TOO_LONG = 10
MAX_NAMED = 3

_CONSEQUENCES = {
    "connect": "a host that drops packets keeps a slot for minutes",
    "read": "a hung server keeps a slot for good",
    "pool": "callers pile up without end once the pool is full",
}


def missing(pool: PoolSnapshot) -> Iterator[Remark]:
    # Nobody waits for a pool that has no limit.
    needed = [name for name in _CONSEQUENCES if name != "pool" or pool.limit is not None]
    lacks = [
        (name, holder.holder)
        for name in needed
        for holder in pool.holders
        if holder.timeouts and holder.timeouts.get(name, 0) is None
    ]
    if not lacks:
        return
    names = list(dict.fromkeys(name for name, _ in lacks))
    callers = [f"`{holder}`" for holder in dict.fromkeys(holder for _, holder in lacks)]
    if len(callers) > MAX_NAMED + 1:
        callers[MAX_NAMED:] = [f"{len(callers) - MAX_NAMED} more"]
    yield Remark(
        "missing_timeout",
        pool.name,
        is_finding=True,
        evidence=f"Calls from {words.listed(callers)} have no {words.listed(names, 'or')} timeout.",
        advice=f"Set {'it' if len(names) == 1 else 'them'} on the client. As it is, "
        f"{words.listed([_CONSEQUENCES[name] for name in names])}.",
        site=pool.site,
    )


def read(pool: PoolSnapshot, dependencies: Iterable[DependencySnapshot]) -> Iterator[Remark]:
    for dependency in dependencies:
        target, calls = dependency.target, dependency.duration.count
        p99 = dependency.duration.quantile(0.99)
        in_use = [
            holder.timeouts["read"] or math.inf
            for holder in pool.holders
            if holder.target == target and holder.timeouts and "read" in holder.timeouts
        ]
        if dependency.outcome != "ok" or calls < MIN_CALLS or p99 is None or not in_use:
            continue
        now, doubled = max(in_use), 2 * p99
        suggested = min(math.ceil(doubled), READ_TIMEOUT_CAP)
        if suggested <= now <= 2 * suggested:
            continue
        rounding = "capped" if doubled > READ_TIMEOUT_CAP else "rounded up"
        yield Remark(
            "read_timeout",
            pool.name,
            # Having none at all is already a finding.
            is_finding=max(READ_TIMEOUT_CAP, FAR_TOO_LONG * doubled) < now < math.inf,
            evidence=f"{target} has a P99 of about {words.duration(p99)} over "
            f"{words.count(calls, 'successful call')}, and "
            + ("no read timeout." if now == math.inf else f"a read timeout of {now:g} s."),
            advice=f"Try a read timeout of {suggested:g} s: 2 x {words.duration(p99)} = "
            f"{words.duration(doubled)}, {rounding}.",
            target=target,
            site=pool.site,
        )
