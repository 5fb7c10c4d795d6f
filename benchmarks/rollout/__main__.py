"""Print the tables of docs/benchmarks/rollout.md."""

import argparse
import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path

from benchmarks import matrices
from benchmarks.rollout import forecast, judged
from benchmarks.rollout import scenarios as s
from policies.rollout.tallies import Group
from reward.arrays import Floats

Row = tuple[str, int, str]


def rate(results: Sequence[float]) -> str:
    return f"{statistics.fmean(results):.1%}"


def wait(results: Sequence[float]) -> str:
    """A run that never got there counts as infinitely long."""
    ordered = sorted(results)
    median, slow = (ordered[int(q * len(ordered))] for q in (0.5, 0.9))
    done = statistics.fmean(map(math.isfinite, results))
    return f"{done:.1%}; median {median:,.0f}; 90th percentile {slow:,.0f}"


def loss(results: Sequence[float]) -> str:
    return f"mean {statistics.fmean(results):.2f}; worst {max(results):.2f}"


def measure(
    name: str, runs: int, run: Callable[[int], float], summary: Callable[[Sequence[float]], str]
) -> Row:
    return name, runs, summary([run(seed) for seed in range(runs)])


def promotion(_: Path | None) -> Iterator[Row]:
    yield measure("no better: promoted", 500, s.false_promotion, rate)
    edited = partial(s.false_promotion, edited=True)
    yield measure("no better, with edits and forecasts: promoted", 500, edited, rate)
    late = partial(s.false_promotion, delay=1000)
    yield measure("no better, late feedback: promoted", 200, late, rate)
    yield measure("no better, failures unreported: promoted", 500, s.biased_feedback_promotes, rate)
    for name, options in {
        "10 points better": {},
        "the same, with equal refits": {"refits": 0.1},
        "the same, with useless refits": {"refits": 0.0},
        "the same, 30% rated": {"rated": 0.3},
    }.items():
        yield measure(name, 500, partial(s.scored_to_promote, lift=0.1, **options), wait)
    yield measure("0.05 to 0.45", 500, partial(s.scored_to_promote, lift=0.4, base=0.05), wait)
    yield measure("no better: gives way", 500, s.scored_to_give_way, wait)


def withdrawal(_: Path | None) -> Iterator[Row]:
    for lift, history, runs in ((-0.2, 0, 200), (-0.2, 100_000, 100), (-0.1, 5000, 100)):
        run = partial(s.scored_to_withdraw, lift=lift, history=history)
        yield measure(f"{100 * lift:.0f} points after {history:,}", runs, run, wait)
    yield measure("-20 points after an edit", 500, s.scored_to_withdraw_after_an_edit, wait)
    yield measure("2 points better: withdrawn", 200, s.false_withdrawal, rate)


def standby(_: Path | None) -> Iterator[Row]:
    for rated in (1.0, 0.0):
        kept = [s.gain_kept_after_a_standby(seed, rated) for seed in range(50)]
        yield f"{rated:.0%} rated: gain kept", len(kept), f"{rate(kept)}; worst {min(kept):.1%}"


def harm(_: Path | None) -> Iterator[Row]:
    for explored in (True, False):
        for rated in (1.0, 0.1, 0.02):
            name = f"{'explored' if explored else 'offered'}, {rated:.0%} rated: points lost"
            yield measure(name, 50, partial(s.points_lost, rated=rated, explored=explored), loss)


def gains(_: Path | None) -> Iterator[Row]:
    for points in (20, 10, 5, 3):
        run = partial(s.scored_to_find, lift=points / 100)
        yield measure(f"{points} points better", 200, run, wait)


def traffic(_: Path | None) -> Iterator[Row]:
    for per_day, lift, weekly in (
        (20_000, 0.03, True),
        (20_000, 0.03, False),
        (20_000, 0.05, True),
        (20_000, 0.10, True),
        (200_000, 0.03, True),
        (2_000, 0.10, False),
    ):
        name = f"{per_day:,} a day, {100 * lift:.0f} points, edited weekly: {weekly}: days"
        run = partial(s.days_to_serving, per_day=per_day, lift=lift, edited_weekly=weekly)
        yield measure(
            name, 500 if (per_day, lift, weekly) == (20_000, 0.03, True) else 100, run, wait
        )


