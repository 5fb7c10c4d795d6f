"""One learning cycle of one experiment: grow the pool, replay, fit, publish, admit."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct

from gateway.experiments import lacks, publishing
from gateway.learner.cycle import examples, fitting, trying
from gateway.learner.steps import admission
from gateway.learner.steps.grow import Grower, ensure_current
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case, Replayer
from gateway.learner.upgrade import detection
from gateway.llm.ledger import BudgetSpent
from gateway.store.learning import experiments, runs, triplets
from gateway.store.learning.experiments import Experiment
from policies import growth
from policies.admission import MIN_PAIRS
from policies.budgetapo import MIN_ROWS
from policies.release import Release
from policies.tree import Variant
from reward.triplets import CannotLearn, is_test_query

if TYPE_CHECKING:
    from reward.model import Fit

MIN_CASES = 20
MIN_OUTCOMES = 20
DRY_CYCLES = 24
"""How long a writer that had nothing new is left alone."""
READMIT_AFTER_GROWTH = 1.2
READMIT_AFTER_SECONDS = 86_400


class Result(Struct, omit_defaults=True):
    summary: str
    release: int | None = None
    triplets: int = 0


def run(job: Job) -> Result:
    return Cycle(job).run()


class Cycle:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.experiment = experiments.load(job.store, job.run.route, job.run.model)
        self.waiting_for: list[str] = []
        self._asked = bool(job.run.params.get("asked"))

    def run(self) -> Result:
        job = self.job
        self._adopt_imports()
        cases = self._replayable()
        if len(cases) >= MIN_ROWS and detection.retry_with_rows(job.store, self.experiment):
            return Result("BudgetAPO goes first: the model changed while rows were too few.")
        with self._within_budget():
            if cases:
                self._replay(cases)
            else:
                self._explore()
        result = self._fit(cases)
        with self._edit() as experiment:
            experiment.waiting_for = "; ".join(dict.fromkeys(self.waiting_for))
        if cases and result.release and job.config.writer.model and job.run.params.get("search"):
            runs.enqueue(job.store, job.run.route, job.run.model, "search")
        return result

    def _adopt_imports(self) -> None:
        """An import that named no model is evidence under whichever the route now asks for."""
        known = set(self.experiment.prompts().values())
        prompts = dict.fromkeys(
            r.prompt for r in triplets.imported(self.job.store, self.experiment)
        )
        with self._edit() as experiment:
            for prompt in prompts:
                if prompt not in known:
                    experiment.tree.add(Variant.of(prompt, "whole", origin="import"))

    def _replayable(self) -> list[Case]:
        """Enough requests to learn from by replay, or none."""
        if not lacks.may_spend(self.job.store, self.job.config, self.experiment):
            return []
        replayer = Replayer(self.job, self.experiment)
        cases = replayer.cases(admission.CASES)
        if len(cases) >= MIN_CASES:
            return cases
        self.waiting_for.append(
            replayer.obstacle()
            or f"rows: {len(cases)} distinct queries can be replayed, and it takes {MIN_CASES}"
        )
        return []

    def _replay(self, cases: list[Case]) -> None:
        if not trying.allowance(self.job):
            raise BudgetSpent("this route's share of daily_calls is spent until midnight UTC")
        queries = [case.query for case in cases if not is_test_query(case.query)]
        self._grow_pool(self.job.config.learning.pool, queries)
        with self._edit() as experiment:
            experiment.rollout.explore([])
        trying.try_variants(self.job, experiment, cases, trying.allowance(self.job))

    def _explore(self) -> None:
        """Where replies are rated but replays can't be scored, try variants on live traffic."""
        job, exploration = self.job, self.experiment.rollout.exploration
        if triplets.rated_without_replay(job.store, job.run.route) < MIN_OUTCOMES:
            return
        self.waiting_for.clear()
        if lacks.may_spend(job.store, job.config, self.experiment):
            untried = len(self.experiment.tree.having("pending"))
            size = len(growth.pool(self.experiment.tree)) + max(0, exploration.wanted - untried)
            with self._within_budget():
                self._grow_pool(min(size, job.config.learning.max_variants), [])
        with self._edit() as experiment:
            experiment.rollout.explore(variant.id for variant in experiment.tree.having("active"))

    def _grow_pool(self, size: int, queries: list[str]) -> None:
        config = self.job.config
        rested_at = self.experiment.writer_dry_at + DRY_CYCLES * config.learning.refit_every
        if config.writer.model and (self._asked or time.time() > rested_at):
            grower = Grower(self.job, self.experiment, queries)
            if not growth.grow_pool(self.experiment.tree, grower.vary, size):
                with self._edit() as experiment:
                    experiment.writer_dry_at = time.time()
        if crossed := examples.crossed(self.job.config, self.experiment):
            with self._edit() as experiment:
                for variant in crossed:
                    experiment.tree.add(variant)

    def _fit(self, cases: list[Case]) -> Result:
        job = self.job
        rows = fitting.gather(job, self.experiment, hold_out=bool(cases))
        try:
            fitted = fitting.fit(job, self.experiment, rows)
        except CannotLearn as reason:
            if rows:
                self.waiting_for.append(str(reason))
            return Result(f"Nothing was fitted: {'; '.join(self.waiting_for) or reason}.")
        release = self._publish(fitted)
        summary = f"Release {release.number} was fitted on {len(rows):,} triplets"
        if verdict := self._put_forward(release, fitted, cases, len(rows)):
            summary += f", and {verdict}"
        elif lift := fitted.report.lift:
            interval = f"{lift.low:.2f} to {lift.high:.2f}"
            summary += f", with a held-out lift of {lift.estimate:.2f} ({interval})"
        return Result(f"{summary}.", release.number, len(rows))

    def _publish(self, fitted: "Fit") -> Release:
        store, superseded = self.job.store, self.experiment.latest_fit
        frozen, report = fitting.freeze(self.experiment, fitted), fitted.report
        with self._edit() as experiment:
            release = experiments.save_release(store, experiment, frozen, report)
            experiment.latest_fit = release.number
        if superseded:
            experiments.discard_release(store, experiment.route, superseded)
        return release

    def _put_forward(self, release: Release, fitted: "Fit", cases: list[Case], rows: int) -> str:
        """Offer the release to live traffic if unseen queries speak for it."""
        job, experiment = self.job, self.experiment
        size = rows + 10 * len(cases)
        if not (experiment.model and self._worth_another_look(size)):
            return ""
        verdict = ""
        if sum(is_test_query(case.query) for case in cases) >= MIN_PAIRS:
            with self._within_budget():
                if not (outcome := admission.admit(job, release)).pairs:
                    return "changes no choice"
                verdict = f"scored {outcome}"
        else:
            report = fitted.report
            lift = report.lift_over_best if experiment.rollout.serving else report.lift
            if lift and lift.low > 0:
                verdict = f"gains an estimated {lift.estimate:.2f} on held-out queries"
                admission.offer(job, experiment, release, f"it {verdict}")
        if verdict:
            with self._edit() as experiment:
                experiment.admission = (time.time(), size)
        return verdict

    def _worth_another_look(self, size: int) -> bool:
        """A fit on much the same data as the last would only give luck another chance."""
        when, last_size = self.experiment.admission
        return (
            self._asked
            or size >= READMIT_AFTER_GROWTH * last_size
            or time.time() > when + READMIT_AFTER_SECONDS
        )

    @contextmanager
    def _edit(self) -> Iterator[Experiment]:
        job = self.job
        with experiments.edit(job.store, job.run.route, job.run.model) as experiment:
            ensure_current(experiment, self.experiment)
            yield experiment
            publishing.publish(job.store, job.config, experiment)
        self.experiment = experiment

    @contextmanager
    def _within_budget(self) -> Iterator[None]:
        """A spent budget ends a step, and the cycle goes on with what was paid for."""
        try:
            yield
        except BudgetSpent as reason:
            self.waiting_for.append(f"budget: {reason}")
