"""A fit in terms that an operator can read."""

import re
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from reward.arrays import Floats
from reward.effects import Effects
from reward.estimators import Problem
from reward.features import clip
from reward.report import Component, Overlap, Segment

_SAMPLE = 2000
_SEGMENTS = 8
_COMPONENTS = 3
_EXAMPLES = 3
_EXAMPLE_CHARS = 200
_WORDS = 5
_WORD = re.compile(r"[^\W\d_]{2,30}")


def overlap(problem: Problem, main: Floats) -> list[Overlap]:
    log, chances = problem.log, problem.design.chances
    inverse = 1 / chances[log.unit, log.prompt]
    rows, sums, squares = (np.bincount(log.prompt, inverse**power) for power in (0, 1, 2))
    coverage = (chances > 0.1 * rows / rows.sum()).mean(axis=0)
    effective = sums**2 / squares
    return [
        Overlap(prompt, int(rows[p]), float(coverage[p]), float(effective[p]), float(main[p]))
        for p, prompt in enumerate(log.prompts)
    ]


def segments(queries: Sequence[str], effects: Effects) -> list[Segment]:
    """The most served prompts, each with the queries on which it most exceeds its usual effect."""
    queries = [clip(query) for query in queries[:: len(queries) // _SAMPLE + 1]]
    effect, credible = np.array([effects.score(query) for query in queries]).swapaxes(0, 1)
    chosen = credible.argmax(axis=1)
    shares = np.bincount(chosen) / len(chosen)
    leaders = [p for p in np.argsort(-shares, kind="stable")[:_SEGMENTS] if shares[p]]
    words = _marking_words(queries, np.equal.outer(leaders, chosen).astype(float))
    advantage = effect - effect.mean(axis=1, keepdims=True)
    return [
        Segment(
            prompt=effects.prompts[p],
            share=float(shares[p]),
            effect=float(effect[chosen == p, p].mean()),
            words=marks,
            examples=[
                queries[q][:_EXAMPLE_CHARS] for q in np.argsort(-advantage[:, p]) if chosen[q] == p
            ][:_EXAMPLES],
        )
        for p, marks in zip(leaders, words, strict=True)
    ]


def components(problem: Problem, main: Floats) -> list[Component]:
    prompts, z = problem.log.prompts, problem.z(_COMPONENTS).T
    total = problem.changes.var(axis=0).sum()
    lows, highs = (_marking_words(prompts, sign * z) for sign in (-1, 1))
    return [
        Component(
            share=float(axis.var() / total),
            correlation=float(np.corrcoef(axis, main)[0, 1]) if main.any() else 0.0,
            low_prompt=prompts[axis.argmin()],
            high_prompt=prompts[axis.argmax()],
            low_words=low,
            high_words=high,
        )
        for axis, low, high in zip(z, lows, highs, strict=True)
    ]


def _marking_words(texts: Sequence[str], signals: Floats) -> list[list[str]]:
    """For each signal, the words whose presence in a text correlates most with it."""
    vectorizer = CountVectorizer(
        token_pattern=_WORD.pattern, stop_words="english", binary=True, max_features=5000
    )
    if not any(map(vectorizer.build_analyzer(), texts)):
        return [[] for _ in signals]
    present = vectorizer.fit_transform(texts)
    words, share = vectorizer.get_feature_names_out(), np.ravel(present.mean(axis=0))
    centered = signals - signals.mean(axis=1, keepdims=True)
    # The constant keeps a word that few texts have from winning by chance.
    strengths = centered @ present / np.sqrt(share * (1 - share) + 0.05)
    return [[str(words[w]) for w in np.argsort(-s)[:_WORDS] if s[w] > 1e-6] for s in strengths]
