"""Puts a diagnosis into a few plain sentences, with what to do next."""

from collections.abc import Callable

from stallwatch._diagnosis.causes import Verdict, judge, pace_of
from stallwatch._diagnosis.facts import Block, Evidence, QuietCall
from stallwatch._ledger.leases import UNKNOWN_HOLDER
from stallwatch._ledger.meters import OTHER, label, printable
from stallwatch._records import Stall
from stallwatch._words import duration
from stallwatch.catalog import CONNECTION_KINDS, LOOP_KIND, LOOP_POOL, TOOL_KIND, Cause

_ADVICE: dict[Cause, str] = {
    "blocked_loop": "Move that call to a thread (`asyncio.to_thread`), or use an async client.",
    "deadlock": "Restart the worker to recover. Then pass the first slot down, or give it back "
    "before asking for another, and take pools in the same order everywhere.",
    "leak": "Restart the worker to recover. Then give the slot back on every path, errors "
    "included, with `with` or `finally`.",
    "cannot_connect": "Check that the host is up and reachable, and that it accepts these "
    "credentials and this many connections. A larger pool will not help.",
    "other_pool": "Fix that pool. This one recovers with it.",
    "held_idle": "Give the slot back before that wait, and take another afterwards if need be.",
    "slow_dependency": "Check that dependency. To contain it, give the call a read timeout, and "
    "a pool or bulkhead of its own. A larger pool would only fill more slowly.",
    "slow_holder": "See what that line waits for with `stallwatch stacks`. Give it a timeout, or "
    "move the work to an executor of its own.",
    "overload": "Add workers, shed load, or raise the limit if the other end can take it. If one "
    "holder crowds out the rest, give it a pool of its own.",
    "hung_call": "Check what it is waiting for, and give the call a deadline.",
    "unknown": "Run `stallwatch stacks` to see what the holders are doing.",
}


def diagnose(evidence: Evidence) -> tuple[Stall, ...]:
    """Every stall in the evidence, root causes first."""
    verdicts = judge(evidence)
    return (
        *([_loop_stall(evidence.block)] if evidence.block else []),
        *(_pool_stall(verdict, verdicts) for verdict in verdicts),
        *(() if evidence.block else map(_call_stall, evidence.quiet_calls)),
    )


def _stall(
    kind: str, pool: str, cause: Cause, where: tuple[str, str, str], seconds: float, *sentences: str
) -> Stall:
    holder, target, site = map(label, where)
    summary = printable(" ".join(filter(None, sentences)))
    return Stall(kind, pool, cause, holder, target, site, seconds, summary, _ADVICE[cause])


def _loop_stall(block: Block) -> Stall:
    inside = f", inside `{block.inside}`" if block.inside else ""
    return _stall(
        *(LOOP_KIND, LOOP_POOL, "blocked_loop", (block.holder, block.remote, block.site)),
        block.seconds,
        f"The event loop has been blocked for {duration(block.seconds)}, so no task can run.",
        f"{_who(block.holder, True)} is not yielding{_at(block.site)}{inside}.",
    )


def _call_stall(call: QuietCall) -> Stall:
    calls = "A call" if call.count == 1 else f"{call.count} calls"
    source = f" from {call.target}" if call.target else ""
    usual = f" It usually takes {duration(call.usual)}." if call.usual is not None else ""
    return _stall(
        *(TOOL_KIND, call.tool, "hung_call", (f"tool:{call.tool}", call.target, call.site)),
        call.quiet,
        f"{calls} of the tool `{call.tool}` {_plural(call.count, 'has', 'have')} received "
        f"nothing{source} for {duration(call.quiet)}{_at(call.site)}.{usual}",
        f"It is waiting in {' > '.join(call.chain)}." if call.chain else "",
    )


def _pool_stall(verdict: Verdict, verdicts: list[Verdict]) -> Stall:
    pool = verdict.trouble.pool
    behind = [each for each in verdicts if each.cause == "other_pool" and each.target == pool.name]
    return _stall(
        *(pool.kind, pool.name, verdict.cause, (verdict.holder, verdict.target, verdict.site)),
        verdict.trouble.seconds,
        _state(verdict),
        _CAUSES[verdict.cause](verdict),
        _victims(verdict),
        *map(_stuck_behind, behind),
    )


def _state(verdict: Verdict) -> str:
    pool, turned_away = verdict.trouble.pool, verdict.trouble.turned_away
    if pool.limit is None:
        state = f"has {pool.leased} slots in use"
    elif pool.leased >= pool.limit:
        state = f"is full ({pool.leased} of {pool.limit})"
    else:
        state = f"has {pool.leased} of {pool.limit} slots in use"
    effects = []
    if pool.pending:
        callers = _plural(pool.pending, "1 caller has", f"{pool.pending} callers have")
        waited = f"waited up to {duration(pool.oldest_wait)}" if pool.oldest_wait else "queued"
        effects.append(f"{callers} {waited}")
    if turned_away:
        callers = _plural(turned_away, "1 caller was", f"{turned_away} callers were")
        effects.append(f"{callers} just turned away or timed out in its queue")
    return " and ".join([f"The pool `{pool.name}` {state}", *effects]) + "."


def _holds(verdict: Verdict) -> str:
    trouble = verdict.trouble
    # The holdings may be a sample.
    count = round(len(verdict.culprits) * trouble.pool.leased / max(1, len(trouble.holdings)))
    all_theirs = sum(each.leases for each in trouble.pool.holders if each.holder == verdict.holder)
    return f"{_who(verdict.holder, True)} holds {max(1, min(count, all_theirs or count))}"


