"""How often a comparison's interval holds the true difference, on real models' recorded scores.

python -m benchmarks.comparison DATA
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks import matrices
from policies.search.comparison import MARGIN, difference
from reward.arrays import Floats

SEEDS, QUERIES = 500, 100
VERSIONS = (
    ("code-davinci-001", "code-davinci-002"),
    ("text-davinci-002", "text-davinci-003"),
    ("gpt-3.5-turbo", "gpt-4"),
)


def pairs(data: Path) -> Iterator[tuple[str, Floats]]:
    """Each as scores of shape (queries, 2)."""
    rows = pq.read_table(data / "gsm8k-two-models/rows.parquet").to_pylist()
    scores = {(row["query"], row["model"]): row["score"] for row in rows}
    queries, models = (sorted({row[key] for row in rows}) for key in ("query", "model"))
    yield "gsm8k-two-models", np.array([[scores[q, m] for m in models] for q in queries])
    for versions in VERSIONS:
        old, new = (matrices.load(data, "faithful-cot-gsm8k", model) for model in versions)
        for p, prompt in enumerate(old.prompts):
            if prompt in new.prompts:
                both = old.scores[:, p], new.scores[:, new.prompts.index(prompt)]
                yield " and ".join(versions), np.column_stack(both)


def measure(scores: Floats) -> tuple[float, float, float]:
    """The true difference, the share of intervals that hold it, and the share called as good."""
    truth = float(scores[:, 1].mean() - scores[:, 0].mean())
    draws = (np.random.default_rng(seed).choice(scores, QUERIES) for seed in range(SEEDS))
    found = [difference(draw.tolist()) for draw in draws]
    covered = sum(each.low <= truth <= each.high for each in found)
    good = sum(each.standing in ("better", "as_good") for each in found)
    return truth, covered / SEEDS, good / SEEDS


def main(data: Path) -> None:
    results: dict[str, list[tuple[float, float, float]]] = {}
    for name, scores in pairs(data):
        results.setdefault(name, []).extend(map(measure, (scores, scores[:, ::-1])))
    print("| models | cases | gaps, in points | covered: mean, least | called as good, at most |")
    for name, found in results.items():
        gaps, covered, _ = (np.abs(column) for column in zip(*found, strict=True))
        worse = [good for truth, _, good in found if truth <= -MARGIN]
        print(
            f"| {name} | {len(found)} | {100 * gaps.min():.1f} to {100 * gaps.max():.1f} "
            f"| {covered.mean():.1%}, {covered.min():.1%} "
            f"| {max(worse, default=0):.1%} in {len(worse)} cases |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
