"""What `why`, `stacks` and `top` make of their workers' answers."""

import json
import re
import time
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallwatch._records import BreakerSnapshot, CallSnapshot
from stallwatch._reports import history
from stallwatch._reports.merging import Workers
from stallwatch._reports.stalls import merge_incidents
from tests.cli.staging import (
    NO_STACKS,
    Worker,
    durations,
    group,
    holder,
    incident,
    output,
    pool,
    record,
    silent_worker,
    stall,
)

FULL = pool(leased=20, pending=7, oldest_wait=4.0, holders=(holder("tool:export", leases=19),))
THREADS = stall("threads", "other_pool", kind="threads", seconds=90.0, summary="Threads wait.")


def test_why_gives_equal_diagnoses_once_with_their_workers():
    said = output("why", Worker(stalls=(stall(),)), Worker(), Worker(stalls=(stall(seconds=9.0),)))
    assert said.startswith("shop: Stalled for 48 s on the pool `tools`, in 2 of 3 workers.")
    assert said.count("The pool `tools` is full.") == 1
    assert "(workers 0 and 2)" in said
    assert "Next: Set a read timeout." in said


def test_why_keeps_different_diagnoses_apart_and_puts_roots_first():
    said = output("why", Worker(stalls=(THREADS,)), Worker(stalls=(stall(), stall("db", "leak"))))
    causes = re.findall(r"^\w+: (\w+) \(worker", said, re.MULTILINE)
    assert causes == ["slow_dependency", "leak", "other_pool"]


def test_why_tells_of_a_queue_that_is_not_yet_a_stall():
    said = output("why", Worker(pools=(FULL,)))
    assert "No stall, but callers are queueing." in said
    assert "20 of 20 in use and 7 callers waiting, for up to 4 s. `tool:export` holds 19." in said


def test_why_tells_of_the_latest_healed_stall_only_when_there_is_none_now():
    past = [incident(200, 140, stall("recent")), incident(900, 800, stall("ancient"))]
    said = output("why", Worker(incidents=past))
    assert "The latest stall lasted 60 s" in said
    assert "`recent`" in said
    assert "ancient" not in said
    assert "recent" not in output("why", Worker(incidents=past, stalls=(stall(),)))


@pytest.mark.parametrize("name", ["why", "stacks", "top"])
def test_a_silent_worker_is_never_passed_over(name):
    assert "No answer from worker 1." in output(name, Worker(), silent_worker())


def test_why_says_when_it_may_be_blind():
    assert "off (redis)" in output("why", Worker(adapters={"redis": False, "httpx": True}))


def test_services_that_share_a_port_get_their_own_verdicts():
    workers = Worker("mail"), Worker("shop", stalls=(stall(),))
    report = json.loads(output("why", *workers, options=["--json"]))
    verdicts = {service["name"]: service["verdict"] for service in report["services"]}
    assert verdicts == {"mail": "healthy", "shop": "stalled"}


def test_top_shows_the_wedged_worker_and_not_the_mean():
    idle = [Worker(pools=(pool(leased=1),)) for _ in range(2)]
    said = output("top", *idle, Worker(pools=(FULL,)))
    assert re.search(r"tools +http +#2 +█{10} +20/20 +7 +4 s", said)
    assert re.search(r"tool:export +tools +api:443 +19", said)


def test_top_shows_a_breaker_that_is_open_in_one_worker_and_adds_up_tools():
    def worker(state):
        ended = {"ok": durations(0.2, 0.2), "timeout": durations(3)}
        return Worker(
            breakers=(record(BreakerSnapshot, name="stats", state=state, calls={"ok": 2}),),
            tools=(record(CallSnapshot, name="search", in_flight=2, durations=ended),),
        )

    said = output("top", worker("closed"), worker("open"))
    assert re.search(r"stats +open \(worker 1\) +4", said)
    assert re.search(r"search +4 +- +6 +2", said)


def test_stacks_adds_up_equal_stacks_and_puts_the_application_first():
    def worker(count):
        tasks = [group(count, "wait", "acquire", "app_export")]
        return Worker(stacks={"threads": [group(50, "idle")], "tasks": tasks, "omitted": 3})

    said = output("stacks", worker(2), worker(5))
    assert re.findall(r"^\d.*", said, re.MULTILINE) == [
        "7 tasks in app_export at app_export.py:7 (workers 0 and 1)",
        "100 threads in idle at idle.py:7 (workers 0 and 1)",
    ]
    assert "acquire.py:7 in acquire\n  > app_export.py:7 in app_export" in said
    assert "6 more tasks" in said
    assert "wait.py:7 in wait, and 1 more frame" in output("stacks", worker(2), options=["--short"])


def test_stacks_of_an_incident_leave_out_a_worker_whose_latest_was_long_before():
    workers = Worker(), Worker()
    assert "No stall has been recorded." in output("stacks", *workers, options=["--incident"])
    for worker, ago, name in zip(workers, (30, 3000), ("app_new", "app_old"), strict=True):
        stacks = NO_STACKS | {"tasks": [group(1, name)]}
        worker.incident_stacks = [{"began": time.time() - ago, "stacks": stacks}]
    said = output("stacks", *workers, options=["--incident"])
    assert "app_new" in said
    assert "app_old" not in said


@pytest.mark.parametrize("options", [[], ["--json"]])
@pytest.mark.parametrize("name", ["why", "stacks", "top"])
def test_names_stay_text_in_a_terminal(name, options):
    odd = "[/red]:fire:\x1b]0;title\x07\x9b\r\u202e\udc80"
    worker = Worker(
        pools=(pool(odd, holders=(holder(odd, leases=1),)),),
        stalls=(stall(odd, holder=odd),),
        stacks=NO_STACKS | {"threads": [group(1, f"app{odd}", names=[odd])]},
    )
    said = output(name, worker, options=options)
    assert "[/red]:fire:" in said
    assert said.replace("\n", "").isprintable()


def test_history_keeps_the_worst_worker_of_each_pool_and_adds_up_requests():
    def points(offset, levels):
        return [{"time": t + offset, "pools": {"db": levels}, "in_flight": 3} for t in (0, 2, 6)]

    merged = history.merge(Workers({0: points(0.1, [1, 5, 0]), 1: points(1.9, [5, 5, 9])}, []))
    assert merged["points"][:4] == [
        {"time": t, "pools": {"db": [5, 5, 9]}, "in_flight": 6} for t in (0, 2, 4, 6)
    ]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 100), st.integers(0, 30)), min_size=1, max_size=8))
def test_merged_incidents_cover_every_worker_and_never_overlap(spells):
    stalls = incident(0, 0, stall())["stalls"]
    own = {
        worker: [{"began": began, "ended": began + length, "stalls": stalls}]
        for worker, (began, length) in enumerate(spells)
    }
    merged = merge_incidents(own)
    assert all(old["ended"] < new["began"] for new, old in pairwise(merged))
    for worker, [each] in own.items():
        [home] = [one for one in merged if worker in one["workers"]]
        assert home["began"] <= each["began"] <= each["ended"] <= home["ended"]