def _slow_dependency(verdict: Verdict) -> str:
    untimed = ", with no read timeout" if all(e.no_read_timeout for e in verdict.culprits) else ""
    remote = verdict.target or "a dependency"
    is_connecting = all(each.doing == "connecting" for each in verdict.culprits)
    doing = "still connecting to" if is_connecting else "waiting for"
    return f"{_holds(verdict)}, {doing} {remote}{_at(verdict.site)}{untimed}.{_pace(verdict)}"


def _pace(verdict: Verdict) -> str:
    oldest = max(verdict.culprits, key=lambda each: each.age)
    pace = pace_of(verdict.trouble, oldest)
    usual = f", where {duration(pace.usual)} is usual" if pace.usual is not None else ""
    if pace.recent is not None and pace.recent > oldest.age / 2:
        ending = "times out after" if pace.timing_out else "takes about"
        return f" Each {ending} {duration(pace.recent)}{usual}."
    return f" The oldest has taken {duration(oldest.age)} so far{usual}."


def _deadlock(verdict: Verdict) -> str:
    awaited = "another" if verdict.target == verdict.trouble.pool.name else f"`{verdict.target}`"
    mutual = "" if awaited == "another" else ", whose holders wait for this pool"
    return (
        f"{_holds(verdict)}, taken{_at(verdict.culprits[0].taken_at)}, and waits for "
        f"{awaited}{_at(verdict.site)}{mutual}. That is a deadlock."
    )


def _leak(verdict: Verdict) -> str:
    leaked = verdict.trouble.pool.leaked
    slots = _plural(leaked, "1 slot has", f"{leaked} slots have")
    if not verdict.culprits:
        return f"{slots} leaked inside the library: no caller holds them."
    return (
        f"{slots} leaked: {_who(verdict.holder)} took {_plural(leaked, 'it', 'them')}"
        f"{_at(verdict.site)} and is gone. Callers are stuck in the queue, not at the other end."
    )


def _cannot_connect(verdict: Verdict) -> str:
    remote, failures = verdict.target or "the other end", verdict.trouble.connect_failures
    return f"Connecting to {remote} has failed {_plural(failures, 'once', f'{failures} times')}."


def _held_idle(verdict: Verdict) -> str:
    first = verdict.culprits[0]
    if verdict.trouble.pool.kind not in CONNECTION_KINDS:
        meanwhile = "sleeps"
    else:
        meanwhile = f"waits for {first.remote}" if first.remote else "does something else"
    taken = f", taken{_at(first.taken_at)}," if first.taken_at else ""
    return f"{_holds(verdict)}{taken} while it {meanwhile}{_at(verdict.site)}.{_pace(verdict)}"


def _overload(verdict: Verdict) -> str:
    paces = [pace for key, pace in verdict.trouble.paces.items() if key[0] == verdict.holder]
    share = min(1.0, sum(pace.share for pace in paces))
    user = f" {_who(verdict.holder, True)} uses {share:.0%} of their time{_at(verdict.site)}."
    if not paces:
        user = f" {_holds(verdict)}{_at(verdict.site)}." if verdict.culprits else ""
    return f"Slots are turning over, but demand is greater than capacity.{user}"


def _unknown(verdict: Verdict) -> str:
    holder = f"{_holds(verdict)}{_at(verdict.site)}. " if verdict.culprits else ""
    return f"{holder}The evidence does not show why."


_CAUSES: dict[Cause, Callable[[Verdict], str]] = {
    "blocked_loop": lambda _: "Its slots cannot come back while the event loop is blocked.",
    "deadlock": _deadlock,
    "leak": _leak,
    "cannot_connect": _cannot_connect,
    "other_pool": lambda v: f"{_holds(v)}, stuck behind the pool `{v.target}`{_at(v.site)}.",
    "held_idle": _held_idle,
    "slow_dependency": _slow_dependency,
    "slow_holder": lambda v: f"{_holds(v)}, running or blocked{_at(v.site)}.{_pace(v)}",
    "overload": _overload,
    "unknown": _unknown,
}


def _victims(verdict: Verdict) -> str:
    waiters = sorted(verdict.trouble.pool.waiters, key=lambda each: -each.pending)
    not_news = (verdict.holder, OTHER, UNKNOWN_HOLDER)
    others = [each.waiter for each in waiters if each.pending and each.waiter not in not_news]
    return f"Those waiting include {' and '.join(map(_who, others[:2]))}." if others else ""


def _stuck_behind(verdict: Verdict) -> str:
    pool = verdict.trouble.pool
    if pool.kind != "threads":
        return f"The pool `{pool.name}` is stuck behind it, with {pool.pending} more waiting."
    requests = _plural(pool.pending, "1 request queues", f"{pool.pending} requests queue")
    holdings = verdict.trouble.holdings
    is_all = all(verdict.target in {*each.queued_on, *each.using} for each in holdings)
    threads = f"{'All' if is_all else 'Most of the'} {pool.leased} request threads"
    return f"{threads} are stuck behind it, and {requests} for one."


def _who(holder: str, capital: bool = False) -> str:
    kind, _, name = holder.partition(":")
    noun = {"tool": "tool", "route": "route", "code": "function"}.get(kind)
    text = f"the {noun} `{name}`" if noun and name != "unknown" else "library code"
    return text[0].upper() + text[1:] if capital else text


def _at(site: str) -> str:
    return f" at {site}" if site else ""


def _plural(count: int, one: str, many: str) -> str:
    return one if count == 1 else many
