"""The verdict on a service, and its pools, breakers and tools.

A pool's figures are those of its worst worker, since a sum would hide one that is wedged.
"""

from operator import attrgetter

from stallwatch import _words as words
from stallwatch._records import BreakerSnapshot, CallSnapshot, PoolSnapshot
from stallwatch._reports.merging import Json, Workers, across, combined
from stallwatch._reports.stalls import merge_incidents, merge_stalls
from stallwatch._serving.workers import ANSWER_WITHIN
from stallwatch.catalog import BREAKER_OUTCOMES, LOOP_KIND, TOOL_KIND

_BY_NAME = attrgetter("name")
_LONG_CALL = 5.0
_WORST_STATE_FIRST = ("open", "half_open", "closed")


def merge(workers: Workers) -> Json:
    states, snapshots = workers.heard, workers.snapshots()
    stalls = merge_stalls({n: state["snapshot"]["stalls"] for n, state in states.items()})
    pools = [_pool(match, stalls) for match in across(snapshots, attrgetter("pools"), _BY_NAME)]
    pools.sort(key=lambda pool: (not pool["stalled"], not pool["pending"], pool["name"]))
    breakers = map(_breaker, across(snapshots, attrgetter("breakers"), _BY_NAME))
    service: Json = {
        "stall_after": max((state["stall_after"] for state in states.values()), default=None),
        "in_flight": sum(snapshot.requests_in_flight for snapshot in snapshots.values()),
        "stalls": stalls,
        "incidents": merge_incidents({n: state["incidents"] for n, state in states.items()}),
        "pools": pools,
        "breakers": sorted(
            breakers, key=lambda b: (_WORST_STATE_FIRST.index(b["state"]), b["name"])
        ),
        "tools": _all_calls(across(snapshots, attrgetter("tools"), _BY_NAME)),
        "agents": _all_calls(across(snapshots, attrgetter("agents"), _BY_NAME)),
        "broken_adapters": workers.broken_adapters(),
    }
    verdict, headline = _verdict(service, workers)
    return {"verdict": verdict, "headline": headline, "notes": _notes(service, workers), **service}


def _verdict(service: Json, workers: Workers) -> tuple[str, str]:
    total = len(workers.heard) + len(workers.silent)
    if stalls := service["stalls"]:
        stalled = {worker for stall in stalls for worker in stall["workers"]}
        where = f", in {len(stalled)} of {total} workers" if total > 1 else ""
        since = words.duration(max(stall["seconds"] for stall in stalls))
        return "stalled", f"Stalled for {since} on {_subject(stalls[0])}{where}."
    if workers.silent:
        return "silent", f"No answer from {words.workers(workers.silent)}."
    if any(pool["pending"] for pool in service["pools"]):
        return "queueing", "No stall, but callers are queueing."
    return "healthy", "No stall."


def _subject(stall: Json) -> str:
    if stall["kind"] == LOOP_KIND:
        return "the event loop"
    return f"the {'tool' if stall['kind'] == TOOL_KIND else 'pool'} `{stall['pool']}`"


def _notes(service: Json, workers: Workers) -> list[str]:
    """What is worth knowing and is no stall."""
    notes = []
    if workers.silent:
        notes.append(
            f"{words.workers(workers.silent).capitalize()} did not answer within "
            f"{words.duration(ANSWER_WITHIN)}. That happens when a process is stopped, starved of "
            "CPU, or in native code that keeps the GIL. `py-spy dump` can show where."
        )
    for pool in service["pools"]:
        if pool["pending"] and not pool["stalled"]:
            notes.append(_queue_note(pool, service["stall_after"], len(workers.heard) > 1))
        if pool["leaked"] and not pool["stalled"]:
            notes.append(
                f"The pool `{pool['name']}` has lost {words.count(pool['leaked'], 'slot')} to "
                "owners that are gone."
            )
    notes += (
        f"The breaker `{breaker['name']}` is open, so its calls are turned away."
        for breaker in service["breakers"]
        if breaker["state"] == "open"
    )
    if broken := service["broken_adapters"]:
        notes.append(
            f"Parts of stallwatch are off ({', '.join(broken)}), so it may miss a stall. "
            "The service's log says why."
        )
    return notes


