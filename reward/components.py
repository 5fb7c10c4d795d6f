"""Principal components of queries (x) and of prompts (z)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from reward.arrays import Floats, Ints
from reward.embeddings import Embedder
from reward.features import BUCKETS, Features, SentenceFeatures, WordFeatures, clip, hashed_terms

MAX_COMPONENTS = 128
MAX_TERMS = 4096
_SAMPLE = 4000


@dataclass(frozen=True)
class Queries:
    """A row for each distinct query: `x` as `features` gives it, and `raw` before any PCA."""

    features: Features
    x: Floats
    raw: sparse.csr_array | Floats


def principal_axes(rows: Floats, limit: int) -> Floats:
    """Columns in falling order of variance, without the directions in which nothing varies."""
    _, sizes, axes = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    kept: Floats = axes[sizes > 1e-4][:limit].T
    return kept


def from_sentences(queries: Sequence[str], embedder: Embedder, seed: int) -> Queries:
    raw = np.asarray(embedder.embed([clip(query) for query in queries]), np.float64)
    table = principal_axes(np.random.default_rng(seed).permutation(raw)[:_SAMPLE], MAX_COMPONENTS)
    center = raw.mean(axis=0) @ table
    return Queries(SentenceFeatures(embedder, table, center), raw @ table - center, raw)


@dataclass(frozen=True)
class Terms:
    """How often each query holds each hashed term, the commonest terms first.

    A term that only one query has is left out: it predicts nothing, and may be private.
    """

    buckets: Ints
    idf: Floats
    counts: sparse.csr_array
    lengths: Ints

    @classmethod
    def of(cls, queries: Sequence[str]) -> Self:
        terms = [hashed_terms(query) for query in queries]
        starts = np.cumsum([0, *map(len, terms)])
        counts = sparse.csr_array(
            (np.ones(starts[-1]), np.concatenate(terms), starts), shape=(len(queries), BUCKETS)
        )
        counts.sum_duplicates()
        holders = np.bincount(counts.indices, minlength=BUCKETS)
        shared = np.flatnonzero(holders > 1)
        shared = shared[np.argsort(-holders[shared], kind="stable")]
        idf = 1 + np.log(len(queries) / holders[shared])
        return cls(shared, idf, counts[:, shared], np.diff(starts))

    def commonest(self) -> "Terms":
        kept = slice(MAX_TERMS)
        return Terms(self.buckets[kept], self.idf[kept], self.counts[:, kept], self.lengths)

    @cached_property
    def tfidf(self) -> sparse.csr_array:
        norms = np.sqrt(self.counts @ self.idf**2)
        return sparse.csr_array(self.counts * self.idf / np.maximum(norms, 1)[:, None])

    def features(self, axes: Floats) -> WordFeatures:
        """What computes `tfidf @ axes` for any query, centred on these."""
        table = np.column_stack([self.idf**2, self.idf[:, None] * axes]).astype(np.float32)
        center = (self.tfidf @ axes).mean(axis=0).astype(np.float32)
        return WordFeatures(self.buckets, table, center)


def from_words(queries: Sequence[str], seed: int) -> Queries:
    terms = Terms.of(queries)
    common = terms.commonest()
    axes = _sparse_axes(common.tfidf, seed)
    x = common.tfidf @ axes
    length = np.log1p(terms.lengths)[:, None]
    raw = sparse.hstack([terms.tfidf, length - length.mean()], format="csr")
    return Queries(common.features(axes), x - x.mean(axis=0), raw)


def _sparse_axes(rows: sparse.csr_array, seed: int) -> Floats:
    """A randomized SVD finds the subspace, within which the exact PCA is cheap."""
    if not rows.nnz:
        return np.zeros((rows.shape[1], 0))
    sample = rows[np.random.default_rng(seed).permutation(rows.shape[0])[:_SAMPLE]]
    rank = min(MAX_COMPONENTS + 1, *sample.shape)
    _, _, basis = randomized_svd(sample, rank, n_iter=2, random_state=seed)
    axes: Floats = basis.T @ principal_axes(sample @ basis.T, MAX_COMPONENTS)
    return axes
