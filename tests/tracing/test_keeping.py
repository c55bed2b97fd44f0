"""Unusually slow means unusual for that route, and a flood of small trouble hides no grave one."""

from random import Random

import pytest

from stallwatch._tracing import keeping


def paced(usual, spread=0.1):
    pace, seeded = keeping.Pace(), Random(1)
    late = [pace.lateness(seeded.gauss(usual, usual * spread)) > 1 for _ in range(1000)]
    return pace, sum(late[100:])


@pytest.mark.parametrize(("usual", "slow"), [(0.002, 0.08), (0.2, 0.6), (20, 60)])
def test_slow_is_relative_to_the_usual_pace(usual, slow):
    pace, false_alarms = paced(usual)
    assert false_alarms == 0
    assert pace.lateness(slow) > 1


def test_an_outlier_does_not_hide_the_next_one():
    pace, _ = paced(0.002)
    assert min(pace.lateness(seconds) for seconds in (600, 600, 0.08)) > 1


def test_a_new_pace_becomes_usual():
    pace, _ = paced(0.002)
    assert [pace.lateness(1) > 1 for _ in range(300)][::299] == [True, False]


def test_half_of_a_burst_is_held_back_for_what_is_urgent():
    allowance = keeping.Allowance(keeping.Rate(0, 100))
    assert sum(allowance.take(is_urgent=False) for _ in range(200)) == 51
    assert sum(allowance.take() for _ in range(200)) == 49
