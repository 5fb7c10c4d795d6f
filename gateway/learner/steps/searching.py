"""A search on the real subject and writer: capped, screened and resumable.

A search is a function of its seed and of what these two return. So a killed run starts again from
the top, is handed the answers that it has already paid for, and arrives where it was.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial

from msgspec import Struct

from gateway.errors import CausewayError
from gateway.learner.steps.episodes import with_episodes
from gateway.learner.steps.job import Job
from gateway.learner.steps.proposing import Proposer
from gateway.learner.steps.replay import Case, Replay, Replayer
from gateway.llm.client import BudgetSpent, CallFailed
from gateway.store.learning import evidence, problems, replays, runs
from gateway.store.learning.experiments import Experiment
from gateway.store.log import versions
from policies.budgetapo import Failure, Search, Trial, from_the_best
from policies.search.rule_search import find_rules
from policies.variants.rules import Draft
from policies.variants.tree import BASELINE, Variant
from reward.triplets import is_test_query

MAX_ROWS = 400


class Checkpoint(Struct):
    """A search's inputs, and the writer's answers so far. Rows are case ids."""

    rows: list[str]
    missed: list[str]
    rivals: list[Variant]
    seed: Variant | None = None
    drafted: list[list[Draft]] = []
    refused: list[str] = []

    @classmethod
    def of(
        cls, job: Job, cases: Sequence[Case], seed: Variant | None, rivals: Sequence[Variant] = ()
    ) -> "Checkpoint":
        """No search ever sees a test query, or a case of a dismissed problem."""
        dismissed = problems.dismissed(job.store, [case.id for case in cases])
        rows = [c.id for c in cases if not (is_test_query(c.query) or c.id in dismissed)]
        rows = random.Random(job.run.id).sample(rows, min(len(rows), MAX_ROWS))
        wrong = versions.gone_wrong(job.store, job.run.route, rows)
        return cls(rows, [row for row in rows if row in wrong], list(rivals), seed)


class Searcher:
    """Its prompts are variants' texts, with "" for the baseline."""

    def __init__(
        self, job: Job, experiment: Experiment, replayer: Replayer, saved: Checkpoint, budget: int
    ) -> None:
        self._job, self._experiment, self._replayer = job, experiment, replayer
        self._cases, self.saved, self._budget = replayer.recall(saved.rows), saved, budget
        self._route = job.config.route(experiment.route)
        self.proposer = Proposer(job, experiment, [case.query for case in self._cases.values()])
        self.proposer.screen.refused = saved.refused
        self._paid = defaultdict[tuple[str, str], list[Replay]](list)
        for each in sorted(replays.of_run(job.store, job.run.id), key=lambda r: -r.created_at):
            self._paid[each.case_id, each.variant].append(each)
        self._answers = 0
        self.read: set[str] = set()
        """The queries that the writer has been shown."""
        self.replays: list[Replay] = []
        self.setback: CausewayError | None = None
        """A spent cap, or the writer's last failure."""

    def run(self) -> Search:
        saved, route, rng = self.saved, self._route, random.Random(self._job.run.id)
        task = saved.seed.text if saved.seed else "", saved.rows, self.score, self
        rivals, budget = [rival.text for rival in saved.rivals], self._budget
        if self._job.config.learning.optimizer == "paper":
            found = from_the_best(*task, budget=budget, rng=rng, rivals=rivals)
        else:
            room = route.max_variant_chars if route.rewrite == "append" else None
            found = find_rules(
                *task, budget=budget, rng=rng, rivals=rivals, missed=saved.missed, max_chars=room
            )
        require_outcomes(self.replays, self.setback)
        return found

    def variant(self, text: str) -> Variant | None:
        seed = self.saved.seed
        old = next((v for v in (seed, *self.saved.rivals) if v and v.text == text), None)
        if old or not text:
            return old
        upgrading, parent = self._job.run.kind == "budgetapo", seed.id if seed else BASELINE
        return Variant.of(text, self._route.rewrite, parent, "budgetapo" if upgrading else "search")

    def score(self, text: str, rows: Sequence[str]) -> list[Trial]:
        """The run's own count is the cap, as it includes calls that a kill left unanswered."""
        job, variant = self._job, self.variant(text)
        job.require_current(self._experiment)
        if not (job.asked and job.run.kind == "budgetapo"):
            job.require_running_route()
        spent = runs.load(job.store, job.run.id).subject_calls
        job.progress(f"scoring candidates ({spent} of at most {self._budget})")
        paid = {row: self._paid[row, variant.id if variant else BASELINE] for row in rows}
        due = [(self._cases[row], variant) for row in rows if row in self._cases and not paid[row]]
        done = [earlier.pop() for earlier in paid.values() if earlier]
        try:
            done += self._replayer.run(due[: max(self._budget - spent, 0)], purpose=job.run.kind)
        except BudgetSpent as reason:
            self.setback, self._budget = reason, 0
        self.replays += done
        trials = with_episodes(job.store, job.config, evidence.of_replays(job.store, done))
        return [trials.get(row, Trial(None)) for row in rows]

    def propose(
        self, text: str, cases: Sequence[Trial], n: int, *, known: Collection[str]
    ) -> list[Draft]:
        self.read.update(case.request for case in cases)
        return self._answer(partial(self.proposer.propose, text, cases, n, known=known))

    def reflect(
        self, text: str, score: float, shown: Sequence[Failure], n: int, *, known: Collection[str]
    ) -> list[str]:
        self.read.update(r.query for r in self.replays if r.outcome != 1)
        write = partial(self.proposer.writer.reflect, text, score, shown)
        texts = self.proposer.screened(write, n, known)
        return [d.readings[0] for d in self._answer(lambda: [Draft([t], False) for t in texts])]

    def _answer(self, write: Callable[[], list[Draft]]) -> list[Draft]:
        """The writer's next saved answer, else a new one."""
        answers, self._answers = self.saved.drafted, self._answers + 1
        if self._answers > len(answers):
            try:
                answers.append(write() if self._budget else [])
            except (BudgetSpent, CallFailed) as reason:
                self.setback = reason
                answers.append([])
            self._job.checkpoint(self.saved)
            self.read.update(self.proposer.writer.read)
        return answers[self._answers - 1]


def require_outcomes(done: Sequence[Replay], setback: CausewayError | None = None) -> None:
    if all(replay.outcome is None for replay in done):
        errors = (replay.error for replay in done if replay.error)
        cause = next(errors, "the scorer gave no outcome that could be read")
        raise setback or CausewayError(f"no replay could be scored: {cause}")
