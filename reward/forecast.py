"""m(x): the outcome to expect of a query, whichever prompt it gets.

A live test subtracts it, so that easy and hard queries stop passing for noise.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from reward.features import WordFeatures
from reward.importing import ALONE
from reward.triplets import Triplet

PENALTY = 2.0
FEWEST = 50


@dataclass(frozen=True, eq=False)
class Forecast:
    """How far above the usual outcome a query scores."""

    feature: WordFeatures

    def __call__(self, query: str) -> float:
        return float(self.feature(query)[0])

    def to_bytes(self) -> bytes:
        stream = io.BytesIO()
        for array in (self.feature.buckets, self.feature.table, self.feature.center):
            np.save(stream, array, allow_pickle=False)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stream = io.BytesIO(data)
        try:
            return cls(WordFeatures(np.load(stream), np.load(stream), np.load(stream)))
        except EOFError:
            raise ValueError("the forecast is cut short") from None


def fit(triplets: Sequence[Triplet]) -> Forecast | None:
    """Ridge on TF-IDF, of each outcome less its prompt's mean. None with too few rows.

    A query that repeats counts √n times, so that a few popular ones don't set every weight.
    """
    with ALONE:
        from sklearn.linear_model import Ridge

        from reward.components import Terms

    if len(triplets) < FEWEST:
        return None
    outcomes = np.array([row.outcome for row in triplets])
    _, prompt = np.unique([row.prompt for row in triplets], return_inverse=True)
    surprises = outcomes - (np.bincount(prompt, outcomes) / np.bincount(prompt))[prompt]
    numbers: dict[str, int] = {}
    query = [numbers.setdefault(row.query, len(numbers)) for row in triplets]
    repeats = np.bincount(query)
    terms = Terms.of(list(numbers)).commonest()
    if not len(terms.buckets):
        return None
    ridge = Ridge(PENALTY, solver="lsqr", tol=1e-3)
    ridge.fit(terms.tfidf, np.bincount(query, surprises) / repeats, repeats**0.5)
    return Forecast(terms.features(ridge.coef_[:, None]))
