"""The pure part: evidence in, stalls out, and how they are kept and logged."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from stallwatch._diagnosis.explain import diagnose
from stallwatch._diagnosis.facts import Doing, Evidence, Holding, Pace, Trouble
from stallwatch._diagnosis.incidents import MAX_INCIDENTS, Incidents
from stallwatch._snapshot import reset_ledger
from tests.ledger.bench import Thing, stopped_clock, track

with stopped_clock() as clock:
    EMPTY = clock.read(track(Thing(), name="empty"))
reset_ledger(keep_objects=False)


def holding(doing="remote", age=30.0, **facts):
    return Holding("tool:a", "host:1", age, doing, "app.py:1", "app.py:2", **facts)


def trouble(name, *holdings, **facts):
    full = len(holdings)
    pool = replace(EMPTY, name=name, limit=full, leased=full, pending=5)
    return Trouble(pool, seconds=30.0, holdings=holdings, **facts)


def causes(*troubles, **more):
    stalls = diagnose(Evidence(10, troubles, **more))
    return [(stall.pool, stall.cause, stall.target) for stall in stalls]


def test_a_chain_of_pools_leads_to_its_root_which_comes_first():
    assert causes(
        trouble("threads", holding(queued_on={"gate": ""})),
        trouble("gate", holding(using={"db": ""})),
        trouble("db", holding()),
    ) == [
        ("db", "slow_dependency", "host:1"),
        ("threads", "other_pool", "db"),
        ("gate", "other_pool", "db"),
    ]


def test_a_pool_behind_one_that_is_still_filling_waits_for_its_verdict():
    behind = trouble("threads", holding(queued_on={"db": ""}))
    assert causes(behind, filling=frozenset({"db"})) == []
    assert causes(behind) == [("threads", "slow_dependency", "host:1")]


def test_long_holds_are_overload_when_they_are_usual():
    def with_usual(seconds):
        paces = {("tool:a", "host:1"): Pace(usual=seconds, recent=25.0, share=1.0)}
        return causes(trouble("model", holding(age=20.0), released=3, paces=paces))[0][1]

    assert (with_usual(24.0), with_usual(2.0)) == ("overload", "slow_dependency")


def test_holders_that_disagree_give_unknown():
    mixed = trouble("gate", holding("remote"), holding("busy"), holding("sleeping"))
    assert causes(mixed)[0][1] == "unknown"


NAMES = ["p", "q", "r"]
links = st.dictionaries(st.sampled_from([*NAMES, "calm"]), st.just("app.py:3"), max_size=2)
holdings = st.builds(
    Holding,
    holder=st.sampled_from(["tool:a\n\x1b[2J", "route:GET /", "code:unknown", "other"]),
    target=st.sampled_from(["", "host:1"]),
    age=st.sampled_from([0.0, 0.5, 30.0]),
    doing=st.from_type(Doing),
    queued_on=links,
    using=links,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.lists(holdings, max_size=4), st.integers(0, 3)), max_size=3))
def test_any_evidence_gives_one_printable_stall_per_pool_and_real_roots(pools):
    troubles = [
        trouble(name, *held, released=released)
        for name, (held, released) in zip(NAMES, pools, strict=False)
    ]
    stalls = diagnose(Evidence(10, tuple(troubles)))
    assert sorted(stall.pool for stall in stalls) == NAMES[: len(troubles)]
    roots = {stall.pool for stall in stalls if stall.cause != "other_pool"}
    for stall in stalls:
        assert (stall.summary + stall.holder).isprintable()
        assert stall.cause != "other_pool" or stall.target in roots


def look(incidents, cause=None, backlog=0, seconds=30.0):
    stalls = diagnose(Evidence(10, (trouble("db", holding()),))) if cause else ()
    fresh = tuple(replace(stall, cause=cause, seconds=seconds) for stall in stalls)
    incidents.update(
        {("http", "db"): 30.0} if cause else {}, fresh, lambda: {"taken": cause}, backlog
    )
    return [stall.cause for stall in incidents.stalls]


def test_one_odd_look_does_not_change_the_cause_but_two_do():
    incidents = Incidents(stall_after=10)
    seen = [
        look(incidents, cause)[0] for cause in ("leak", "unknown", "leak", "unknown", "unknown")
    ]
    assert seen == ["leak", "leak", "leak", "leak", "unknown"]


def test_a_healed_stall_keeps_its_main_cause_and_its_first_stacks(caplog):
    incidents = Incidents(stall_after=10)
    for cause in ["slow_dependency"] * 4 + ["unknown"] * 2 + [None]:
        look(incidents, cause)
    (incident,) = incidents.recent
    assert [stall.cause for stall in incident.stalls()] == ["slow_dependency"]
    assert incident.stacks == {"taken": "slow_dependency"}
    began, ended = caplog.messages
    assert began.startswith("stallwatch: stall (slow_dependency). The pool `db` is full")
    assert ended == "stallwatch: the stall of `db` (slow_dependency) ended after 30 s."


def test_working_off_a_backlog_is_not_called_overload_until_it_stops_shrinking():
    incidents = Incidents(stall_after=10)
    look(incidents, "slow_dependency", backlog=300)
    backlog_at = {32: 305, 50: 310, 60: 200, 70: 150, 80: 150, 99: 160, 100: 170}
    seen = [look(incidents, "overload", backlog, time)[0] for time, backlog in backlog_at.items()]
    assert seen == ["slow_dependency"] * 6 + ["overload"]


def test_only_the_last_few_incidents_are_kept():
    incidents = Incidents(stall_after=10)
    for cause in ["leak", None] * 20:
        look(incidents, cause)
    assert len(incidents.recent) == MAX_INCIDENTS
