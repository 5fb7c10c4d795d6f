"""Two ideas measured on their own: ordering candidates, and drawing in logged failures."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.budget.methods import Task, advice_only, paper
from benchmarks.budget.recorded import Recording
from benchmarks.budget.results import Result
from benchmarks.matrices import Matrix
from policies.budgetapo import Failure, Trial, Writer
from reward import model
from reward.embeddings import Embedder
from reward.triplets import Triplet

FITS = 10
FITTED_QUERIES = 100


@dataclass
class Ordered:
    """Asks for twice the candidates, and passes on those that the reward model likes best."""

    writer: Writer
    promise: Mapping[str, float]

    def reflect(
        self,
        text: str,
        score: float,
        failures: Sequence[Failure],
        n: int,
        *,
        known: Collection[str],
    ) -> list[str]:
        offered = self.writer.reflect(text, score, failures, 2 * n, known=known)
        return sorted(set(offered) - set(known), key=lambda t: (-self.promise[t], t))[:n]


def ordering(
    old: Matrix, new: Matrix, embedder: Embedder, runs: int, budget: int
) -> Iterator[Result]:
    """The reward model is fitted on the old model's prompts, and the writer deals other ones."""
    for fit in range(FITS):
        rng = random.Random(fit)
        tried = rng.sample(old.prompts[1:], min(len(old.prompts), len(new.prompts) // 2) - 1)
        rows = rng.sample(range(len(old.queries)), FITTED_QUERIES)
        triplets = [
            Triplet(old.queries[row], prompt, old.scores[row, old.prompts.index(prompt)])
            for row in rows
            for prompt in (old.baseline, *tried)
        ]
        deck = [prompt for prompt in new.prompts if prompt not in tried]
        fitted = model.fit(triplets, baseline=old.baseline, embedder=embedder, estimator="pooled")
        effects = fitted.effects(untried=deck[1:])
        means = np.mean([effects.score(old.queries[row])[0] for row in rows], axis=0)
        promise = dict(zip(effects.prompts, means, strict=True))

        columns = [new.prompts.index(prompt) for prompt in deck]
        recording = Recording(replace(new, prompts=deck, scores=new.scores[:, columns]))
        for run in range(fit, runs, FITS):
            blind, ordered = recording.task(budget, run), recording.task(budget, run)
            ordered.writer = Ordered(ordered.writer, promise)
            yield recording.result(blind, "blind", advice_only(blind))
            yield recording.result(ordered, "ordered", advice_only(ordered))


class NearlyPerfect:
    """A simulated task whose seed scores 0.96. A rewrite is its parent plus a random step, which
    is a little worse on average; a reply is right when skill, ease and luck add up to more than 0.
    """

    ROWS = range(600)

    def __init__(self, run: int) -> None:
        self._rng = np.random.default_rng(run)
        self._ease = self._rng.normal(0, 1.8, len(self.ROWS))
        self._skill = {"seed": 4.6}

    def __call__(self, prompt: str, rows: Sequence[int]) -> list[Trial]:
        margins = self._skill[prompt] + self._ease[list(rows)] + self._rng.logistic(size=len(rows))
        return [Trial(float(margin > 0)) for margin in margins]

    def reflect(
        self,
        text: str,
        score: float,
        failures: Sequence[Failure],
        n: int,
        *,
        known: Collection[str],
    ) -> list[str]:
        for step in self._rng.normal(-0.1, 0.6, n):
            self._skill[str(len(self._skill))] = self._skill[text] + step
        return list(self._skill)[-n:]

    def accuracy(self, prompt: str) -> float:
        return float(np.mean(1 / (1 + np.exp(-self._skill[prompt] - self._ease))))


def drawing_in(task: Task) -> str:
    """The search, told which rows the seed got wrong when they were logged."""
    logged = task.subject(task.seed, task.rows)
    missed = [row for row, trial in zip(task.rows, logged, strict=True) if not trial.outcome]
    return advice_only(task, missed)


def perfect_slices(runs: int, budget: int) -> Iterator[Result]:
    methods = {
        "no search": lambda task: task.seed,
        "Algorithm 1": paper,
        "stopping": advice_only,
        "drawing in": drawing_in,
    }
    for name, method in methods.items():
        for run in range(runs):
            world = NearlyPerfect(run)
            task = Task("seed", world.ROWS, world, world, budget, run)
            best = method(task)
            yield Result.of(task, name, "simulated", best, world.accuracy(best))
