"""Each formula against a separate, naive statement of it."""

import numpy as np
import pytest
from scipy.stats import kendalltau

from reward import Triplet
from reward.components import from_words
from reward.log import Log
from reward.pooled import pooled
from reward.residuals import assign_folds, group_units, residualize
from reward.validation import doubly_robust, interval, mean_tau
from tests.reward.simulation import BASELINE, KIND, SUITED, logged, replayed

CHANCES = {"sum": (0.6, 0.1, 0.3), "complaint": (0.2, 0.5, 0.3)}


def first_stage(rows):
    log = Log.of(rows, BASELINE)
    queries = from_words(log.queries, 0)
    design, _ = residualize(log, queries, assign_folds(group_units(log), 0))
    return log, design, queries.x[log.query[log.first_row]]


def row_by_row(log, design):
    treatment = np.eye(len(log.prompts))[log.prompt] - design.chances[log.unit]
    return treatment, log.outcome - design.level[log.unit]


def test_the_design_is_the_residual_regression_row_by_row():
    rows = replayed(30)[:-1] * 2 + logged(60, SUITED, CHANCES, stated=True)
    log, design, _ = first_stage(rows + logged(60, SUITED, CHANCES, stated=False, seed=3))
    treatment, residual = row_by_row(log, design)
    effects = np.random.default_rng(0).normal(size=design.sums.shape)
    errors = residual - (treatment * effects[log.unit]).sum(axis=1)
    assert design.loss(effects).sum() == pytest.approx(log.weight @ errors**2)
    assert design.gradient(effects).sum(axis=0) == pytest.approx(log.weight * errors @ treatment)
    assert design.information == pytest.approx(treatment.T * log.weight @ treatment)
    assert design.leverage.sum() == pytest.approx(design.information.trace())


def test_with_much_data_the_posterior_is_least_squares():
    rates = {"sum": (0.2, 0.9, 0.5), "complaint": (0.6, 0.4, 0.1)}
    log, design, x = first_stage(logged(5000, rates, CHANCES, stated=True))
    treatment, residual = row_by_row(log, design)
    x, d = x[:, :1], treatment[:, 1:]
    inputs = np.hstack([d, d * x[log.unit]])
    weights, squares, *_ = np.linalg.lstsq(inputs, residual)
    errors = np.sqrt(np.linalg.inv(inputs.T @ inputs).diagonal() * squares / len(residual))

    posterior = pooled(design, x, [np.eye(3)])
    assert posterior.mean[:, 1:].ravel() == pytest.approx(weights, abs=0.03)
    assert np.sqrt(posterior.variance[0, 1:]) == pytest.approx(errors[:2], rel=0.25)


def test_doubly_robust_values_survive_a_wrong_model():
    log, design, _ = first_stage(logged(4000, SUITED, CHANCES, stated=True))
    wrong = np.tile([0.0, -0.3, 0.3], (4000, 1))
    policy = np.full(4000, log.prompts.index(KIND))
    assert doubly_robust(design, wrong, policy).mean() == pytest.approx(0.5, abs=0.04)


def test_intervals_cover_when_rows_come_in_clusters():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(20), 15)
    found = [
        interval(rng.normal(size=20)[groups] + rng.normal(size=300), np.ones(300), groups)
        for _ in range(400)
    ]
    assert np.mean([i.low < 0 < i.high for i in found]) == pytest.approx(0.95, abs=0.03)


def test_tau_is_scipys_tau_b_averaged_over_queries():
    rng = np.random.default_rng(0)
    predicted, observed = rng.integers(0, 4, (2, 30, 12)).astype(float)
    observed[:, 0] = np.nan
    expected = [
        kendalltau(a[1:], b[1:]).statistic for a, b in zip(predicted, observed, strict=True)
    ]
    assert mean_tau(predicted, observed) == pytest.approx(np.mean(expected))
    assert mean_tau(predicted, np.ones((30, 12))) is None
    assert mean_tau(np.ones((30, 12)), observed) == 0


def test_a_query_or_conversation_is_never_split_across_folds():
    rng = np.random.default_rng(0)
    rows = [
        Triplet(f"q{rng.integers(900)}", "", 1, {"": 1}, f"c{rng.integers(200)}")
        for _ in range(300)
    ]
    log = Log.of(rows, "")
    folds = assign_folds(group_units(log), 0)[log.unit]
    assert len(set(folds)) == 4
    for key in (log.query, log.conversation):
        assert len(set(zip(key, folds, strict=True))) == len(set(key))


def test_a_turn_that_every_conversation_has_does_not_join_them_all():
    rows = [Triplet(q, "", 1, {"": 1}, f"c{c}") for c in range(30) for q in (f"q{c}", "thanks")]
    assert len(set(group_units(Log.of(rows, "")))) == 30
