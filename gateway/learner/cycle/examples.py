"""Few-shot examples from the operator's file, crossed with instructions (CPO §4.1.2)."""

import random
from importlib.resources import files

from gateway.config import Config
from gateway.store.learning.experiments import Experiment
from policies import growth
from policies.tree import BASELINE, Variant

SETS = 3
SHOTS = 3
INSTRUCTIONS = 3


def crossed(config: Config, experiment: Experiment) -> list[Variant]:
    """Each set of examples after the baseline, and after the first few variants of the pool."""
    route = config.route(experiment.route)
    if route.examples is None:
        return []
    from gateway.files.examples import read_examples

    examples = read_examples(route.examples)
    random.Random(0).shuffle(examples)
    layout = files("gateway.llm").joinpath("templates/example.txt").read_text().strip()
    shown = [layout.format(query=query, reference=answer) for query, answer in examples]
    blocks = ["\n\n".join(shown[at : at + SHOTS]) for at in range(0, len(shown), SHOTS)][:SETS]
    variants = [Variant.of(block, "append", BASELINE, "examples") for block in blocks]
    for parent in growth.pool(experiment.tree)[:INSTRUCTIONS]:
        texts = (f"{parent.text}\n\n{block}" for block in blocks)
        variants += (Variant.of(text, parent.kind, parent.id, "examples") for text in texts)
    return variants
