"""The `search` job: CPO's walks on logged queries, refining each node that they reach first."""

import random
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from gateway.learner.cycle import fitting, trying
from gateway.learner.steps.job import Job, Summary
from gateway.learner.steps.proposing import Proposer
from gateway.learner.steps.replay import Replayer
from gateway.llm.ledger import BudgetSpent
from gateway.store.learning.experiments import Experiment
from policies import allocation
from policies.search import growth
from policies.variants.tree import BASELINE
from reward.triplets import Triplet

if TYPE_CHECKING:
    from reward.model import Fit

WALKS = 200


def run(job: Job) -> Summary:
    experiment = job.experiment()
    played = trying.played_so_far(job, experiment)
    if not played or _has_untried(job, experiment, played):
        return Summary("The tree still has variants to try.")
    job.require_running_route()
    if trying.allowance(job, Replayer(job, experiment)) <= 0:
        return Summary("No calls are left today for trying new variants.")
    fitted = fitting.fit(job, experiment, fitting.gather(job, experiment, hold_out=True))
    queries = sorted({row.query for row in played})
    queries = random.Random(job.run.id).sample(queries, min(WALKS, len(queries)))
    known = set(experiment.tree.variants)
    _prune(job, experiment, fitted, played, queries)
    if not known.issubset(experiment.tree.variants):  # the fit has effects for deleted variants
        fitted = fitting.fit(job, experiment, fitting.gather(job, experiment, hold_out=True))

    size, proposer = len(experiment.tree.variants), Proposer(job, experiment, queries)
    refine = partial(proposer.grow, proposer.writer.refine, "search")
    walker = growth.Walker(experiment.tree, refine, _Scores(experiment, fitted).effect)
    with suppress(BudgetSpent):
        leaders = [walker.walk(query)[0] for query in queries]
        if not walker.expanded and job.first_today:
            walker.expand(max(leaders, key=leaders.count))
    with job.change(experiment):
        experiment.tree.expanded.update(walker.expanded)
    added = len(experiment.tree.variants) - size
    return Summary(f"CPO refined {len(walker.expanded)} nodes into {added} new variants.")


class _Scores:
    """Effects over a tree that grows while it is walked."""

    def __init__(self, experiment: Experiment, fitted: "Fit") -> None:
        self._experiment, self._fitted = experiment, fitted
        self._nodes: dict[str, int] = {}

    def effect(self, query: str, node: str) -> float:
        if node not in self._nodes:
            release = fitting.freeze(self._experiment, self._fitted)
            assert release.effects is not None
            self._nodes = {BASELINE: 0} | {v.id: i for i, v in enumerate(release.variants, 1)}
            self._score = lru_cache(maxsize=1)(release.effects.score)
        return float(self._score(query)[0][self._nodes[node]])


def _has_untried(job: Job, experiment: Experiment, played: list[Triplet]) -> bool:
    failed = {prompt for _, prompt in trying.failed_lately(job, experiment)}
    tried, baseline = {row.prompt for row in played} | failed, experiment.template.text
    living = experiment.tree.having("active", "pending")
    return any(variant.render(baseline) not in tried for variant in living)


def _prune(
    job: Job, experiment: Experiment, fitted: "Fit", played: list[Triplet], queries: list[str]
) -> None:
    """Retire the clear losers, and then the weakest, until the tree is under its cap."""
    ids = {prompt: node for node, prompt in experiment.prompts().items()}
    release = fitting.freeze(experiment, fitted)
    chosen = {variant.id for query in queries if (variant := release.choose(query))}
    effects = fitted.effects()
    means = np.mean([effects.score(query)[0] for query in queries], axis=0)
    worth = {ids[prompt]: float(mean) for prompt, mean in zip(effects.prompts, means, strict=True)}
    losers = {ids[p] for p in allocation.losers(played, baseline=experiment.template.text)}
    with job.change(experiment):
        keep = chosen | {experiment.rollout.pinned or BASELINE}
        growth.prune(experiment.tree, worth, losers, keep, job.config.learning.max_variants)
