"""Drives the ledger at random, beside a model that keeps every event and adds them up."""

import asyncio
import contextlib
from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from stallwatch._ledger.activity import Call, Request, current
from stallwatch._snapshot import reset_ledger
from tests.ledger.bench import Thing, stopped_clock, track

ERRORS = {"timeout": TimeoutError, "cancelled": asyncio.CancelledError, "error": OSError}
some_caller = st.integers(min_value=0)


@dataclass
class Caller:
    lease: object
    holder: str
    target: str
    request: object
    state: str = "asked"
    waited: float = 0.0
    held: float = 0.0
    got_slot: bool = False
    failure: str | None = None


class LedgerMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = contextlib.ExitStack()
        self.clock = self.cleanup.enter_context(stopped_clock())
        self.thing = Thing()
        self.pool = track(self.thing, name="model")
        self.callers = []
        self.requests = [None, Request("GET", {}), Request("GET", {})]
        self.queued_seconds = 0.0

    def teardown(self):
        self.cleanup.close()
        reset_ledger(keep_objects=False)

    def pick(self, index):
        return self.callers[index % len(self.callers)]

    def those(self, *states):
        return [caller for caller in self.callers if caller.state in states]

    @rule(seconds=st.sampled_from([0.125, 0.5, 1.0, 7.0, 400.0]))
    def time_passes(self, seconds):
        self.clock.now += seconds
        self.queued_seconds += seconds * bool(self.those("waiting"))
        for caller in self.callers:
            caller.waited += seconds * (caller.state == "waiting")
            caller.held += seconds * (caller.state == "held")

    @rule(index=st.integers(1, 2))
    def answer(self, index):
        self.requests[index].answer()

    @rule(
        tool=st.sampled_from("abc"),
        host=st.sampled_from(["x:1", "y:2"]),
        queue=st.booleans(),
        index=st.integers(0, 2),
    )
    def ask(self, tool, host, queue, index):
        request = self.requests[index]
        token = current.set(request)
        current.set(Call("tool", tool))
        lease = self.pool.ask(host, queue=queue)
        current.reset(token)
        state = "waiting" if queue else "asked"
        self.callers.append(Caller(lease, f"tool:{tool}", host, request, state))

    @precondition(lambda self: self.callers)
    @rule(index=some_caller)
    def queue(self, index):
        caller = self.pick(index)
        caller.lease.queue()
        if caller.state == "asked":
            caller.state = "waiting"

    @precondition(lambda self: self.callers)
    @rule(index=some_caller)
    def grant(self, index):
        caller = self.pick(index)
        caller.lease.grant(caller)
        if caller.state in ("asked", "waiting"):
            caller.state, caller.got_slot = "held", True

    @precondition(lambda self: self.callers)
    @rule(index=some_caller)
    def release(self, index):
        caller = self.pick(index)
        assert self.pool.release(caller) == (caller.state == "held")
        if caller.state == "held":
            caller.state = "done"

    @precondition(lambda self: self.callers)
    @rule(index=some_caller, how=st.sampled_from([*ERRORS, "rejected"]))
    def fail(self, index, how):
        caller = self.pick(index)
        if how == "rejected":
            caller.lease.fail(reason="rejected")
        else:
            caller.lease.fail(ERRORS[how]())
        if caller.state in ("asked", "waiting"):
            caller.failure = "timeout" if how == "cancelled" and caller.waited >= 1 else how
        caller.state = "done"

    @invariant()
    def ledger_equals_model(self):
        pool, callers = self.clock.read(self.pool), self.callers
        waiting, held = self.those("waiting"), self.those("held")
        assert (pool.pending, pool.leased) == (len(waiting), len(held))
        assert pool.acquired == sum(caller.got_slot for caller in callers)
        assert +Counter(pool.failed) == Counter(c.failure for c in callers if c.failure)
        assert pool.oldest_wait == max((caller.waited for caller in waiting), default=0)
        inbound = [each.waited for each in waiting if each.request and not each.request.answered]
        assert pool.pending_inbound == len(inbound)
        assert pool.oldest_inbound_wait == max(inbound, default=0)
        assert pool.oldest_lease == max((caller.held for caller in held), default=0)
        assert pool.queued_seconds == pytest.approx(self.queued_seconds)
        assert pool.leased_seconds == pytest.approx(sum(caller.held for caller in callers))

        waits = [caller.waited for caller in self.those("held", "done")]
        holds = [caller.held for caller in self.those("done") if caller.got_slot]
        assert (pool.wait.count, pool.wait.total) == (len(waits), pytest.approx(sum(waits)))
        assert (pool.hold.count, pool.hold.total) == (len(holds), pytest.approx(sum(holds)))
        assert pool.hold.counts[-1] == sum(seconds > 300 for seconds in holds)

        for holder in pool.holders:
            theirs = [c for c in callers if (c.holder, c.target) == (holder.holder, holder.target)]
            assert holder.leases == sum(caller.state == "held" for caller in theirs)
            assert holder.released == sum(c.state == "done" and c.got_slot for c in theirs)
            assert holder.seconds == pytest.approx(sum(caller.held for caller in theirs))
        assert {
            each.waiter: each.seconds for each in pool.waiters if each.seconds
        } == pytest.approx(
            {
                holder: seconds
                for holder in {caller.holder for caller in callers}
                if (seconds := sum(c.waited for c in callers if c.holder == holder))
            }
        )


TestLedger = LedgerMachine.TestCase
TestLedger.settings = settings(
    derandomize=True, max_examples=80, stateful_step_count=40, deadline=None, database=None
)
