"""Held-out measures of a fit: how it ranks prompts, and what following it is worth."""

import numpy as np
from scipy.stats import t as student

from reward.arrays import Floats, Ints
from reward.design import Design
from reward.estimators import HeldOut, Problem
from reward.forest import PROMPT_COMPONENTS, QUERY_COMPONENTS, booster
from reward.report import Interval
from reward.residuals import FOLDS

_RANKED_QUERIES = 300
_BOOSTER_ROWS = 20_000


def mean_tau(predicted: Floats, observed: Floats) -> float | None:
    """Kendall's tau-b across each query's prompts, averaged over queries (CPO, appendix D).

    NaN marks a prompt that the query never had. A query whose outcomes all tie has no order to
    find and is skipped; a prediction that ties them all scores 0.
    """
    taus = []
    for guess, truth in zip(predicted, observed, strict=True):
        seen = ~np.isnan(truth)
        a, b = (np.sign(np.subtract.outer(v, v).round(9)) for v in (guess[seen], truth[seen]))
        if b.any():
            taus.append((a * b).sum() / np.sqrt(max(np.abs(a).sum(), 1) * np.abs(b).sum()))
    return float(np.mean(taus)) if taus else None


def ranking(problem: Problem, held_out: HeldOut) -> tuple[float | None, float | None]:
    """Tau-b of the fit, and of the paper's non-causal booster on [x, z], on the same queries."""
    log = problem.log
    counts = np.where(log.counts > 0, log.counts, np.nan)
    observed = log.table(log.outcome) / counts
    x, z = problem.x[:, :QUERY_COMPONENTS], problem.z(PROMPT_COMPONENTS)
    # The column of ones is for logs in which neither queries nor prompts have any feature.
    z = np.column_stack([z, np.ones(len(z))])
    ranked: list[int] = []
    rival: list[Floats] = []
    paired = log.paired & held_out.held
    for fold in range(min(FOLDS, max(_BOOSTER_ROWS // len(log.unit), 1))):
        held = np.flatnonzero(paired & (problem.folds == fold))[:_RANKED_QUERIES]
        if not len(held):
            continue
        rows = np.flatnonzero(problem.folds[log.unit] != fold)
        inputs = np.hstack([x[log.query[rows]], z[log.prompt[rows]]])
        model = booster(problem.seed).fit(inputs, log.outcome[rows])
        queries = np.repeat(x[log.query[log.first_row[held]]], len(z), axis=0)
        predicted = model.predict(np.hstack([queries, np.tile(z, (len(held), 1))]))
        rival.extend(predicted.reshape(len(held), -1))
        ranked.extend(held)
    return (
        mean_tau(held_out.effects[ranked], observed[ranked]),
        mean_tau(np.array(rival), observed[ranked]),
    )


def doubly_robust(design: Design, effects: Floats, policy: Ints) -> Floats:
    """For each unit and its policy's prompt a: mu(a) + [a was sent] (outcome - mu(a)) / e(a).

    NaN where that prompt had no chance, as nothing but the model speaks for it there.
    """
    cell = np.arange(len(policy)), policy
    predicted = design.centered(effects)[cell]
    expected = design.chances[cell] * design.counts.sum(axis=1)
    surprise = design.sums[cell] - design.counts[cell] * predicted
    return np.asarray(design.level + predicted + surprise / np.where(expected, expected, np.nan))


def interval(values: Floats, weights: Floats, groups: Ints) -> Interval | None:
    """The weighted mean of the values that are not NaN, with a cluster-robust 95% interval."""
    known = ~np.isnan(values)
    values, weights, groups = values[known], weights[known], groups[known]
    count = len(np.unique(groups))
    if count < FOLDS:
        return None
    mean = float(np.average(values, weights=weights))
    totals = np.bincount(groups, weights * (values - mean))
    error = np.sqrt(totals @ totals * count / (count - 1)) / weights.sum()
    margin = float(student.ppf(0.975, count - 1) * error)
    return Interval(mean, mean - margin, mean + margin)


def policy_value(problem: Problem, held_out: HeldOut) -> list[Interval | None]:
    """The policy's value, its lift over the baseline, and its lift over the best single prompt."""
    design = problem.design
    chosen, baseline, single = (
        doubly_robust(design, held_out.effects, policy)
        for policy in (held_out.chosen, np.zeros_like(held_out.chosen), held_out.single)
    )
    weights = np.where(problem.log.paired, 1.0, design.counts.sum(axis=1))
    measures = chosen, chosen - baseline, chosen - single
    held = held_out.held
    return [interval(values[held], weights[held], problem.groups[held]) for values in measures]
