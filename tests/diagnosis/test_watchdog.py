"""What the watchdog reports between two of its passes over all callers."""

import pytest

import stallwatch
from stallwatch._diagnosis import evidence, watchdog
from tests.support import eventually


@pytest.fixture
def stall_after():
    return 0.5


def causes():
    return [stall.cause for stall in stallwatch.snapshot().stalls]


def test_a_hung_call_that_has_ended_is_no_stall_even_before_the_next_pass(watched, monkeypatch):
    def rest_after_a_find(_started):
        return 3600 if evidence.find_silences(watchdog.monotonic(), 0.6, ()) else 0

    monkeypatch.setattr(watchdog, "_rest_after", rest_after_a_find)
    with stallwatch.tool("search"):
        eventually(lambda: causes() == ["hung_call"])
        eventually(lambda: stallwatch.snapshot().tools[0].oldest_call > 1)

    eventually(lambda: not causes(), timeout=5)
