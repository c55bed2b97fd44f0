"""The rules that turn evidence into a cause. The first that fits wins."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, replace

from stallwatch._diagnosis.facts import Evidence, Holding, Pace, Trouble
from stallwatch._ledger.meters import OTHER
from stallwatch.catalog import Cause

FAR_LONGER = 3
# Under load, the lag of the process alone makes a very short hold several times longer.
_NOTICEABLY_LONGER = 0.1
_LONG_ENOUGH_TO_WASTE = 1.0
_NO_PACE = Pace()


@dataclass(frozen=True)
class Verdict:
    trouble: Trouble
    cause: Cause
    holder: str = ""
    target: str = ""
    site: str = ""
    culprits: tuple[Holding, ...] = ()
    """The main holder's slots that show the cause."""


def judge(evidence: Evidence) -> list[Verdict]:
    """A verdict for each pool in trouble, root causes first."""
    # A pool that is stuck behind one that may be about to stall waits for that to be settled.
    troubles = {
        trouble.pool.name: trouble
        for trouble in evidence.troubles
        if not _behind(trouble, evidence.filling)
    }
    verdicts = {name: _judge(trouble, troubles, evidence) for name, trouble in troubles.items()}
    followed = [_follow_to_root(verdict, verdicts, evidence) for verdict in verdicts.values()]
    return sorted(followed, key=lambda each: (each.cause == "other_pool", -each.trouble.seconds))


def pace_of(trouble: Trouble, holding: Holding) -> Pace:
    return trouble.paces.get((holding.holder, holding.target), _NO_PACE)


def _judge(trouble: Trouble, troubles: Mapping[str, Trouble], evidence: Evidence) -> Verdict:
    pool, block = trouble.pool, evidence.block
    if block and trouble.on_blocked_loop:
        return Verdict(trouble, "blocked_loop", block.holder, block.remote, block.site)

    cycle = _cycle_through(pool.name, troubles)
    if found := _half(trouble, lambda each: not cycle.isdisjoint(each.queued_on)):
        culprits = _main_holder(found)
        awaited = _commonest(name for each in culprits for name in each.queued_on if name in cycle)
        site = _commonest(each.queued_on.get(awaited, "") for each in culprits)
        return Verdict(trouble, "deadlock", culprits[0].holder, awaited, site, culprits)

    if pool.leaked and pool.leaked * 2 >= pool.leased:
        gone = [each for each in trouble.holdings if each.doing == "gone"]
        return _verdict(trouble, "leak", gone, taken=True)

    found = _half(trouble, lambda each: each.doing == "connecting")
    is_failing = trouble.connect_failures > trouble.released / 2
    if found and is_failing:
        return _verdict(trouble, "cannot_connect", found, taken=True)
    if is_failing and pool.limit is not None and pool.leased < pool.limit:
        waiter = max(pool.waiters, key=lambda each: each.pending).waiter if pool.waiters else ""
        return Verdict(trouble, "cannot_connect", waiter, trouble.target, pool.site)

    others = troubles.keys() - {pool.name}
    if found := _behind(trouble, others):
        culprits = _main_holder(found)
        lines = [{**each.using, **each.queued_on} for each in culprits]
        inner = _commonest(name for each in lines for name in each if name in others)
        site = _commonest(each.get(inner, "") for each in lines)
        return Verdict(trouble, "other_pool", culprits[0].holder, inner, site, culprits)
    return _judge_alone(trouble, evidence)