def forecasts(data: Path) -> Iterator[Row]:
    for name in matrices.MODELS:
        matrix = matrices.load(data, name)
        waits = [forecast.scored_to_promote(seed, matrix) for seed in range(500)]
        before, after = map(statistics.median, zip(*waits, strict=True))
        yield (
            name,
            len(waits),
            f"median {before:,.0f} without, {after:,.0f} with: {after / before:.2f}",
        )


def judge(data: Path) -> Iterator[Row]:
    def waits(name: str, verdicts: Mapping[Group, Floats], rated: float) -> Row:
        run = partial(judged.ratings_to_serving, verdicts=verdicts, rated=rated)
        return measure(f"{name}, {rated:.0%} rated: ratings to serving", 500, run, wait)

    for rated in (0.01, 0.1):
        yield waits("judge +20, people -15", judged.invented(0.2, -0.15), rated)
    yield waits("both +10", judged.invented(0.1, 0.1), 0.02)
    systems = (judged.DAVINCI, judged.DPR)
    yield waits("DPR over davinci, by exact match", judged.recorded(data, "exact", *systems), 0.1)
    results = [
        judged.interval(seed, judged.recorded(data, "judge", *pair), rated=150)
        for seed, pair in zip(range(500), cycle(judged.pairs(data)), strict=False)
    ]
    saved, covered = map(rate, zip(*results, strict=True))
    yield "GPT-4 as judge", len(results), f"{saved} of ratings saved; {covered} covered"


def thumbs(data: Path | None) -> Iterator[Row]:
    from benchmarks.rollout.thumbs import run
    from gateway.config import Learning
    from reward.embeddings import SentenceEmbedder

    if data is None:
        raise SystemExit("thumbs needs --data, the folder of recorded matrices")
    matrix, embedder = matrices.load(data, "shopdesk"), SentenceEmbedder(Learning().embedder)
    results = [run(seed, matrix, embedder) for seed in range(10)]
    yield "requests to serving", len(results), wait([r.requests_to_serving for r in results])
    for name in ("unseen", "live"):
        ratios = [getattr(result, name) for result in results]
        summary = f"mean {statistics.fmean(ratios):.2f}; worst {min(ratios):.2f}"
        yield f"{name} score over the best single prompt", len(results), summary


def climbing(data: Path) -> Iterator[Row]:
    from benchmarks.rollout.thumbs import points_lost, ratings_to_climb

    climb = partial(ratings_to_climb, matrix=matrices.load(data, "shopdesk"))
    yield measure("ratings to 85% of the best single prompt", 500, climb, wait)
    lost = partial(points_lost, matrix=matrices.load(data, "oirl-arith"))
    yield measure("the baseline is best: points lost", 100, lost, loss)


def watching(_: Path | None) -> Iterator[Row]:
    from benchmarks.rollout.watching import milliseconds

    for rows in (100_000, 1_000_000, 3_000_000):
        for name, took in milliseconds(rows).items():
            yield f"{rows:,} requests, {name}", 1, f"{took:,.0f} ms"


def reaction(_: Path | None) -> Iterator[Row]:
    from benchmarks.rollout.reaction import milliseconds

    times = milliseconds(40)
    summary = f"median {statistics.median(times):.0f} ms; worst {max(times):.0f} ms"
    yield "from an action to the first changed reply", len(times), summary


def main() -> None:
    parts = {
        each.__name__: each
        for each in (
            promotion,
            withdrawal,
            standby,
            harm,
            gains,
            traffic,
            forecasts,
            judge,
            thumbs,
            climbing,
            watching,
            reaction,
        )
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rollout", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of recorded matrices")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for part in arguments.only:
        print(f"\n## {part}\n| case | runs | result |\n|---|---|---|")
        for name, runs, result in parts[part](arguments.data):
            print(f"| {name} | {runs} | {result} |", flush=True)


if __name__ == "__main__":
    main()
