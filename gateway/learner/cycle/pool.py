"""A route's stock of variants: the first ones, the best so far, and the cap on their number."""

import random
from functools import partial

from gateway.experiments import releases
from gateway.learner.cycle.needs import Needs
from gateway.learner.steps import examples
from gateway.learner.steps.job import Job
from gateway.learner.steps.proposing import Proposer
from gateway.learner.steps.replay import Case
from gateway.store.learning import experiments, triplets
from gateway.store.learning.experiments import Experiment
from policies.search import growth
from policies.variants.tree import BASELINE, Variant
from reward.triplets import is_test_query

SETS = 3
SHOTS = 3
INSTRUCTIONS = 3


def adopt_imports(job: Job, experiment: Experiment) -> None:
    """An import that named no model counts under whichever one the route now asks for."""
    known = set(experiment.prompts().values())
    prompts = dict.fromkeys(row.prompt for row in triplets.imported(job.store, experiment))
    with job.change(experiment):
        for prompt in prompts:
            if prompt not in known:
                experiment.tree.add(Variant.of(prompt, "whole", origin="import"))


def grow(job: Job, experiment: Experiment, size: int, cases: list[Case], needs: Needs) -> None:
    """Have the writer fill the pool to `size`, and add the operator's examples."""
    worth_asking = experiment.cycle.writer_flaw is None or job.asked or job.first_today
    if job.config.writer.model and worth_asking:
        proposer = Proposer(job, experiment, [c.query for c in cases if not is_test_query(c.query)])
        with needs.noted():
            vary = partial(proposer.grow, proposer.writer.vary, "pool")
            filled = growth.grow_pool(experiment.tree, vary, size)
            with job.change(experiment):
                experiment.cycle.writer_flaw = None if filled else proposer.writer.flaw or ""
    if flaw := experiment.cycle.writer_flaw:
        needs.add(f"a usable reply from the writer: its last was {flaw}")
    if found := _with_examples(job, experiment):
        with job.change(experiment):
            for variant in found:
                experiment.tree.add(variant)


def best(job: Job, experiment: Experiment, number: int | None = None) -> Variant | None:
    """The variant to add rules to: the best of a release, by default the last to be admitted."""
    rollout, variant = experiment.rollout, None
    if number := number or rollout.queued or rollout.challenger or rollout.serving:
        release = experiments.load_release(job.store, experiment.route, number)
        report = experiments.load_report(job.store, experiment.route, number)
        variant = release.by_prompt().get(report.best_prompt) if report else release.variants[0]
    kind, living = (
        job.config.route(job.run.route).rewrite,
        experiment.tree.having("active", "pending"),
    )
    return next((v for v in living if variant and v.id == variant.id and v.kind == kind), None)


def trim(job: Job, experiment: Experiment) -> None:
    """Where no fit ranks the tree, the oldest variants that are no longer in play make room."""
    with job.change(experiment):
        tree, keep = experiment.tree, [v.id for v in releases.at_stake(job.store, experiment)]
        spare = {variant.id: 0.0 for variant in tree.having("active")}
        growth.prune(tree, spare, (), keep, job.config.learning.max_variants)


def _with_examples(job: Job, experiment: Experiment) -> list[Variant]:
    """Each set of examples after the baseline, and after the pool's first few (CPO §4.1.2).

    The examples that are nearest to each query are one more such set.
    """
    if not (given := examples.of_route(job.config, experiment.route)):
        return []
    nearest = examples.save(job.store, given)
    fair = [each for each in given if not is_test_query(each.query)] or given
    shown = [examples.shown(each) for each in random.Random(0).sample(fair, len(fair))]
    blocks = ["\n\n".join(shown[at : at + SHOTS]) for at in range(0, len(shown), SHOTS)][:SETS]
    blocks.append(nearest)
    variants = [Variant.of(block, "append", BASELINE, "examples") for block in blocks]
    for parent in growth.pool(experiment.tree)[:INSTRUCTIONS]:
        texts = (f"{parent.text}\n\n{block}" for block in blocks)
        variants += (Variant.of(text, parent.kind, parent.id, "examples") for text in texts)
    return variants