def _queue_note(pool: Json, stall_after: float, name_worker: bool) -> str:
    where = f" in worker {pool['worker']}" if name_worker else ""
    used = pool["leased"] if pool["limit"] is None else f"{pool['leased']} of {pool['limit']}"
    note = (
        f"The pool `{pool['name']}`{where} has {used} in use and "
        f"{words.count(pool['pending'], 'caller')} waiting, for up to "
        f"{words.duration(pool['oldest_wait'])}."
    )
    if pool["holders"]:
        note += f" `{pool['holders'][0]['holder']}` holds {pool['holders'][0]['leases']}."
    return (
        f"{note} It is a stall once it has lasted {words.duration(stall_after)} without draining."
    )


def _pool(match: dict[int, PoolSnapshot], stalls: list[Json]) -> Json:
    first = next(iter(match.values()))
    own = [stall for stall in stalls if (stall["kind"], stall["pool"]) == (first.kind, first.name)]
    stalled = {worker for stall in own for worker in stall["workers"]}

    def trouble(worker: int) -> tuple[float, ...]:
        pool = match[worker]
        return worker in stalled, pool.oldest_wait, pool.pending, pool.leaked, pool.leased

    worst = max(match, key=trouble)
    pool = match[worst]
    holders = sorted((each for each in pool.holders if each.leases), key=lambda each: -each.leases)
    waiters = sorted((each for each in pool.waiters if each.pending), key=lambda w: -w.pending)
    return {
        "name": pool.name,
        "kind": pool.kind,
        "site": pool.site,
        "stalled": bool(stalled),
        "worker": worst,
        **_levels(pool),
        "leaked": pool.leaked,
        "oldest_wait": pool.oldest_wait,
        "oldest_lease": pool.oldest_lease,
        "turned_away": sum(
            each.failed.get("timeout", 0) + each.failed.get("rejected", 0)
            for each in match.values()
        ),
        "holders": [{"holder": h.holder, "target": h.target, "leases": h.leases} for h in holders],
        "waiters": [{"waiter": each.waiter, "pending": each.pending} for each in waiters],
        "workers": [{"worker": worker, **_levels(each)} for worker, each in match.items()],
    }


def _levels(pool: PoolSnapshot) -> Json:
    return {"leased": pool.leased, "limit": pool.limit, "pending": pool.pending}


def _breaker(match: dict[int, BreakerSnapshot]) -> Json:
    worst = min(match.values(), key=lambda each: _WORST_STATE_FIRST.index(each.state))
    return {
        "name": worst.name,
        "state": worst.state,
        "workers": [worker for worker, each in match.items() if each.state == worst.state],
        **{o: sum(each.calls.get(o, 0) for each in match.values()) for o in BREAKER_OUTCOMES},
    }


def _all_calls(matches: list[dict[int, CallSnapshot]]) -> list[Json]:
    """Those with a long call first. Short calls do not count, or the rows would keep moving."""
    calls = map(_calls, matches)
    return sorted(calls, key=lambda call: (call["oldest_call"] < _LONG_CALL, call["name"]))


def _calls(match: dict[int, CallSnapshot]) -> Json:
    calls = list(match.values())
    ended = [pair for call in calls for pair in call.durations.items()]
    every = combined(distribution for _, distribution in ended)
    return {
        "name": calls[0].name,
        "in_flight": sum(call.in_flight for call in calls),
        "oldest_call": max(call.oldest_call for call in calls),
        "calls": every.count,
        "failed": sum(each.count for outcome, each in ended if outcome in ("error", "timeout")),
        "p50": every.quantile(0.5),
        "p99": every.quantile(0.99),
    }