def _judge_alone(trouble: Trouble, evidence: Evidence) -> Verdict:
    def is_slow(holding: Holding) -> bool:
        return _is_slow(trouble, holding, evidence)

    def is_wasted(holding: Holding) -> bool:
        hold = max(holding.age, pace_of(trouble, holding).recent or 0)
        is_idle = holding.doing in ("idle", "sleeping")
        return is_idle and (is_slow(holding) or hold >= _LONG_ENOUGH_TO_WASTE)

    rules: tuple[tuple[Cause, Callable[[Holding], bool]], ...] = (
        ("held_idle", is_wasted),
        ("slow_dependency", lambda each: each.doing in ("remote", "connecting") and is_slow(each)),
        ("slow_holder", lambda each: each.doing == "busy" and is_slow(each)),
    )
    for cause, fits in rules:
        if found := _half(trouble, fits):
            return _verdict(trouble, cause, found)
    if not trouble.released or _half(trouble, is_slow):
        return _verdict(trouble, "unknown", list(trouble.holdings))
    # Slots turn over, so who happens to hold them right now says less than who has used them.
    shares: Counter[str] = Counter()
    for (holder, _), pace in trouble.paces.items():
        shares[holder] += round(pace.share * 1000)
    holder = shares.most_common(1)[0][0] if shares else ""
    # Holders past the cap share one tally, but their leases still know their names.
    theirs = [
        each
        for each in trouble.holdings
        if holder == (each.holder if (each.holder, each.target) in trouble.paces else OTHER)
    ]
    if theirs:
        return _verdict(trouble, "overload", theirs, taken=True)
    uses = [each for each in trouble.pool.holders if each.holder == holder]
    if not uses:
        return Verdict(trouble, "overload")
    main = max(uses, key=lambda each: trouble.paces[holder, each.target].share)
    return Verdict(trouble, "overload", holder, main.target, main.site)


def _is_slow(trouble: Trouble, holding: Holding, evidence: Evidence) -> bool:
    pace = pace_of(trouble, holding)
    if pace.timing_out:
        return True
    if pace.usual is not None:
        hold = max(holding.age, pace.recent or 0)
        return hold >= max(pace.usual * FAR_LONGER, pace.usual + _NOTICEABLY_LONGER)
    # With no usual pace to go by: held for the whole stall, while its like come and go or do not.
    is_whole_stall = holding.age >= evidence.stall_after * 0.7
    return is_whole_stall and holding.age >= (pace.recent or 0) * FAR_LONGER


def _cycle_through(start: str, troubles: Mapping[str, Trouble]) -> set[str]:
    """The pools whose holders wait, directly or not, for the pool `start`."""
    cycle: set[str] = set()
    while True:
        wanted = cycle | {start}
        found = {
            name
            for name, trouble in troubles.items()
            if _half(trouble, lambda each: not wanted.isdisjoint(each.queued_on))  # noqa: B023
        }
        if found == cycle:
            return cycle
        cycle = found


def _follow_to_root(
    verdict: Verdict, verdicts: Mapping[str, Verdict], evidence: Evidence
) -> Verdict:
    root, seen = verdict, set()
    while root.cause == "other_pool":
        if root.target in seen:
            # Pools that only use each other have no root between them.
            return _judge_alone(verdict.trouble, evidence)
        seen.add(root.target)
        root = verdicts[root.target]
    return verdict if root is verdict else replace(verdict, target=root.trouble.pool.name)


def _half(trouble: Trouble, fits: Callable[[Holding], bool]) -> list[Holding]:
    """The holdings that fit, if they are at least half of all."""
    found = [holding for holding in trouble.holdings if fits(holding)]
    return found if len(found) * 2 >= len(trouble.holdings) else []


def _behind(trouble: Trouble, pools: Set[str]) -> list[Holding]:
    return _half(trouble, lambda each: not pools.isdisjoint({*each.queued_on, *each.using}))


def _verdict(trouble: Trouble, cause: Cause, found: list[Holding], taken: bool = False) -> Verdict:
    """`taken` names the line that took the slot, and not the one that its holder is on now."""
    if not found:
        return Verdict(trouble, cause, site=trouble.pool.site)
    culprits = _main_holder(found)
    target = _commonest(each.remote or each.target for each in culprits)
    site = _commonest(
        (each.taken_at if taken else "") or each.now_at or each.taken_at for each in culprits
    )
    return Verdict(trouble, cause, culprits[0].holder, target, site, culprits)


def _main_holder(found: list[Holding]) -> tuple[Holding, ...]:
    holder = _commonest(each.holder for each in found)
    return tuple(each for each in found if each.holder == holder)


def _commonest(values: Iterable[str]) -> str:
    counts = Counter(filter(None, values))
    # Ties go by name, so that the answer does not change from one look to the next.
    return min(counts, key=lambda value: (-counts[value], value), default="")
