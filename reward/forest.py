"""The paper's estimator: a causal forest on embedded queries and prompts (CPO, section 3.3)."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.multioutput import MultiOutputRegressor

from reward.arrays import Floats, Ints
from reward.importing import ALONE

QUERY_COMPONENTS = 20
PROMPT_COMPONENTS = 15


def booster(seed: int) -> HistGradientBoostingRegressor:
    """The paper's booster (section 4.3.3), on histograms, and a regressor for partial scores."""
    return HistGradientBoostingRegressor(
        max_iter=100,
        max_depth=3,
        min_samples_leaf=20,
        early_stopping=False,
        random_state=seed,
    )


def causal_forest(
    x: Floats, z: Floats, outcomes: Floats, groups: Ints, seed: int
) -> Callable[[Floats], Floats]:
    """Fit Y - m(x) = theta(x)'(z - e(x)), with m and e cross-fitted by group; return theta."""
    with ALONE:
        from econml.dml import CausalForestDML

    forest = CausalForestDML(
        model_y=booster(seed),
        model_t=MultiOutputRegressor(booster(seed)),
        n_jobs=1,
        random_state=seed,
    )
    forest.fit(outcomes, z, X=x, groups=groups)
    return lambda queries: np.reshape(forest.const_marginal_effect(queries), (len(queries), -1))
