"""Gathers the evidence: from the ledger, the stacks, and each pool's history."""

import asyncio
import contextvars
import gc
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import filterfalse
from operator import attrgetter
from typing import Any, NamedTuple

from stallwatch._diagnosis.causes import FAR_LONGER
from stallwatch._diagnosis.facts import Block, Evidence, QuietCall, Trouble
from stallwatch._diagnosis.holders import Holders, busy_pools, runner_of
from stallwatch._diagnosis.stacks import Stack, Stacks, app_site, without_ours
from stallwatch._diagnosis.waiting import library_frames
from stallwatch._ledger import activity
from stallwatch._ledger.activity import Activity, Call
from stallwatch._ledger.leases import UNKNOWN_HOLDER, Lease
from stallwatch._ledger.loops import Heartbeat
from stallwatch._ledger.owners import running
from stallwatch._ledger.pools import PoolAccount, pools
from stallwatch._ledger.reading import leak_grace

_MAX_QUIET_TOOLS = 10
_CHAIN_LENGTH = 6
_parent = attrgetter("parent")


class Silence(NamedTuple):
    """The open calls of one tool that have heard nothing for too long, the oldest first."""

    tool: str
    calls: list[Call]
    quiet: float
    usual: float | None
    lease: Lease | None


def gather(
    now: float,
    stall_after: float,
    troubles: list[Trouble],
    blocked: tuple[Heartbeat, float] | None,
    silences: list[Silence],
    stacks: Stacks,
) -> Evidence:
    holders = Holders(stacks, now, leak_grace(stall_after))
    accounts = [(trouble, pools.accounts.get(trouble.pool.name)) for trouble in troubles]
    return Evidence(
        stall_after=stall_after,
        troubles=tuple(
            replace(
                trouble,
                holdings=holders.holdings(account),
                target=next((pool.target for pool in list(account.members)), ""),
                on_blocked_loop=blocked is not None and _is_held_on(account, blocked[0]),
            )
            for trouble, account in accounts
            if account is not None
        ),
        block=_block(*blocked, stacks, holders) if blocked else None,
        quiet_calls=tuple(_quiet_call(silence, stacks) for silence in silences),
    )


def find_silences(now: float, stall_after: float, troubled: Collection[str]) -> list[Silence]:
    """Tool calls that receive nothing, where no pool in `troubled` explains it."""
    tools = [(each, list(each.open)) for each in list(activity.calls["tool"].values())]
    old = [(each, calls) for each, calls in tools if calls and now - calls[0].began >= stall_after]
    if not old:
        return []
    excused = _excused([call for _, calls in tools for call in calls], troubled)
    heard, leases = _signs_of_life()
    silences: dict[str, Silence] = {}
    for account, calls in old:
        finished = account.durations["ok"].read()
        patience = max(stall_after, FAR_LONGER * (finished.quantile(0.95) or 0))
        usual = finished.total / finished.count if finished.count else None
        for call in filterfalse(excused.__contains__, calls):
            quiet_for = now - max(call.heard, heard.get(call, 0))
            if quiet_for >= patience:
                # By the call's own name, since the tools past the cap share one account.
                first = Silence(call.name, [], quiet_for, usual, leases.get(call))
                silences.setdefault(call.name, first).calls.append(call)
    return list(silences.values())[:_MAX_QUIET_TOOLS]


def _excused(tool_calls: Iterable[Call], troubled: Collection[str]) -> set[Activity]:
    """Whatever waits for a slot, uses a pool in trouble, listens on purpose or waits for a tool."""
    level: set[Any] = set(map(_parent, tool_calls))
    for pool in busy_pools():
        level.update(map(attrgetter("activity"), list(pool.waiting)))
        held = list(pool.held)
        level.update(e.activity for e in held if e.standing or e.account.name in troubled)
    # A level at a time, since a loop over thousands of waiters would take five times as long.
    excused: set[Any] = {None}
    while level := level - excused:
        excused |= level
        level = set(map(_parent, level))
    return excused


def _signs_of_life() -> tuple[dict[Activity, float], dict[Activity, Lease]]:
    """When each activity last heard from something inside it, and its open outbound call."""
    heard: dict[Activity, float] = {}
    leases: dict[Activity, Lease] = {}
    for lease in [lease for pool in busy_pools() for lease in list(pool.held)]:
        inside, when = lease.activity, max(lease.granted, lease.heard)
        if inside is not None and lease.account.is_outbound:
            leases[inside] = lease
        while inside is not None and heard.get(inside, 0) < when:
            heard[inside], inside = when, inside.parent
    return heard, leases


def _quiet_call(silence: Silence, stacks: Stacks) -> QuietCall:
    lease = silence.lease
    runner = (runner_of(lease) if lease else None) or running(silence.calls[0].owner)
    stack = without_ours(stacks.of(runner)) if runner else ()
    # From the application's innermost line down, or the innermost frames if there is none.
    chain = [_function(frame) for frame in reversed(stack[: len(library_frames(stack)) + 1])]
    if len(chain) > _CHAIN_LENGTH:
        chain[_CHAIN_LENGTH // 2 : -_CHAIN_LENGTH // 2] = ["..."]
    return QuietCall(
        tool=silence.tool,
        count=len(silence.calls),
        quiet=silence.quiet,
        usual=silence.usual,
        target=lease.target if lease else "",
        site=app_site(stack) or (lease.site() if lease else ""),
        chain=tuple(chain),
    )


def _block(heartbeat: Heartbeat, seconds: float, stacks: Stacks, holders: Holders) -> Block:
    task = next((task for task, ident in stacks.running.items() if ident == heartbeat.thread), None)
    stack = stacks.of(task) if task else _within_callback(stacks.threads.get(heartbeat.thread, ()))
    inside = _activity_of(task) if task else None
    by_code = next((code.holder for code, _ in stack if code.is_app), UNKNOWN_HOLDER)
    called = library_frames(stack)
    calls = [lease for lease in holders.leases_of(task) if lease.target] if task else []
    return Block(
        seconds=seconds,
        holder=(inside.holder() if inside else None) or by_code,
        site=app_site(stack),
        inside=_function(called[-1] if len(called) < len(stack) else called[0]) if called else "",
        remote=calls[-1].target if calls and called else "",
    )


def _within_callback(stack: Stack) -> Stack:
    """Leave out the loop, and the application code that merely started it."""
    ends = (index for index, (code, _) in enumerate(stack) if code.is_loop)
    return stack[: next(ends, len(stack))]


def _activity_of(task: asyncio.Task[Any]) -> Activity | None:
    # Task.get_context() is new in 3.12.
    contexts = (each for each in gc.get_referents(task) if isinstance(each, contextvars.Context))
    return next(filter(None, (context.get(activity.current) for context in contexts)), None)


def _is_held_on(account: PoolAccount, heartbeat: Heartbeat) -> bool:
    """Whether its slots can come back only through this loop."""
    leases = [
        lease
        for pool in list(account.members)
        for lease in list(pool.held) + list(pool.waiting)[:10]
    ]
    runners = [lease.owner() for lease in leases]
    on_loop = [
        each
        for each in runners
        if isinstance(each, asyncio.Task) and each.get_loop() is heartbeat.loop()
    ]
    return len(on_loop) * 2 >= len(runners) > 0


def _function(frame: tuple[Any, int]) -> str:
    return f"{frame[0].module}.{frame[0].code.co_qualname}"
