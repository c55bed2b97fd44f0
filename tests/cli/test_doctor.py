import json

import pytest

from stallwatch._doctor import examine
from stallwatch._records import DependencySnapshot, RetrySnapshot, WaiterSnapshot
from tests.cli.staging import (
    TIMEOUTS,
    Worker,
    command,
    durations,
    holder,
    incident,
    pool,
    silent_worker,
    snapshot,
    staged,
    stall,
)


def lacking(name, **fields):
    return pool(holders=(holder("tool:a", timeouts=TIMEOUTS | {name: None}),), **fields)


def busy(**fields):
    return pool(**{"peak_rate": 100.0, "acquired": 100, "hold": durations(*[0.5] * 100)} | fields)


def shared(slow=3.0, target="api:443", waited=0.0, **fields):
    holders = (holder("tool:slow", 50, slow, target), holder("tool:quick", 50, 0.002))
    waiters = (WaiterSnapshot("tool:quick", 0, waited),)
    return pool(holders=holders, waiters=waiters, leased_seconds=50 * slow + 0.1, **fields)


def reading(timeout, seconds=0.9, calls=100):
    return snapshot(
        pools=(pool(holders=(holder("tool:a", timeouts=TIMEOUTS | {"read": timeout}),)),),
        dependencies=(
            DependencySnapshot("api:443", "ok", durations(*[seconds] * calls)),
            DependencySnapshot("api:443", "timeout", durations(*[600] * calls)),
        ),
    )


def having(*pools, **fields):
    return snapshot(pools=pools, **fields)


def retrying(calls, attempts, layers):
    return snapshot(retries=(RetrySnapshot("tool:a", calls, attempts, layers),))


FLAWED = {
    "no read timeout": (having(lacking("read")), "missing_timeout", "have no read timeout"),
    "no pool timeout": (having(lacking("pool")), "missing_timeout", "have no pool timeout"),
    "ten minutes to read": (reading(600), "read_timeout", "of 2 s: 2 x 995 ms = 2 s"),
    "too small, and queues": (
        having(busy(queued_seconds=30.0)),
        "pool_size",
        "about 60 slots: 100.0 calls/s at peak x 0.5 s mean hold x 1.2 = 60.0. Its limit is 20.",
    ),
    "too small, and rejects": (having(busy(failed={"rejected": 40})), "pool_size", "away 40 times"),
    "two hosts": (having(shared(target="llm:443")), "shared_pool", "`tool:slow` (to llm:443)"),
    "a noisy neighbour": (having(shared(0.05, waited=20.0)), "shared_pool", "waited 20 s"),
    "throwaway clients": (having(pool(created=50, acquired=50)), "client_per_request", "50 times"),
    "discards": (having(pool(discarded=50, acquired=60)), "discarded_connections", "50 conn"),
    "nested retries": (retrying(1, 9, 2), "multiplied_retries", "9 attempts for 1 call"),
    "a retry storm": (retrying(20, 120, 1), "multiplied_retries", "6.0 each"),
    "a leak": (having(pool(leaked=2)), "leak", "lost 2 slots"),
}
SOUND = {
    "nothing seen": snapshot(),
    "no pool timeout and no limit": having(lacking("pool", limit=None)),
    "unknown timeouts": having(
        pool(holders=(holder("a", timeouts={}), holder("b", timeouts=None)))
    ),
    "a generous read timeout": reading(30, seconds=0.01),
    "a long read timeout for long calls": reading(120, seconds=50),
    "too few calls to tell": reading(600, calls=3),
    "busy, and nobody waits": having(busy()),
    "one spell of hung calls": having(
        busy(queued_seconds=30.0, holders=(holder("a", 100, 0.5, calm=80, calm_seconds=0.8),))
    ),
    "one burst": having(busy(limit=100, queued_seconds=3.0)),
    "a batch behind a bulkhead": having(busy(kind="bulkhead", queued_seconds=50.0)),
    "a slow query that hurts nobody": having(shared()),
    "quick and quicker": having(shared(0.1, target="other:443")),
    "sharing with no limit": having(shared(target="llm:443", limit=None)),
    "threads, which every route shares": having(shared(waited=20.0, kind="threads")),
    "a semaphore for each request": having(pool(kind="bulkhead", created=50, acquired=50)),
    "an hourly job's client": having(pool(created=48, acquired=48), uptime=48 * 3600.0),
    "a client that is renewed": having(pool(created=12, acquired=9000)),
    "many hosts under one name": having(pool("crawler/other", created=90, acquired=90)),
    "a rare discard": having(pool(discarded=12, acquired=50_000)),
    "three attempts": retrying(100, 300, 1),
}


