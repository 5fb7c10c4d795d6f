"""How long a scheduled refit takes at the paper's size, and at ten times that.

python -m benchmarks.refit DATA [--paper]

No recorded matrix is that large. So the queries are real, the prompts are pairs of real prompts,
and an outcome is drawn with the mean of two recorded scores as its chance.
"""

import argparse
import resource
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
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


def time_ours(data: Path, embedder: Embedder) -> None:
    small, large = simulate(data, QUERIES), simulate(data, 10 * QUERIES)
    refit(small, embedder)  # fills the embedder's cache
    once = seconds(partial(refit, small, embedder), repeats=3)
    print(f"{len(small):,} triplets: {once:.2f} s")
    tenfold = seconds(partial(refit, large, embedder))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(large):,} triplets: {tenfold:.2f} s, {tenfold / once:.1f} x, {peak:.2f} GiB")
    time_scoring(data, embedder)


def time_paper(data: Path, embedder: Embedder) -> None:
    triplets = simulate(data, QUERIES)
    import_module("econml.dml")
    embedder.embed(list({text for row in triplets for text in (row.query, row.prompt)}))
    print(f"{len(triplets):,} triplets: {seconds(partial(paper, triplets, embedder)):.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a refit on one core.")
    parser.add_argument("data", type=Path, help="the folder of recorded matrices")
    parser.add_argument("--paper", action="store_true", help="time the causal forest instead")
    args = parser.parse_args()
    with threadpool_limits(1):
        (time_paper if args.paper else time_ours)(args.data, SentenceEmbedder())


if __name__ == "__main__":
    main()
