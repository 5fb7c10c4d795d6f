import random

import pytest

from benchmarks.comparison import gate
from policies.search.comparison import difference


def drawn(rng, today, candidate, count=100):
    hard = [rng.uniform(-0.15, 0.15) for _ in range(count)]
    return [tuple(float(rng.random() < p + h) for p in (today, candidate)) for h in hard]


@pytest.mark.parametrize("gap", [-0.2, -0.05, 0, 0.1])
def test_intervals_cover_and_a_worse_model_is_seldom_called_as_good(gap):
    rng = random.Random(gap)
    found = [difference(drawn(rng, 0.7, 0.7 + gap)) for _ in range(600)]
    assert sum(each.low <= gap <= each.high for each in found) >= 0.93 * 600
    if gap <= -0.05:
        assert sum(each.standing in ("better", "as_good") for each in found) <= 0.05 * 600


def test_an_equal_candidate_passes_on_the_queries_that_it_asks_for():
    passed, _, _ = gate(0.9, 0, seeds=100)
    assert passed >= 0.8


def test_more_candidates_widen_the_interval_and_a_few_queries_decide_nothing():
    pairs = drawn(random.Random(0), 0.5, 0.5)
    assert difference(pairs, 8).low < difference(pairs, 2).low
    assert difference([(0, 1)] * 5).standing == "undecided"
