"""The variants that a route starts with: the writer's, examples from a file, and imports."""

import random
import time
from importlib.resources import files

from gateway.config import Config
from gateway.files.reading import Source, read_labelled
from gateway.learner.steps.grow import Grower
from gateway.learner.steps.job import Job
from gateway.store.learning import triplets
from gateway.store.learning.experiments import Experiment
from policies import growth
from policies.tree import BASELINE, Variant

SETS = 3
SHOTS = 3
INSTRUCTIONS = 3
DRY_CYCLES = 24
"""How long a writer that had nothing new is left alone."""


def adopt_imports(job: Job, experiment: Experiment) -> None:
    """An import that named no model counts under whichever one the route now asks for."""
    known = set(experiment.prompts().values())
    prompts = dict.fromkeys(row.prompt for row in triplets.imported(job.store, experiment))
    with job.change(experiment):
        for prompt in prompts:
            if prompt not in known:
                experiment.tree.add(Variant.of(prompt, "whole", origin="import"))


def grow(job: Job, experiment: Experiment, size: int, queries: list[str]) -> None:
    """Have the writer fill the pool to `size`, and add the operator's examples."""
    rested_at = experiment.writer_dry_at + DRY_CYCLES * job.config.learning.refit_every
    writes = job.config.writer.model and (job.asked or time.time() > rested_at)
    if writes and not growth.grow_pool(
        experiment.tree, Grower(job, experiment, queries).vary, size
    ):
        with job.change(experiment):
            experiment.writer_dry_at = time.time()
    if examples := _with_examples(job.config, experiment):
        with job.change(experiment):
            for variant in examples:
                experiment.tree.add(variant)


def _with_examples(config: Config, experiment: Experiment) -> list[Variant]:
    """Each set of examples after the baseline, and after the pool's first few (CPO §4.1.2)."""
    route = config.route(experiment.route)
    if route.examples is None:
        return []
    examples = read_labelled(Source(route.examples)).complete()
    random.Random(0).shuffle(examples)
    layout = files("gateway.llm").joinpath("templates/example.txt").read_text().strip()
    shown = [layout.format(query=query, reference=answer) for query, answer in examples]
    blocks = ["\n\n".join(shown[at : at + SHOTS]) for at in range(0, len(shown), SHOTS)][:SETS]
    variants = [Variant.of(block, "append", BASELINE, "examples") for block in blocks]
    for parent in growth.pool(experiment.tree)[:INSTRUCTIONS]:
        texts = (f"{parent.text}\n\n{block}" for block in blocks)
        variants += (Variant.of(text, parent.kind, parent.id, "examples") for text in texts)
    return variants
