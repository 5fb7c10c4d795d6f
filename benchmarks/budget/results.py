"""One run's result, and the tables made of many."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Self

from benchmarks.budget.methods import Task


@dataclass(frozen=True, slots=True)
class Result:
    method: str
    budget: int
    matrix: str
    run: int
    score: float
    kept_seed: bool
    calls: int
    writer_calls: int

    @classmethod
    def of(cls, task: Task, method: str, matrix: str, best: str, score: float) -> Self:
        kept = best == task.seed
        return cls(
            method, task.budget, matrix, task.run, score, kept, task.calls, task.writer_calls
        )


def table(results: Sequence[Result]) -> str:
    """A Markdown row for each method and budget."""
    matrices = list(dict.fromkeys(result.matrix for result in results))
    groups: defaultdict[tuple[str, int], list[Result]] = defaultdict(list)
    for result in results:
        groups[result.method, result.budget].append(result)

    measures = ["mean", "seed returned", "calls", "most calls", "over budget", "writer calls"]
    heading = ["method", "budget", *matrices, *measures]
    lines = [heading, ["---"] * len(heading)]
    for (method, budget), group in groups.items():
        scores = [fmean(r.score for r in group if r.matrix == name) for name in matrices]
        lines.append(
            [
                method,
                str(budget),
                *(f"{score:.3f}" for score in [*scores, fmean(scores)]),
                f"{fmean(r.kept_seed for r in group):.0%}",
                f"{fmean(r.calls for r in group):.0f}",
                str(max(r.calls for r in group)),
                f"{fmean(r.calls > budget for r in group):.0%}",
                f"{fmean(r.writer_calls for r in group):.1f}",
            ]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def gap(results: Iterable[Result], ours: tuple[str, int], theirs: tuple[str, int]) -> str:
    """The difference in points, averaged over matrices and paired by run, with a 95% interval."""
    scores: defaultdict[tuple[str, int, int], list[float]] = defaultdict(list)
    for result in results:
        scores[result.method, result.budget, result.run].append(100 * result.score)
    runs = {run for method, budget, run in scores if (method, budget) == theirs}
    gaps = [fmean(scores[*ours, run]) - fmean(scores[*theirs, run]) for run in runs]
    margin = 1.96 * stdev(gaps) / len(gaps) ** 0.5
    return f"{ours[0]} at {ours[1]} - {theirs[0]} at {theirs[1]}: {fmean(gaps):+.2f} ± {margin:.2f}"
