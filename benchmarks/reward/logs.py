"""The logs that an operator might have, drawn from a complete matrix."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

from benchmarks.matrices import Matrix
from reward.arrays import Floats, Ints
from reward.triplets import Triplet

SPLITS = 5
KINDS = ("complete", "random", "confounded")
COMPLETE_ROWS = 12_000
CONFOUNDING = 2.0


@dataclass(frozen=True)
class Log:
    """Row i is query `queries[i]` under prompt `prompts[i]`; `unseen` queries are in no row."""

    matrix: Matrix
    queries: Ints
    prompts: Ints
    chances: Floats | None
    unseen: Ints

    @property
    def outcomes(self) -> Floats:
        return self.matrix.scores[self.queries, self.prompts]

    def triplets(self) -> list[Triplet]:
        texts = self.matrix.prompts
        return [
            Triplet(
                self.matrix.queries[q],
                texts[p],
                float(self.matrix.scores[q, p]),
                None if self.chances is None else dict(zip(texts, self.chances[q], strict=True)),
            )
            for q, p in zip(self.queries, self.prompts, strict=True)
        ]


def draw(matrix: Matrix, kind: str, split: int, seed: int = 0, rows: int = COMPLETE_ROWS) -> Log:
    """A log of at most `rows` rows, with one fifth of the distinct queries left out."""
    _, text = np.unique(matrix.queries, return_inverse=True)
    fold = np.random.default_rng(seed).permutation(text.max() + 1)[text] % SPLITS
    rng = np.random.default_rng([seed, split])
    seen, unseen = rng.permutation(np.flatnonzero(fold != split)), np.flatnonzero(fold == split)
    width = len(matrix.prompts)
    if kind == "complete":
        seen = seen[: rows // width]
        every = np.tile(np.arange(width), len(seen))
        return Log(matrix, np.repeat(seen, width), every, None, unseen)
    chances = _chances(matrix.scores, CONFOUNDING if kind == "confounded" else 0.0)
    prompts = np.array([rng.choice(width, p=chances[q]) for q in seen[:rows]])
    return Log(matrix, seen[:rows], prompts, chances, unseen)


def _chances(scores: Floats, strength: float) -> Floats:
    """Worse prompts go to easier queries, by their true ease, which the text only hints at."""
    ease, quality = (2 * rankdata(m) / (len(m) + 1) - 1 for m in (scores.mean(1), scores.mean(0)))
    return np.asarray(softmax(-strength * np.outer(ease, quality), axis=1))
