"""A shop with known effects: each of two variants helps one kind of query and harms the other."""

import zlib

import numpy as np

from reward import Triplet

BASELINE = "You work in a shop."
DIGITS = f"{BASELINE}\n\nAnswer in digits."
KIND = f"{BASELINE}\n\nBe kind and apologize."
PROMPTS = (BASELINE, DIGITS, KIND)
SUITED = {"sum": (0.4, 0.8, 0.2), "complaint": (0.4, 0.2, 0.8)}
_OPENINGS = {"sum": "what is the total price of", "complaint": "I am upset about my broken"}
_WORDS = [a + b for a in ("ba", "ko", "mi", "ru", "te", "zo") for b in ("lin", "mat", "pod", "ver")]


class BagOfWords:
    """An `Embedder` that needs no model, for tests that are about the estimator."""

    name = "bag of words"

    def embed(self, texts):
        vectors = np.zeros((len(texts), 64))
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.split():
                vector[zlib.crc32(word.encode(errors="replace")) % 64] += 1
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)


def queries(count, seed=0):
    """Pairs of kind and text; the kinds alternate."""
    rng = np.random.default_rng(seed)
    kinds = [("sum", "complaint")[i % 2] for i in range(count)]
    return [(kind, " ".join([_OPENINGS[kind], *rng.choice(_WORDS, 4)])) for kind in kinds]


def replayed(count, rates=SUITED, seed=0, prompts=PROMPTS):
    """Every query under every prompt."""
    rng = np.random.default_rng([seed, 1])
    return [
        Triplet(query, prompt, float(rng.random() < rate))
        for kind, query in queries(count, seed)
        for prompt, rate in zip(prompts, rates[kind], strict=True)
    ]


def logged(count, rates, chances, *, stated, seed=0):
    """One prompt for each query, drawn with chances that depend on its kind."""
    rng = np.random.default_rng([seed, 2])
    rows = []
    for kind, query in queries(count, seed):
        p = rng.choice(len(PROMPTS), p=chances[kind])
        known = dict(zip(PROMPTS, chances[kind], strict=True)) if stated else None
        rows.append(Triplet(query, PROMPTS[p], float(rng.random() < rates[kind][p]), known))
    return rows


def mean_effects(effects, kind=None):
    """Over fresh queries, in the order of PROMPTS."""
    scores = [effects.score(text)[0] for k, text in queries(100, seed=99) if kind in (None, k)]
    return np.mean(scores, axis=0)[[effects.prompts.index(prompt) for prompt in PROMPTS]]


def choices(effects, kind=None):
    return [effects.choose(text)[0] for k, text in queries(100, seed=99) if kind in (None, k)]
