import random

import pytest

from policies.search.admission import MAX_PAIRS, MIN_PAIRS, Admission, decide

RUNS = 400


def decided(before, gain):
    rng = random.Random(0)

    def batches():
        for _ in range(MAX_PAIRS // 12):
            drawn = ((rng.random() < before, rng.random() < before + gain) for _ in range(12))
            yield [((int(a), int(b)), False) for a, b in drawn]

    return [decide(batches()) for _ in range(RUNS)]


@pytest.mark.parametrize(("before", "gain"), [(0.5, 0), (0.5, 0.2), (0.2, 0.5), (0.9, -0.2)])
def test_the_interval_covers_the_gain_wherever_the_test_stopped(before, gain):
    assert sum(each.low <= gain <= each.high for each in decided(before, gain)) >= 0.94 * RUNS


def test_a_useless_release_is_seldom_admitted_and_often_stopped_halfway():
    found = decided(0.5, 0)
    assert sum(each.admitted for each in found) < 0.05 * RUNS
    assert sum(each.pairs < MAX_PAIRS for each in found) > RUNS / 2


def test_a_clear_gain_is_admitted():
    assert sum(each.admitted for each in decided(0.5, 0.25)) > 0.9 * RUNS


def test_one_lucky_pair_among_ties_is_not_evidence():
    assert not Admission.of([(0, 1)] + [(1, 1)] * 50).admitted


def test_too_few_pairs_admit_nothing():
    assert not decide([[((0, 1), False)] * (MIN_PAIRS - 1)]).admitted
    assert not decide([]).admitted


@pytest.mark.parametrize(("turned_away", "admitted"), [(0, True), (2, False)])
def test_mending_every_failure_does_not_excuse_losing_work_elsewhere(turned_away, admitted):
    well = [((1, 0), True)] * turned_away + [((1, 1), True)] * (4 - turned_away)
    result = decide([[((0, 1), False)] * 8 + well] * 8)
    assert (result.low > 0, result.admitted) == (True, admitted)
