"""Principal components of queries (x) and of prompts (z)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from reward.arrays import Floats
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


def from_words(queries: Sequence[str], seed: int) -> Queries:
    """A term that only one query has is left out: it predicts nothing, and may be private."""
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
    counts = counts[:, shared]

    kept = slice(MAX_TERMS)
    tfidf = _tfidf(counts[:, kept], idf[kept])
    axes = _sparse_axes(tfidf, seed)
    x = tfidf @ axes
    table = np.column_stack([idf[kept] ** 2, idf[kept, None] * axes]).astype(np.float32)
    features = WordFeatures(shared[kept], table, x.mean(axis=0).astype(np.float32))
    length = np.log1p(np.diff(starts))[:, None]
    raw = sparse.hstack([_tfidf(counts, idf), length - length.mean()], format="csr")
    return Queries(features, x - x.mean(axis=0), raw)


def _tfidf(counts: sparse.csr_array, idf: Floats) -> sparse.csr_array:
    lengths = np.sqrt(counts @ idf**2)
    return sparse.csr_array(counts * idf / np.maximum(lengths, 1)[:, None])


def _sparse_axes(rows: sparse.csr_array, seed: int) -> Floats:
    """A randomized SVD finds the subspace, within which the exact PCA is cheap."""
    if not rows.nnz:
        return np.zeros((rows.shape[1], 0))
    sample = rows[np.random.default_rng(seed).permutation(rows.shape[0])[:_SAMPLE]]
    rank = min(MAX_COMPONENTS + 1, *sample.shape)
    _, _, basis = randomized_svd(sample, rank, n_iter=2, random_state=seed)
    axes: Floats = basis.T @ principal_axes(sample @ basis.T, MAX_COMPONENTS)
    return axes
