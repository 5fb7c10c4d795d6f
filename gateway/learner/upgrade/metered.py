"""The real subject and writer, as a BudgetAPO search sees them: capped, screened and resumable.

A search is a function of its seed and of what these two return. So a killed run starts again from
the top, is handed the answers that it has already paid for, and arrives where it was.
"""

from collections.abc import Collection, Sequence

from msgspec import Struct

from gateway.learner.steps.grow import Screen
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Replay, Replayer
from gateway.llm.client import BudgetSpent, CallFailed, Unreachable
from gateway.llm.writer import Writer
from gateway.store.learning import replays, runs
from gateway.store.learning.experiments import Experiment
from policies.budgetapo import Failure, Trial
from policies.tree import Variant

WRITING_ATTEMPTS = 3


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
        return [Trial(r.outcome, r.query, r.reply, r.criteria) if r else Trial(None) for r in found]

    def reflect(
        self,
        text: str,
        score: float,
        failures: Sequence[Failure],
        n: int,
        *,
        known: Collection[str],
    ) -> list[str]:
        if self._writings == len(self.saved.written):
            self.saved.written.append(self._write(text, score, failures, n, known))
            self._job.checkpoint(self.saved)
        self._writings += 1
        return self.saved.written[self._writings - 1]

    def _replay(self, text: str, rows: Sequence[str]) -> list[Replay]:
        """The run's own count is the cap, as it includes calls that a kill left unanswered."""
        job = self._job
        job.experiment(since=self._experiment.since)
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

    def _write(
        self, text: str, score: float, failures: Sequence[Failure], n: int, known: Collection[str]
    ) -> list[str]:
        """Candidates that pass the checks. The writer is asked again if none of its own does."""
        barred = {*known, *(variant.text for variant in self._experiment.tree.having("rejected"))}
        for _ in range(0 if self.cut_short else WRITING_ATTEMPTS):
            try:
                offered = self._writer.reflect(text, score, failures, n, known=barred)
                passed = list(filter(self._passes, offered))
            except Unreachable:
                raise
            except (BudgetSpent, CallFailed) as reason:
                self.saved.refused.append(f"none was written: {reason}")
                break
            if passed or not offered:
                return passed
            barred.update(offered)
        return []

    def _passes(self, text: str) -> bool:
        if problems := self._screen.problems(text):
            self.saved.refused.append("; ".join(problems))
        return not problems
