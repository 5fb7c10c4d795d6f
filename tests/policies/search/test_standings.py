import numpy as np
import pytest

from policies.search import standings


@pytest.mark.parametrize("seed", range(5))
def test_the_posterior_is_that_of_conditioning_on_every_cell(seed):
    rng = np.random.default_rng(seed)
    table = np.where(rng.random((5, 12)) < 0.6, rng.random((5, 12)), np.nan)
    prompt, row = np.nonzero(np.isfinite(table))
    variance, shared = standings.row_variance(table), standings.DIFFICULTY_SHARE
    prior = 0.25 + np.diag([standings.SEED_SPREAD**2] + [standings.CANDIDATE_SPREAD**2] * 4)
    cells = prior[np.ix_(prompt, prompt)] + variance * shared * (row[:, None] == row)
    gain = prior[:, prompt] @ np.linalg.inv(cells + variance * (1 - shared) * np.eye(len(row)))

    level, covariance = standings.posterior(table)

    np.testing.assert_allclose(level, 0.5 + gain @ (table[prompt, row] - 0.5))
    np.testing.assert_allclose(covariance, prior - gain @ prior[prompt])


def test_a_perfect_score_on_easy_rows_does_not_lead():
    seed = [1, 1, 1, 1] + [0] * 20
    proven = [1, 1, 1, 1] + [1, 1, 1, 0] * 5
    lucky = [1, 1, 1, 1] + [np.nan] * 20

    ranked = standings.rank(np.array([seed, proven, lucky]))

    assert ranked.leader == 1
    assert ranked.chances[0] < 0.001 < ranked.chances[2] < 0.5


def test_a_prompt_with_no_outcome_neither_leads_nor_contends():
    unscored = [np.nan] * 20
    ranked = standings.rank(np.array([unscored, [0.0] * 20, unscored]))
    assert (ranked.leader, ranked.chances) == (1, [0, 0, 0])
    assert standings.rank(np.array([unscored, unscored])).leader == 0
