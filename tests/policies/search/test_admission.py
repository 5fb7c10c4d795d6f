import random

from policies.search.admission import Admission


def admitted_share(gain):
    rng = random.Random(0)
    trials = (
        [(rng.random() < 0.5, rng.random() < 0.5 + gain) for _ in range(96)] for _ in range(300)
    )
    return sum(Admission.of(pairs).admitted for pairs in trials) / 300


def test_a_useless_release_is_seldom_admitted():
    assert admitted_share(0.0) < 0.08


def test_a_clear_gain_is_admitted():
    assert admitted_share(0.25) > 0.9


def test_one_lucky_pair_among_ties_is_not_evidence():
    assert not Admission.of([(0, 1)] + [(1, 1)] * 50).admitted


def test_too_few_pairs_admit_nothing():
    assert not Admission.of([(0, 1)] * 7).admitted
    assert not Admission.of([]).admitted
