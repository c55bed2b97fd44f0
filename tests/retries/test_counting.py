from hypothesis import given, settings
from hypothesis import strategies as st

from stallwatch._ledger.retries import Retried, innermost, retries

# A call is a list of attempts, and an attempt is a list of the calls made inside it.
CALLS = st.recursive(
    st.lists(st.just([]), min_size=1, max_size=3),
    lambda calls: st.lists(st.lists(calls, max_size=2), min_size=1, max_size=3),
    max_leaves=8,
)


def play(call):
    retried = Retried("layer", "code:job")
    for number, attempt in enumerate(call):
        if number:
            retried.retry()
        for inner in attempt:
            play(inner)
        retried.leave()


def sent(call):
    return sum(sum(map(sent, attempt)) or 1 for attempt in call)


def needed(call):
    return max(sum(map(needed, attempt)) or 1 for attempt in call)


@settings(derandomize=True, deadline=None, database=None)
@given(CALLS)
def test_attempts_are_what_was_sent_and_calls_what_the_longest_attempt_needed(call):
    retries.clear()
    play(call)
    count = retries.pop(("code:job",))
    assert (count.calls, count.attempts) == (needed(call), sent(call))
    assert innermost() is None
