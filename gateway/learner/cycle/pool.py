"""The variants that a route starts with: the writer's, examples from a file, and imports."""

import random

from gateway.learner.cycle.needs import Needs
from gateway.learner.steps import examples
from gateway.learner.steps.grow import Grower
from gateway.learner.steps.job import Job
from gateway.store.learning import triplets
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


def grow(job: Job, experiment: Experiment, size: int, queries: list[str], needs: Needs) -> None:
    """Have the writer fill the pool to `size`, and add the operator's examples."""
    worth_asking = experiment.cycle.writer_flaw is None or job.asked or job.first_today
    if job.config.writer.model and worth_asking:
        grower = Grower(job, experiment, queries)
        filled = growth.grow_pool(experiment.tree, grower.vary, size)
        with job.change(experiment):
            experiment.cycle.writer_flaw = None if filled else grower.writer.flaw or ""
    if flaw := experiment.cycle.writer_flaw:
        needs.add(f"a usable reply from the writer: its last was {flaw}")
    if found := _with_examples(job, experiment):
        with job.change(experiment):
            for variant in found:
                experiment.tree.add(variant)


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
