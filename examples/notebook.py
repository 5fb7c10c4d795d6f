"""Learn which prompt suits which query, with no gateway: `python examples/notebook.py`."""

import random

from policies.allocation import plan_replays
from reward import Effects, SentenceEmbedder, Triplet, fit

BASELINE = "You work in a shop."
DIGITS, SORRY = "Answer with digits only.", "Apologize, then offer a refund."
VARIANTS = [DIGITS, SORRY, "Answer in verse."]
ITEMS = ["lamp", "chair", "mug", "rug", "clock", "desk", "vase", "fan", "pan", "sofa"]
QUERIES = [f"What do {n} {item}s cost?" for item in ITEMS for n in range(2, 8)] + [
    f"My {item} arrived {flaw}."
    for item in ITEMS
    for flaw in ("broken", "late", "wet", "bent", "dirty", "scratched")
]
rng = random.Random(0)


def evaluate(query: str, prompt: str) -> float:
    """A simulation. Here you would call your model and score its reply from 0 to 1."""
    suits = prompt == (DIGITS if "cost" in query else SORRY)
    return float(rng.random() < (0.9 if suits else 0.3))


triplets: list[Triplet] = []
for _ in range(4):
    pairs = plan_replays(
        triplets, baseline=BASELINE, prompts=VARIANTS, queries=QUERIES, calls=80, rng=rng
    )
    triplets += [Triplet(query, prompt, evaluate(query, prompt)) for query, prompt in pairs]

fitted = fit(triplets, baseline=BASELINE, embedder=SentenceEmbedder())
print("Lift over the baseline, on held-out queries:", fitted.report.lift)

saved = fitted.effects().to_bytes()
effects = Effects.from_bytes(saved)
for query in ("What do 7 kettles cost?", "My kettle arrived broken."):
    prompt, effect = effects.choose(query)
    print(f"{query} -> {prompt} ({effect:+.2f})")
