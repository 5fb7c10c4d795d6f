"""The real subject and writer, as a BudgetAPO search sees them: capped, screened and resumable.

A search is a function of its seed and of what these two return. So a killed run starts again from
the top, is handed the answers that it has already paid for, and arrives where it was.
"""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from msgspec import Struct

from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Replay, Replayer
from gateway.learner.steps.screen import Screen
from gateway.llm.client import BudgetSpent, CallFailed, Unreachable
from gateway.llm.writer import Writer
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import evidence, replays, runs
from gateway.store.learning.experiments import Experiment
from policies.budgetapo import Failure, Trial
from policies.variants.rules import Draft
from policies.variants.tree import Variant

WRITING_ATTEMPTS = 3

T = TypeVar("T")


class Checkpoint(Struct):
    """The search's inputs, and its answers so far. It holds ids, and none of the users' text."""

    rows: list[str]
    missed: list[str]
    rivals: list[Variant]
    borrowed: bool
    """Rows were so few that test queries had to be used."""
    laps: list[dict[str, str]] = []
    """For each batch sent to the subject, the id of each row's replay."""
    written: list[list[str]] = []
    drafted: list[list[Draft]] = []
    refused: list[str] = []
    release: int | None = None


class Metered:
    """Rows are case ids, and prompts are variants' texts, with "" for the baseline."""

    def __init__(
        self, job: Job, experiment: Experiment, replayer: Replayer, saved: Checkpoint, budget: int
    ) -> None:
        self._job, self._experiment, self._replayer = job, experiment, replayer
        self._cases, self.saved, self._budget = replayer.recall(saved.rows), saved, budget
        self._route = job.config.route(experiment.route)
        self._writer = Writer(replayer.calls, self._route, experiment.template)
        self._screen = Screen(job, experiment)
        self._screen.refused = saved.refused
        scorers = [RouteScorer(job.config, experiment.route).version]
        said = evidence.words(job.store, saved.rows)
        self._said = {row: evidence.scored_by(each, scorers) for row, each in said.items()}
        self._laps = self._writings = 0
        self.replays: list[Replay] = []
        self.cut_short: str | None = None
        """Why calls stopped before the budget did."""

    def variant(self, text: str) -> Variant | None:
        if not text:
            return None
        old = next((rival for rival in self.saved.rivals if rival.text == text), None)
        return old or Variant.of(text, self._route.rewrite, origin="budgetapo")

    def score(self, text: str, rows: Sequence[str]) -> list[Trial]:
        if self._laps == len(self.saved.laps):
            self.saved.laps.append({each.case_id: each.id for each in self._replay(text, rows)})
            self._job.checkpoint(self.saved)
        lap = self.saved.laps[self._laps]
        self._laps += 1
        stored = replays.load(self._job.store, list(lap.values()))
        found = [stored.get(lap.get(row, "")) for row in rows]
        self.replays += filter(None, found)
        return [
            Trial(r.outcome, r.query, r.reply, r.criteria, *self._said[row]) if r else Trial(None)
            for row, r in zip(rows, found, strict=True)
        ]

    def reflect(
        self,
        text: str,
        score: float,
        failures: Sequence[Failure],
        n: int,
        *,
        known: Collection[str],
    ) -> list[str]:
        def write(barred: set[str]) -> tuple[list[str], list[str]]:
            offered = self._writer.reflect(text, score, failures, n, known=barred)
            return offered, [t for t in offered if self._screen.passes(t, self._writer.read)]

        return self._written(self.saved.written, write, known)

    def mend(
        self, text: str, cases: Sequence[Trial], n: int, *, known: Collection[str]
    ) -> list[Draft]:
        def write(barred: set[str]) -> tuple[list[str], list[Draft]]:
            drafts = self._writer.mend(text, self._screen.vet(cases), n, known=barred)
            screened = (self._screen.draft(text, draft, cases) for draft in drafts)
            return [t for d in drafts for t in d.readings], [d for d in screened if d.readings]

        return self._written(self.saved.drafted, write, known)

    def _replay(self, text: str, rows: Sequence[str]) -> list[Replay]:
        """The run's own count is the cap, as it includes calls that a kill left unanswered."""
        job = self._job
        job.require_current(self._experiment)
        spent = runs.load(job.store, job.run.id).subject_calls
        job.progress(f"scoring candidates ({spent} of at most {self._budget})")
        pairs = [(self._cases[row], self.variant(text)) for row in rows if row in self._cases]
        affordable = [] if self.cut_short else pairs[: max(self._budget - spent, 0)]
        try:
            key = f"{job.run.id}:{self._laps}"
            return self._replayer.run(affordable, purpose="budgetapo", key=key)
        except BudgetSpent as reason:
            self.cut_short = str(reason)
            return []

    def _written(
        self,
        answers: list[list[T]],
        write: Callable[[set[str]], tuple[list[str], list[T]]],
        known: Collection[str],
    ) -> list[T]:
        """The next saved answer, else a new one. `write` gives what was offered and what passed.

        The writer is asked again if none of its candidates passes.
        """
        self._writings += 1
        if self._writings <= len(answers):
            return answers[self._writings - 1]
        barred = {*known, *(variant.text for variant in self._experiment.tree.having("rejected"))}
        passed: list[T] = []
        for _ in range(0 if self.cut_short else WRITING_ATTEMPTS):
            self._job.progress("writing candidates")
            try:
                offered, passed = write(barred)
            except Unreachable:
                raise
            except (BudgetSpent, CallFailed) as reason:
                self.saved.refused.append(f"none was written: {reason}")
                break
            if passed or not offered:
                break
            barred.update(offered)
        answers.append(passed)
        self._job.checkpoint(self.saved)
        return passed

    @property
    def flaw(self) -> str | None:
        """What was wrong with the writer's last reply, if nothing in it could be used."""
        return self._writer.flaw
