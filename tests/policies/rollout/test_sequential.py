import math

import numpy as np
import pytest

from policies.rollout.sequential import (
    Contrast,
    Moments,
    attempt_alpha,
    boundary,
    compare,
    selection_bias,
    weight_needed,
    worst_stretch,
)


def coins(heads, flips):
    return Moments(flips, heads, heads)


@pytest.mark.parametrize("seed", range(10))
def test_lift_is_the_regression_coefficient_with_an_effect_for_each_stratum(seed):
    rng = np.random.default_rng(seed)
    stratum, treated, y = rng.integers(0, 5, 200), rng.random(200) < 0.3, rng.random(200)
    strata = [
        tuple(Moments.of(y[(stratum == s) & (treated == arm)].tolist()) for arm in (True, False))
        for s in range(5)
    ]
    design = np.column_stack([treated, np.eye(5)[stratum]])
    assert compare(strata).lift == pytest.approx(np.linalg.lstsq(design, y)[0][0])


def test_a_ramp_during_a_good_spell_is_not_an_effect():
    result = compare([(coins(2, 10), coins(18, 90)), (coins(40, 50), coins(40, 50))])
    assert result.treated.mean - result.control.mean > 0.25
    assert result.lift == pytest.approx(0)


def test_a_stratum_with_one_arm_is_ignored():
    empty = compare([(coins(5, 5), Moments())])
    assert empty == Contrast()
    assert empty.z() == 0
    assert empty.interval(0.05) == (0, -1, 1)


def test_the_error_of_a_large_sample_is_the_textbook_one():
    result = compare([(coins(5000, 10_000), coins(8000, 40_000))])
    assert result.error == pytest.approx(math.sqrt(0.25 / 10_000 + 0.16 / 40_000), rel=1e-3)


def test_a_few_identical_values_prove_nothing():
    assert compare([(coins(3, 3), coins(0, 3))]).interval(0.025).low < 0


def test_a_random_walk_seldom_crosses_the_boundary_but_often_a_fixed_one():
    walks = np.random.default_rng(0).choice([-0.5, 0.5], (1000, 2000)).cumsum(axis=1)
    variances = 0.25 * np.arange(1, 2001)
    bounds = np.array([boundary(variance, 0.05) for variance in variances])
    assert 0.01 < (walks > bounds).any(axis=1).mean() < 0.05
    assert (walks > 1.645 * np.sqrt(variances)).any(axis=1).mean() > 0.3


def test_all_attempts_together_spend_alpha():
    assert 0.0499 < sum(attempt_alpha(0.05, k) for k in range(1, 10_000)) < 0.05


@pytest.mark.parametrize("gain", [0.01, 0.1, 0.5])
def test_the_weight_needed_puts_the_gain_on_the_boundary(gain):
    weight = weight_needed(gain, 0.25, 0.025)
    assert boundary(0.25 * weight, 0.025) == pytest.approx(gain * weight)


def test_a_long_good_history_does_not_hide_a_drop():
    strata = [(coins(600, 1000), coins(25, 50))] * 100 + [(coins(300, 1000), coins(25, 50))] * 3
    worst = worst_stretch(strata, at_least=10)
    assert compare(strata).z() > 10
    assert (worst.count, worst.lift) == (3150, pytest.approx(-0.2))


@pytest.mark.parametrize(
    ("treated", "control"),
    [
        (coins(100_000, 160_000), coins(100_000, 200_000)),  # failures go unreported
        (coins(150_000, 250_000), coins(100_000, 200_000)),  # more successes are reported
    ],
)
def test_the_selection_bound_covers_a_lift_made_only_of_who_rates(treated, control):
    outcomes = compare([(treated, control)])
    rates = compare([(coins(treated.count, 10**6), coins(control.count, 10**6))])
    assert outcomes.lift <= selection_bias(outcomes, rates) < outcomes.lift + 0.01
