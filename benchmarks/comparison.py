"""How often a comparison's interval holds the true difference, and how often `--check` errs.

python -m benchmarks.comparison DATA
"""

import itertools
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


def passes(scores: Floats) -> bool:
    return difference(scores.tolist()).standing in ("better", "as_good")


def simulated(rng: np.random.Generator, rate: float, gap: float, queries: int) -> Floats:
    """Each query has a difficulty of its own, and each reply is drawn afresh."""
    ease = np.clip(rate + rng.uniform(-1, 1, queries) * min(rate, 1 - rate) / 2, 0, 1)
    return (rng.random((queries, 2)) < np.column_stack([ease, ease + gap])).astype(float)


def gate(rate: float, gap: float, seeds: int) -> tuple[float, float, float]:
    """A run of `QUERIES`, then one of as many as it asks for, if it does.

    Returns the share of those second runs that pass, of either run, and the median size asked for.
    """
    first, second, sizes = 0, [], []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        found = difference(simulated(rng, rate, gap, QUERIES).tolist())
        first += found.standing in ("better", "as_good")
        if found.needed:
            sizes.append(QUERIES + found.needed)
            second.append(passes(simulated(rng, rate, gap, sizes[-1])))
    return float(np.mean(second)), (first + sum(second)) / seeds, float(np.median(sizes))


def verdicts(matrix: matrices.Matrix) -> tuple[int, int, int, int]:
    """For each ordered pair of prompts over 8 points apart, `--check` as `gate` runs it.

    Returns the runs, the wrong passes, the wrong failures, and those settled by the first queries.
    """
    runs = wrong_passes = wrong_failures = at_once = 0
    for pair in itertools.permutations(range(len(matrix.prompts)), 2):
        scores = matrix.scores[:, pair]
        scores = scores[~np.isnan(scores).any(axis=1)]
        if abs(truth := scores[:, 1].mean() - scores[:, 0].mean()) <= 0.08:
            continue
        for seed in range(20):
            rng = np.random.default_rng(seed)
            found = difference(rng.permutation(scores)[:QUERIES].tolist())
            passed = passes(rng.permutation(scores)[: QUERIES + (found.needed or 0)])
            passed = passed if found.needed else found.standing != "worse"
            runs, at_once = runs + 1, at_once + (not found.needed)
            wrong_passes += passed and truth < 0
            wrong_failures += not passed and truth > 0
    return runs, wrong_passes, wrong_failures, at_once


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
    print("| today's score | 5 points worse: passes | equal: passes when asked | asked for |")
    for rate in (0.5, 0.7, 0.9):
        (_, worse, _), (equal, _, size) = (gate(rate, g, 1000) for g in (-MARGIN, 0))
        print(f"| {rate} | {worse:.1%} | {equal:.1%} | {size:,.0f} |")
    print("| recording | runs | wrong passes | wrong failures | settled at once |")
    for name in ("faithful-cot-gsm8k", "oirl-arith"):
        print("|", name, "|", " | ".join(map(str, verdicts(matrices.load(data, name)))), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
