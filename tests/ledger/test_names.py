import gc

from hypothesis import given, settings
from hypothesis import strategies as st

from stallwatch._ledger import names
from stallwatch._ledger.meters import MAX_LABEL_LENGTH, Meter, Table, label
from stallwatch._ledger.pools import pools
from tests.ledger.bench import Thing, stopped_clock, track


class Tracked(Thing):
    def __init__(self, limit=10):
        super().__init__(limit)
        self.pool = track(self)


def per_request(limit=10):
    client = Tracked(limit)
    return client  # noqa: RET504 - a local variable is what marks it as short-lived


def test_long_lived_pools_never_share_a_name():
    things = [Thing(), Thing()]
    assert [track(thing, name="db").account.name for thing in things] == ["db", "db#2"]


def test_a_successor_takes_over_the_name_and_its_counters():
    first, second = Thing(), Thing()
    track(first, name="db").ask().grant()
    del first
    gc.collect()
    account = track(second, name="db").account
    assert (account.name, account.acquired_at_once) == ("db", 1)


def test_a_full_pool_is_not_hidden_by_the_others_that_share_its_name():
    with stopped_clock() as clock:
        clients = [per_request(limit=2) for _ in range(30)]
        assert len(pools.accounts) == 1
        for client in clients[:3]:
            client.pool.ask().grant()
        roomy = clock.read(clients[0].pool)
        clients[0].pool.ask().grant()
        clients[0].pool.ask(queue=True)
        full = clock.read(clients[0].pool)
    assert (roomy.leased, roomy.limit) == (3, 6)
    assert (full.leased, full.limit, full.pending) == (4, 4, 1)


def test_a_pool_that_proves_long_lived_gets_a_name_of_its_own():
    with stopped_clock() as clock:
        first, second = per_request(), per_request()
        assert first.pool.account is second.pool.account
        clock.now += names.LONG_LIVED + 1
        second.pool.ask()
    assert second.pool.account.name == f"{first.pool.account.name}#2"


def test_one_family_of_pools_leaves_names_for_the_rest():
    things = [Thing() for _ in range(500)]
    for host, thing in enumerate(things[1:]):
        track(thing, name="crawler", detail=f"host{host}")
    assert len(pools.accounts) == names.MAX_PER_FAMILY + 1
    assert track(things[0], name="payments").account.name == "payments"


def test_past_the_cap_a_queue_still_shows():
    with stopped_clock() as clock:
        things = [Thing() for _ in range(names.MAX_NAMES + 50)]
        last = [track(thing, name=f"pool{index}") for index, thing in enumerate(things)][-1]
        last.ask(queue=True)
        clock.now += 3
        seen = clock.read(last)
    assert len(pools.accounts) == names.MAX_NAMES + 1
    assert (seen.name, seen.pending, seen.queued_seconds) == ("other/http", 1, 3)


def test_names_of_pools_long_gone_make_room():
    with stopped_clock() as clock:
        for index in range(names.MAX_NAMES):
            track(Thing(), name=f"pool{index}")
        gc.collect()
        clock.now += names.FORGET_AFTER + 1
        thing = Thing()
        assert track(thing, name="payments").account.name == "payments"


any_text = st.text(st.characters(), max_size=300) | st.text('\ud800\n\x1b"\\é', max_size=5)


@settings(derandomize=True, database=None, deadline=None)
@given(any_text, any_text)
def test_labels_are_short_printable_and_distinct(one, other):
    cleaned = label(one)
    assert cleaned.isprintable()
    assert len(cleaned) <= MAX_LABEL_LENGTH
    assert label(cleaned) == cleaned
    assert (cleaned == label(other)) == (one == other)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(any_text, max_size=30))
def test_a_capped_table_loses_no_count(keys):
    table = Table(Meter, cap=5)
    for key in keys:
        table[(key,)].add(1, 0)
    assert len(table) <= 6
    assert sum(meter.level for meter in table.values()) == len(keys)
