"""The first stage of DML: what the query alone says of the outcome, and of the prompt it got."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import chi2
from sklearn.linear_model import Ridge, RidgeCV

from reward.arrays import Floats, Ints
from reward.components import Queries
from reward.design import Design
from reward.log import Log

FOLDS = 4
_PENALTIES = (0.3, 3.0, 30.0, 1000.0)
_TREATMENT_COMPONENTS = 32
_FIRM_SORTING = 0.75  # as when two kinds of query each get their own prompt seven times in eight
_MAX_UNSEEN = 12
_MIN_CHANCE = 0.05  # of the prompt's overall share


def group_units(log: Log) -> Ints:
    """Join the units that share a query or a conversation, so that no fold sees another's.

    Turns like "yes" can chain most conversations into one group. Then a conversation goes with
    its first query only.
    """
    queries = len(log.queries)
    nodes = queries + log.conversation.max() + 1
    links = (np.ones(len(log.query)), (log.query, queries + log.conversation))
    group = connected_components(sparse.coo_array(links, shape=(nodes, nodes)), directed=False)[1]
    group = group[log.query]
    if np.bincount(group).max() > len(group) / FOLDS:
        group = log.query[np.unique(log.conversation, return_index=True)[1]][log.conversation]
    return np.unique(group[log.first_row], return_inverse=True)[1]


def assign_folds(groups: Ints, seed: int) -> Ints:
    order = np.random.default_rng(seed).permutation(int(groups.max()) + 1)
    return order[groups] % FOLDS


def residualize(log: Log, queries: Queries, folds: Ints) -> tuple[Design, Floats]:
    """The design, and for each prompt the bias that hidden confounding may have left in it.

    A paired unit is differenced from its own mean, which needs no model. Any other gets the level
    g(x) + e . b, from a cross-fitted regression Y = g(x) + b[prompt]. The effects are then right
    if either g or the chances e are.
    """
    size = log.counts.sum(axis=1)
    chances = log.counts / size[:, None]
    level = log.table(log.outcome).sum(axis=1) / size
    bias: Floats = np.zeros(len(log.prompts))
    single, unknown = ~log.paired, ~log.paired & ~log.randomized
    if single.any():
        ease, main = _outcome_model(log, queries, folds, chances, level)
        if unknown.any():
            counts = log.counts[unknown]
            x = queries.x[log.query[log.first_row], :_TREATMENT_COMPONENTS]
            inputs = np.column_stack([x, ease / (ease.std() or 1)])[unknown]
            chances[unknown] = _treatment_model(counts, inputs, folds[unknown])
            bias = _hidden_bias(counts, ease[unknown], log.counts.sum(axis=0))
        stated = log.stated[log.randomized]
        chances[log.randomized] = stated / stated.sum(axis=1, keepdims=True)
        level[single] = (ease + (chances * main[folds]).sum(axis=1))[single]
    residual = log.outcome - level[log.unit]
    design = Design(
        chances=chances,
        counts=log.counts,
        sums=log.table(residual),
        squares=log.table(residual**2).sum(axis=1),
        freedom=size - log.paired * size / np.bincount(log.unit),
        level=level,
    )
    return design, bias


def _outcome_model(
    log: Log, queries: Queries, folds: Ints, shares: Floats, means: Floats
) -> tuple[Floats, Floats]:
    """g for each unit and b for each fold, by ridge, with the penalty that predicts best.

    g also sees the stated chances, which carry whatever their author knew about the query.
    """
    raw = sparse.csr_array(queries.raw)[log.query[log.first_row]]
    raw = sparse.hstack([raw, sparse.csr_array(3 * log.stated)], format="csr")
    # The factor eases the penalty on b, lest g take up the prompts' effects.
    inputs = sparse.hstack([raw, sparse.csr_array(3 * shares)], format="csr")
    weight = log.counts.sum(axis=1)

    def cross_fit(penalty: float) -> tuple[float, Floats, Floats]:
        ease, main = np.zeros(len(folds)), np.zeros((FOLDS, shares.shape[1]))
        for fold in range(FOLDS):
            held = folds == fold
            model = Ridge(penalty, solver="lsqr", tol=1e-3)
            model.fit(inputs[~held], means[~held], weight[~held])
            ease[held] = raw[held] @ model.coef_[: raw.shape[1]] + model.intercept_
            main[fold] = 3 * model.coef_[raw.shape[1] :]
        errors = means - ease - (shares * main[folds]).sum(axis=1)
        return float(weight @ errors**2), ease, main

    _, ease, main = min(map(cross_fit, _PENALTIES), key=lambda fitted: fitted[0])
    return ease, main


def _hidden_bias(counts: Floats, ease: Floats, rows: Floats) -> Floats:
    """Whoever gave a prompt the queries that look easy may have seen more than their text shows.

    A prompt's lead is the mean predicted ease of its queries, shrunk so that a randomized log pays
    nothing for chance. If prompts were sorted by true ease with strength S, and the prediction
    has correlation r with the truth, we see strength s = S r and the share r**2 of each lead. So a
    firm sorter may have left (S / s)**2 - 1 times the lead unseen. This is an allowance, not a
    bound: no estimator can see what the log omits. A lead counts from the baseline's, or from the
    median one if that is lower, so that variants are also compared fairly with each other.
    """
    size = counts.sum(axis=0)
    leads = (ease - ease.mean()) @ counts
    chi_square = (leads**2 / np.maximum(size, 1e-9)).sum() / (ease.var() + 1e-12)
    by_chance = chi2.isf(0.05, max(np.count_nonzero(size) - 1, 1))
    if chi_square <= by_chance:
        return np.zeros(len(size))
    shrinkage = 1 - by_chance / chi_square
    strength = shrinkage * np.sqrt(chi_square / size.sum())
    unseen = np.clip((_FIRM_SORTING / strength) ** 2 - 1, 0, _MAX_UNSEEN)
    leads *= shrinkage / rows
    bias: Floats = unseen * np.maximum(leads - min(leads[0], np.median(leads)), 0)
    bias[0] = 0
    return bias


def _treatment_model(counts: Floats, inputs: Floats, folds: Ints) -> Floats:
    """Each prompt's chance, by cross-fitted linear regression of its indicator, kept above 0."""
    given = counts / counts.sum(axis=1, keepdims=True)
    share = given.mean(axis=0)
    chances = np.tile(share, (len(given), 1))
    for fold in range(FOLDS):
        held = folds == fold
        if held.any() and (~held).sum() > 1:
            model = RidgeCV(np.geomspace(0.1, 1e5, 7)).fit(inputs[~held], given[~held])
            chances[held] = model.predict(inputs[held]).reshape(held.sum(), -1)
    chances = np.maximum(chances, _MIN_CHANCE * share)
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))
