"""The other ways to choose a prompt. Each gives a score for every (unseen query, prompt)."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA

from benchmarks.reward.logs import Log
from reward.arrays import Floats
from reward.embeddings import Embedder, embed_changes
from reward.forest import PROMPT_COMPONENTS, QUERY_COMPONENTS, booster, causal_forest


def by_average(log: Log) -> Floats:
    width = len(log.matrix.prompts)
    counts = np.bincount(log.prompts, minlength=width)
    means = np.bincount(log.prompts, log.outcomes, width) / np.maximum(counts, 1)
    return np.tile(means, (len(log.unseen), 1))


def non_causal(log: Log, embedder: Embedder) -> Floats:
    x, z = _components(log, embedder)
    model = booster(0).fit(np.hstack([x[log.queries], z[log.prompts]]), log.outcomes)
    every = np.hstack([np.repeat(x[log.unseen], len(z), axis=0), np.tile(z, (len(log.unseen), 1))])
    return np.asarray(model.predict(every)).reshape(-1, len(z))


def paper(log: Log, embedder: Embedder, cache: Path) -> Floats:
    """The causal forest as published: the argmax of its raw effects, with nothing distilled."""

    def effects() -> Floats:
        x, z = _components(log, embedder)
        theta = causal_forest(x[log.queries], z[log.prompts], log.outcomes, log.queries, seed=0)
        return theta(x[log.unseen]) @ (z - z[0]).T

    rows = np.concatenate([log.queries, log.prompts, log.outcomes, log.unseen])
    return _cached(cache, embedder.name.encode() + rows.tobytes(), effects)


def _components(log: Log, embedder: Embedder) -> tuple[Floats, Floats]:
    queries = embedder.embed(log.matrix.queries)
    prompts = embed_changes(log.matrix.prompts, log.matrix.baseline, embedder)
    seen, tried = np.unique(log.queries), np.unique(log.prompts)
    x = PCA(min(QUERY_COMPONENTS, len(seen) - 1), random_state=0).fit(queries[seen])
    z = PCA(min(PROMPT_COMPONENTS, len(tried) - 1), random_state=0).fit(prompts[tried])
    return x.transform(queries), z.transform(prompts)


class SavedEmbedder:
    """Embeds a matrix's texts once, and keeps them on disk between runs."""

    def __init__(self, embedder: Embedder, queries: Sequence[str], cache: Path) -> None:
        self.name = embedder.name
        self._embedder, self._cache = embedder, cache
        self._vectors = dict(zip(queries, self._saved(queries), strict=True))

    def embed(self, texts: Sequence[str]) -> Floats:
        if new := sorted(set(texts) - self._vectors.keys()):
            self._vectors.update(zip(new, self._saved(new), strict=True))
        return np.array([self._vectors[text] for text in texts])

    def _saved(self, texts: Sequence[str]) -> Floats:
        key = "\0".join([self.name, *texts]).encode()
        return _cached(self._cache, key, lambda: self._embedder.embed(texts))


def _cached(folder: Path, key: bytes, compute: Callable[[], Floats]) -> Floats:
    path = folder / f"{hashlib.sha256(key).hexdigest()[:24]}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(path, compute())
    return np.asarray(np.load(path))
