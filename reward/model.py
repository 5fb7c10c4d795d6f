"""From triplets to effects, and a report on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from statistics import fmean

import numpy as np

from reward import components, estimators, explanation, identification, validation
from reward.arrays import Floats
from reward.effects import Effects
from reward.embeddings import Embedder, embed_changes
from reward.estimators import Problem
from reward.features import Features
from reward.log import Log, number_units
from reward.report import Report
from reward.residuals import assign_folds, group_units, residualize
from reward.triplets import Triplet

ESTIMATORS = ("auto", "pooled", "forest")
FEATURES = ("cheap", "full")
MAX_CELLS = 10_000_000
_UNTRIED_MARGIN = 2.0  # more than any effect, which lies in [-1, 1]


def fit(
    triplets: Sequence[Triplet],
    *,
    baseline: str,
    embedder: Embedder,
    estimator: str = "auto",
    features: str = "cheap",
    prior: Sequence[Triplet] = (),
    seed: int = 0,
) -> "Fit":
    """Estimate each prompt's effect on each query, from the triplets of one experiment.

    `prior` holds triplets of another, such as an older model's. They suggest only which prompts
    behave alike, so they speed learning but cannot make any prompt win.
    """
    for value, known in ((estimator, ESTIMATORS), (features, FEATURES)):
        if value not in known:
            raise ValueError(f"{value!r} is not one of {', '.join(known)}")
    log = Log.of(_affordable(triplets, seed), baseline)
    identification.check_log(log)
    groups = group_units(log)
    identification.check_groups(groups)
    folds = assign_folds(groups, seed)
    queries = (
        components.from_sentences(log.queries, embedder, seed)
        if features == "full"
        else components.from_words(log.queries, seed)
    )
    design, bias = residualize(log, queries, folds)
    identification.check_overlap(log, design)
    changes = embed_changes(log.prompts, baseline, embedder)
    earlier = _earlier_effects(prior, log.prompts)
    problem = Problem(log, design, queries.x, changes, earlier, bias, groups, folds, seed)
    return Fit(problem, estimators.estimate(problem, estimator), queries.features, embedder)


def _affordable(triplets: Sequence[Triplet], seed: int) -> Sequence[Triplet]:
    """A fit holds arrays of units by prompts. Past `MAX_CELLS`, it takes a sample of the units."""
    prompts = len({row.prompt for row in triplets})
    identification.check_prompts(prompts)
    units = number_units(triplets)
    count = units.max(initial=-1) + 1
    if count * prompts <= MAX_CELLS:
        return triplets
    kept = np.random.default_rng(seed).permutation(count) < MAX_CELLS // prompts
    return list(compress(triplets, kept[units]))


def _earlier_effects(prior: Sequence[Triplet], prompts: list[str]) -> Floats:
    """How far each prompt stood above the mean in the other experiment, shrunk if seldom seen."""
    outcomes: dict[str, list[float]] = {prompt: [] for prompt in prompts}
    mean = fmean(row.outcome for row in prior) if prior else 0.0
    for row in prior:
        outcomes.get(row.prompt, []).append(row.outcome - mean)
    return np.array([sum(seen) / (len(seen) + 5) for seen in outcomes.values()])


@dataclass(frozen=True)
class Fit:
    _problem: Problem
    _estimate: estimators.Estimate
    _features: Features
    _embedder: Embedder

    def effects(self, untried: Sequence[str] = ()) -> Effects:
        """The scorer of the tried prompts, and of these others by their embeddings.

        An untried prompt's effect is a reason to try it, never to serve it: it is never credible.
        """
        problem, posterior = self._problem, self._estimate.posterior
        tried = problem.log.prompts
        new = [prompt for prompt in dict.fromkeys(untried) if prompt not in tried]
        weights, bias = posterior.mean, problem.bias
        if new:
            changes = embed_changes(new, tried[0], self._embedder)
            mixture = problem.transfer(self._estimate.held_out.spec, new, changes)
            weights = np.hstack([weights, weights @ mixture])
            bias = np.append(bias, np.full(len(new), _UNTRIED_MARGIN))
        spread = np.pad(estimators.spread(posterior), ((0, 0), (0, len(new))))
        features = self._features.leading(len(weights) - 1)
        arrays = (np.ascontiguousarray(array, np.float32) for array in (weights, spread, bias))
        marks = (True,) * len(tried) + (False,) * len(new)
        return Effects((*tried, *new), marks, features, *arrays)

    @cached_property
    def report(self) -> Report:
        """Computed on first use."""
        problem, estimate, effects = self._problem, self._estimate, self.effects()
        log, held_out, main = problem.log, estimate.held_out, estimate.posterior.mean[0]
        tau, tau_non_causal = validation.ranking(problem, held_out)
        value, lift, lift_over_best = validation.policy_value(problem, held_out)
        return Report(
            estimator=held_out.spec.estimator,
            features="full" if effects.full else "cheap",
            query_components=held_out.spec.query_components,
            prompt_components=held_out.spec.prompt_components,
            rows=len(log.outcome),
            queries=len(log.queries),
            candidates=estimate.candidates,
            tau=tau,
            tau_non_causal=tau_non_causal,
            value=value,
            lift=lift,
            lift_over_best=lift_over_best,
            best_prompt=log.prompts[(main - problem.bias).argmax()],
            fidelity=estimate.fidelity,
            overlap=explanation.overlap(problem, main),
            segments=explanation.segments(log.queries, effects),
            components=explanation.components(problem, main),
            warnings=identification.warnings(log, problem.design, problem.bias),
        )
