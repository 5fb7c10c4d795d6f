"""How long a scheduled refit takes at the paper's size, and at ten times that.

python -m benchmarks.refit DATA [--skip-paper]

No recorded matrix is that large. So the queries are real, the prompts are pairs of real prompts,
and an outcome is drawn with the mean of two recorded scores as its chance.
"""

import argparse
import resource
import time
from collections.abc import Callable
from functools import partial
from itertools import combinations, islice
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

from benchmarks import matrices
from reward import Effects, Embedder, SentenceEmbedder, Triplet, fit
from reward.forest import causal_forest
from reward.log import Log

QUERIES, PROMPTS = 185, 201


def simulate(data: Path, queries: int) -> list[Triplet]:
    matrix, texts = matrices.load(data, "oirl-arith"), matrices.load(data, "shopdesk").prompts
    rng, width = np.random.default_rng(0), len(matrix.prompts)
    chosen = rng.permutation(len(matrix.queries))[:queries]
    triplets = []
    for a, b in islice(combinations(range(len(texts)), 2), PROMPTS):
        prompt = f"{texts[a]} {texts[b]}"
        right = rng.random(queries) < matrix.scores[chosen][:, [a % width, b % width]].mean(axis=1)
        triplets += [
            Triplet(matrix.queries[q], prompt, float(y)) for q, y in zip(chosen, right, strict=True)
        ]
    return triplets


def refit(triplets: list[Triplet], embedder: Embedder) -> bytes:
    """All that the learner does with a log: search, fit, report and serialize."""
    fitted = fit(triplets, baseline=triplets[0].prompt, embedder=embedder)
    assert fitted.report.rows == len(triplets)
    return fitted.effects().to_bytes()


def paper(triplets: list[Triplet], embedder: Embedder) -> None:
    log = Log.of(triplets, triplets[0].prompt)
    x = PCA(40).fit_transform(embedder.embed(log.queries))
    z = PCA(15).fit_transform(embedder.embed(log.prompts))
    causal_forest(x[log.query], z[log.prompt], log.outcome, log.query, seed=0)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median wall time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def time_scoring(data: Path, embedder: Embedder) -> None:
    matrix = matrices.load(data, "shopdesk")
    triplets = [
        Triplet(matrix.queries[q], matrix.prompts[p], float(score))
        for (q, p), score in np.ndenumerate(matrix.scores)
    ]
    release = refit(triplets, embedder)
    effects, text = Effects.from_bytes(release), " ".join(matrix.queries) * 40
    print(f"{len(effects.prompts)} prompts, {len(effects.features.center)} components: ", end="")
    print(f"{len(release) / 1024:.0f} KiB")
    for size in (200, 1_000_000):
        each = seconds(partial(effects.score, text[:size]), repeats=2000)
        print(f"scoring a query of {size:,} characters: {each * 1e6:.0f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a refit on one core.")
    parser.add_argument("data", type=Path, help="the folder of recorded matrices")
    parser.add_argument("--skip-paper", action="store_true")
    args = parser.parse_args()
    embedder = SentenceEmbedder()
    small, large = simulate(args.data, QUERIES), simulate(args.data, 10 * QUERIES)
    refit(small, embedder)  # fills the embedder's cache
    with threadpool_limits(1):
        ours = seconds(partial(refit, small, embedder), repeats=3)
        print(f"{len(small):,} triplets: {ours:.2f} s", flush=True)
        tenfold = seconds(partial(refit, large, embedder))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{len(large):,} triplets: {tenfold:.2f} s, {tenfold / ours:.1f} x, {peak:.2f} GiB")
        time_scoring(args.data, embedder)
        if not args.skip_paper:
            import econml.dml  # noqa: F401  (its import is not part of a refit)

            embedder.embed(list({text for row in small for text in (row.query, row.prompt)}))
            theirs = seconds(partial(paper, small, embedder))
            print(f"the paper's configuration: {theirs:.1f} s, {theirs / ours:.0f} x ours")


if __name__ == "__main__":
    main()
