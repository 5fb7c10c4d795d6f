"""The comparison on recorded matrices. The writer deals prompts blind, so this tests choosing."""

import random
from collections.abc import Collection, Iterator, Sequence
from itertools import cycle, islice

from benchmarks.budget.methods import METHODS, Task
from benchmarks.budget.results import Result
from benchmarks.matrices import Matrix
from policies.budgetapo import Failure, Trial

SEARCH_ROWS = 200
"""Queries that a search may use. All the others are its test."""


class Dealer:
    """Deals prompts in a seeded order, whatever it is shown, and starts again when they run out."""

    def __init__(self, prompts: Sequence[str], rng: random.Random) -> None:
        self._deck = cycle(rng.sample(prompts, len(prompts)))

    def reflect(
        self,
        text: str,
        score: float,
        failures: Sequence[Failure],
        n: int,
        *,
        known: Collection[str],
    ) -> list[str]:
        return list(islice(self._deck, n))


class Recording:
    """A subject that looks its outcomes up."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self._columns = dict(zip(matrix.prompts, matrix.scores.T, strict=True))

    def __call__(self, prompt: str, rows: Sequence[int]) -> list[Trial]:
        outcomes, matrix = self._columns[prompt][list(rows)].tolist(), self.matrix
        return [
            Trial(outcome, matrix.queries[row], reference=matrix.references[row])
            for row, outcome in zip(rows, outcomes, strict=True)
        ]

    def task(self, budget: int, run: int) -> Task:
        """The same rows and the same deal for every method and budget of a run."""
        rng = random.Random(f"deal {run}")
        rows = rng.sample(range(len(self.matrix.queries)), SEARCH_ROWS)
        dealer = Dealer(self.matrix.prompts[1:], rng)
        return Task(self.matrix.baseline, rows, self, dealer, budget, run)

    def result(self, task: Task, method: str, best: str) -> Result:
        column = self._columns[best]
        score = (column.sum() - column[list(task.rows)].sum()) / (len(column) - len(task.rows))
        return Result.of(task, method, self.matrix.name, best, float(score))


def compare(matrix: Matrix, runs: int, budgets: Sequence[int]) -> Iterator[Result]:
    recording = Recording(matrix)
    for name, method in METHODS.items():
        for budget in budgets:
            for run in range(runs):
                task = recording.task(budget, run)
                yield recording.result(task, name, method(task))