@pytest.mark.parametrize(("seen", "rule", "words"), FLAWED.values(), ids=FLAWED)
def test_a_flaw_gets_one_finding_with_its_evidence(seen, rule, words):
    [finding] = [remark for remark in examine(seen) if remark.is_finding]
    assert finding.rule == rule
    assert words in f"{finding.evidence} {finding.advice}"


@pytest.mark.parametrize("seen", SOUND.values(), ids=SOUND)
def test_a_sound_service_gets_no_finding(seen):
    assert not [remark for remark in examine(seen) if remark.is_finding]


def test_a_suggested_read_timeout_has_a_cap():
    [remark] = [each for each in examine(reading(None, 200)) if each.rule == "read_timeout"]
    assert "of 60 s" in remark.advice


def doctor(*workers, options=()):
    with staged(*workers) as url:
        return command("doctor", "--url", url, *options)


def test_suggestions_are_shown_and_pass():
    result = doctor(Worker(pools=(busy(limit=100),)))
    assert result.exit_code == 0
    assert "No findings" in result.output
    assert "It needs about 60 slots" in result.output


def test_a_finding_in_some_workers_is_given_once_and_fails():
    flawed = [Worker(pools=(busy(queued_seconds=5.0),)) for _ in range(2)]
    result = doctor(*flawed, Worker(pools=(busy(),)), options=["--json"])
    [service] = json.loads(result.output)["services"]
    assert result.exit_code == 1
    assert [(each["rule"], each["workers"]) for each in service["findings"]] == [
        ("pool_size", [0, 1])
    ]


@pytest.mark.parametrize(
    ("seen", "exit_code"),
    [
        (stall(), 1),
        (stall(kind="bulkhead", cause="deadlock"), 1),
        (stall(kind="bulkhead", cause="overload"), 0),
    ],
)
def test_a_healed_stall_fails_unless_a_bulkhead_did_its_job(seen, exit_code):
    assert doctor(Worker(incidents=[incident(50, 20, seen)])).exit_code == exit_code


@pytest.mark.parametrize(
    ("ignored", "exit_code"),
    [("leak", 0), ("leak:db:5432", 0), ("leak:other", 1), ("pool_size", 1), ("laek", 2)],
)
def test_a_rule_can_be_ignored_everywhere_or_for_one_pool(ignored, exit_code):
    worker = Worker(pools=(pool("db:5432", leaked=1),))
    assert doctor(worker, options=["--ignore", ignored]).exit_code == exit_code


def test_calls_that_hung_through_a_stall_do_not_set_the_read_timeout():
    calls = DependencySnapshot("api:443", "ok", durations(*[0.2] * 90, *[25] * 10))
    worker = Worker(
        pools=(lacking("read"),),
        dependencies=(calls,),
        incidents=[incident(50, 20, stall(target="api:443"))],
    )
    assert "Try a read timeout of 1 s" in doctor(worker).output


def test_a_worker_that_went_unchecked_does_not_pass():
    result = doctor(Worker(), silent_worker())
    assert result.exit_code == 2
    assert "worker 1 of shop did not answer" in result.output
