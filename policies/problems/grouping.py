"""Which causes are one problem. A program's messages go by their form, and people's by meaning."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics.pairwise import cosine_similarity

from reward.arrays import Floats
from reward.embeddings import Embedder

ALIKE, NEAR = 0.14, 0.54
"""Texts are one problem at a mean cosine of `ALIKE` once centred, or of `NEAR` as they are.
`benchmarks/problems.py` chose these."""
JOINS = 0.22
"""One text must be nearer than that to join a settled problem, as it will never leave."""
FEWEST_CASES = 3
"""Of a problem that is in people's words. A program's message is one from its first case."""
FEWEST_FILLERS = 5
"""Messages that differ in a word or two are one with a variable, once there are this many."""


class Stage(IntEnum):
    """How far a later grouping may change a problem that is in people's words."""

    YOUNG = 0
    KNOWN = 1
    """It keeps its id, so it never merges with another that is known. It may still shed causes."""
    SETTLED = 2
    """It keeps its causes too, and only gains more."""


class Cause(NamedTuple):
    """One distinct text, with the number of failures that have it."""

    text: str
    cases: int = 1
    problem: str = ""
    """Where it was put last time, if anywhere."""
    stage: Stage = Stage.YOUNG
    """Of that problem."""


Groups = list[list[int]]
"""Each is a list of places among the causes."""


def by_form(causes: Sequence[Cause]) -> Groups:
    """Group patterns, finding the variables that no digit gives away, such as names of cities."""
    pairs = _bags([f"^ {cause.text} $" for cause in causes], size=2)
    words = _bags([f"^ {cause.text}" for cause in causes], size=1)
    shared = (words @ words.T).toarray()
    differing = np.maximum.outer(shared.diagonal(), shared.diagonal()) - shared
    rare = np.array([cause.cases <= 2 for cause in causes])
    linked = (cosine_similarity(pairs) >= 0.5) & ((differing <= 2) | np.outer(rare, rare))
    families = _groups(range(len(causes)), connected_components(linked, directed=False)[1].tolist())
    return [
        group
        for family in families
        for group in ([family] if len(family) >= FEWEST_FILLERS else [[each] for each in family])
    ]


def by_meaning(causes: Sequence[Cause], embedder: Embedder) -> Groups:
    """Average linkage on embeddings, as far as each problem's stage allows."""
    likeness = _likeness(embedder.embed([cause.text for cause in causes]))
    kept = [place for place, cause in enumerate(causes) if cause.stage is Stage.SETTLED]
    groups, loose = _groups(kept, [causes[place].problem for place in kept]), list[int]()
    pulls = np.array([likeness[group].mean(axis=0) for group in groups])
    for place in sorted(set(range(len(causes))).difference(kept)):
        joins = groups and not causes[place].stage and pulls[:, place].max() >= JOINS
        (groups[pulls[:, place].argmax()] if joins else loose).append(place)
    labels = [0] * len(loose)
    if len(loose) > 1:
        known = np.array([causes[p].problem if causes[p].stage else "" for p in loose])
        apart = (known != known[:, None]) & np.outer(known != "", known != "")
        distances = np.where(apart, len(loose) ** 2, 1 - likeness[np.ix_(loose, loose)])
        linkage = AgglomerativeClustering(
            None, metric="precomputed", linkage="average", distance_threshold=1 - ALIKE
        )
        labels = linkage.fit_predict(distances).tolist()
    found = _groups(loose, labels)
    return groups + [g for g in found if sum(causes[place].cases for place in g) >= FEWEST_CASES]


def identified(causes: Sequence[Cause], groups: Groups, new_id: Callable[[str], str]) -> list[str]:
    """Each cause's problem, or "". An id goes to the group that has most of its cases.

    A young problem's id gives way to any other. A group that inherits none gets
    `new_id` of its commonest text.
    """
    overlaps: Counter[tuple[int, str]] = Counter()
    for number, group in enumerate(groups):
        for cause in (causes[place] for place in group if causes[place].problem):
            overlaps[number, cause.problem] += cause.cases
    ids: dict[int, str] = {}
    young = {cause.problem for cause in causes if not cause.stage}
    for number, problem in sorted(overlaps, key=lambda pair: (pair[1] in young, -overlaps[pair])):
        if number not in ids and problem not in ids.values():
            ids[number] = problem
    found = [""] * len(causes)
    for number, group in enumerate(groups):
        id = ids.get(number) or new_id(max((causes[p].cases, causes[p].text) for p in group)[1])
        for place in group:
            found[place] = id
    return found


def _likeness(vectors: Floats) -> Floats:
    """Centring takes out what all complaints share. Where all are alike, that is their cause."""
    centred = cosine_similarity(vectors - vectors.mean(axis=0))
    return np.asarray(np.maximum(centred, cosine_similarity(vectors) - (NEAR - ALIKE)))


def _bags(texts: list[str], size: int) -> Any:
    """A row for each text, with a 1 for each run of `size` words that it has."""
    counter = CountVectorizer(token_pattern=r"\S+", ngram_range=(size, size), binary=True)
    return counter.fit_transform(texts)


def _groups(places: Collection[int], labels: Sequence[object]) -> Groups:
    found = defaultdict(list)
    for place, label in zip(places, labels, strict=True):
        found[label].append(place)
    return list(found.values())
