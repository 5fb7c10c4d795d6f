"""The `budgetapo` job: check the old prompt, search on from the better, and report."""

import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec
from msgspec.structs import replace

from gateway.errors import CausewayError, NotFound, StoreUnavailable
from gateway.experiments import lacks, publishing
from gateway.learner.steps import admission, grow
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case, Replayer
from gateway.learner.upgrade.metered import Checkpoint, Metered
from gateway.learner.upgrade.quote import calls_for
from gateway.learner.upgrade.report import Candidate, UpgradeReport, Verdict
from gateway.llm.ledger import BudgetSpent, Ledger
from gateway.store.learning import events, experiments, runs
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.ledger import DAY, day_of
from gateway.store.log import versions
from policies import budgetapo
from policies.budgetapo import MIN_ROWS, Search, from_the_best
from policies.racing import race
from policies.release import Release
from policies.tree import BASELINE, Variant
from policies.upgrades import Upgrade
from reward.triplets import is_test_query

MAX_ROWS = 400
RIVALS = 2


def run(job: Job) -> UpgradeReport:
    """Search, and report. A run that can't start or finish fails, but still leaves its report."""
    attempt = _Attempt(job)
    try:
        report = attempt.search()
    except StoreUnavailable:
        raise
    except CausewayError as error:
        started = runs.load(job.store, job.run.id).subject_calls > 0
        opening = "BudgetAPO was stopped" if started else "BudgetAPO couldn't start"
        report = attempt.report("stopped" if started else "not_started", f"{opening}: {error}.")
        runs.finish(job.store, job.run.id, result=report, error=report.conclusion)
    if report.verdict != "checking":
        events.record(job.store, job.run.route, job.run.model, "upgrade_done", report.conclusion)
    return report


def source_of(job: Job, experiment: Experiment, upgrade: Upgrade) -> Experiment:
    """A model that the client has only just asked for, or hasn't yet, borrows the old one's log."""
    if upgrade.source is None:
        return experiment
    return experiments.load(job.store, experiment.route, upgrade.source)


class _Attempt:
    def __init__(self, job: Job) -> None:
        self.job, self.store = job, job.store
        self.upgrade = msgspec.convert(job.run.params, Upgrade)
        self.budget = self.upgrade.budget or job.config.learning.upgrade_budget
        self.experiment = experiments.load(job.store, job.run.route, job.run.model)
        self.source = source_of(job, self.experiment, self.upgrade)
        self.replayer = Replayer(job, self.source, job.run.model)
        self.version = self.experiment.model_version

    def search(self) -> UpgradeReport:
        self._check_ready()
        if self.job.run.checkpoint:
            saved = msgspec.convert(self.job.run.checkpoint, Checkpoint)
            cases = self.replayer.recall(saved.rows)
        else:
            saved, cases = self._prepare()
        metered = Metered(self.job, self.experiment, self.replayer, cases, saved, self.budget)
        found = self._optimize(metered, saved)
        self._note_version(metered)
        verdict, conclusion, test_run = self._put_forward(found, metered, saved)
        if metered.cut_short:
            conclusion += f" The search ended early: {metered.cut_short}."
        return replace(
            self.report(verdict, conclusion),
            candidates=[_candidate(each, found, metered) for each in found.candidates],
            refused=saved.refused,
            release=saved.release,
            test_run=test_run,
        )

    def report(self, verdict: Verdict, conclusion: str) -> UpgradeReport:
        return UpgradeReport(
            verdict=verdict,
            conclusion=conclusion,
            reason=self.upgrade.reason or "an operator asked for it",
            old_version=self.upgrade.old_version,
            new_version=self.version,
            optimizer=self.job.config.learning.optimizer,
            budget=self.budget,
            usd=versions.cost(self.store, [self.job.run.id]),
        )

    def _check_ready(self) -> None:
        config, experiment = self.job.config, self.experiment
        if (since := self.upgrade.since) is not None:
            grow.ensure_current(experiment, replace(experiment, since=since))
        if self.upgrade.reason and publishing.suspended(self.store, config, experiment.route):
            raise CausewayError("the route is paused, or only observed")
        if lacking := lacks.of_setup(config):
            raise CausewayError(f"it needs {lacking[0]}")

    def _prepare(self) -> tuple[Checkpoint, dict[str, Case]]:
        """Choose the rows, keeping test queries out unless there are too few others."""
        route, found = self.experiment.route, self.replayer.cases(admission.CASES)
        if len(found) < MIN_ROWS:
            few = f"{MIN_ROWS} distinct queries that can be scored, and has {len(found)}"
            raise self._unscorable(self.replayer.obstacle() or few)
        self._reserve()
        self._inherit_tree()
        random.Random(self.job.run.id).shuffle(found)
        training = [case for case in found if not is_test_query(case.query)]
        borrowed = len(training) < MIN_ROWS
        cases = {case.id: case for case in (found if borrowed else training[:MAX_ROWS])}
        wrong = versions.gone_wrong(self.store, route, list(cases))
        missed = [case_id for case_id in cases if case_id in wrong]
        saved = Checkpoint(list(cases), missed, self._rivals(list(cases.values())), borrowed)
        self.job.checkpoint(saved)
        return saved, cases

    def _unscorable(self, lack: str) -> CausewayError:
        """Hand the route back to the learning cycle, which explores live where it can't replay."""
        with self._edit() as experiment:
            experiment.waiting_for = lack
            experiment.detector.awaiting_rows = self.upgrade if self.upgrade.reason else None
        return CausewayError(f"it needs {lack}. Variants are tried on live traffic instead")

    def _reserve(self) -> None:
        """The subject's calls and their scoring must fit. A detected change can wait a day."""
        run, ledger = self.job.run, Ledger(self.store, self.job.config)
        needed = self.budget * (1 + self.replayer.scorer.calls_per_score)
        wanted = calls_for(self.job.config, run.route, self.budget, pairs=0).total
        try:
            ledger.reserve(run, max(needed, min(wanted, ledger.reservable(run.route))))
        except BudgetSpent as reason:
            if not self.upgrade.reason or needed > self.job.config.learning.daily_calls:
                raise
            with self._edit() as experiment:
                experiment.detector.postponed = ((day_of(time.time()) + 1) * DAY, self.upgrade)
            raise BudgetSpent(f"{reason}. It is tried again after midnight UTC") from None

    def _inherit_tree(self) -> None:
        """The old model's variants come along untried, and people's verdicts on them stand."""
        with self._edit() as experiment:
            if self.upgrade.source is not None and self.source.template == experiment.template:
                experiment.tree.variants = self.source.tree.variants | experiment.tree.variants
                experiment.tree.revive()

    def _rivals(self, cases: Sequence[Case]) -> list[Variant]:
        """The old prompts: a pinned one, and those that the old release picks most often."""
        old = self.source
        picks = [old.tree.variants.get(self.upgrade.old_pin or "")]
        if self.upgrade.old_release:
            with suppress(NotFound):
                release = experiments.load_release(self.store, old.route, self.upgrade.old_release)
                chosen = Counter(release.choose(case.query) for case in cases)
                picks += [old.tree.variants.get(v.id) for v, _ in chosen.most_common() if v]
        return list(dict.fromkeys(v for v in picks if v and v.status != "rejected"))[:RIVALS]

    def _optimize(self, metered: Metered, saved: Checkpoint) -> Search:
        rng, rivals = random.Random(self.job.run.id), [rival.text for rival in saved.rivals]
        task = ("", saved.rows, metered.score, metered)
        if self.job.config.learning.optimizer == "paper":
            return from_the_best(*task, budget=self.budget, rng=rng, rivals=rivals)
        return race(*task, budget=self.budget, rng=rng, rivals=rivals, missed=saved.missed)

    def _note_version(self, metered: Metered) -> None:
        """Replays tell which version answered, which a rehearsal has no other way of knowing."""
        if not any(replay.outcome is not None for replay in metered.replays):
            errors = (replay.error for replay in metered.replays if replay.error)
            raise CausewayError(metered.cut_short or next(errors, "no reply could be scored"))
        served = Counter(replay.model_version for replay in metered.replays if replay.model_version)
        self.version = next((name for name, _ in served.most_common(1)), self.version)
        runs.set_model_version(self.store, self.job.run.id, self.version)
        with self._edit() as experiment:
            experiment.model_version = experiment.model_version or self.version

    def _put_forward(
        self, found: Search, metered: Metered, saved: Checkpoint
    ) -> tuple[Verdict, str, str | None]:
        """Add the winner to the tree, and queue its test."""
        job, winner = self.job, metered.variant(found.best)
        if winner is None:
            return "nothing_better", _why_nothing(found), None
        winner = grow.plant(job, self.experiment, winner)
        joined = f"The winner, {winner.id}, joined the tree"
        if winner.status == "pending":
            return "not_confirmed", f"{joined}, and waits for approval.", None
        if saved.borrowed:
            return "not_confirmed", f"{joined}, but too few queries are left to test it.", None
        if saved.release is None:
            release = Release.fixed(job.run.route, job.run.model, winner)
            saved.release = experiments.save_release(self.store, self.experiment, release).number
            job.checkpoint(saved)
        params = {"search": job.run.id, "release": saved.release, "since": self.experiment.since}
        where = (job.run.route, job.run.model)
        test = runs.enqueue(self.store, *where, "admit", model_version=self.version, params=params)
        return "checking", f"{joined}, and is being tested on unseen queries.", test.id

    @contextmanager
    def _edit(self) -> Iterator[Experiment]:
        with experiments.edit(self.store, self.job.run.route, self.job.run.model) as experiment:
            grow.ensure_current(experiment, self.experiment)
            yield experiment
        self.experiment = experiment


def _why_nothing(found: Search) -> str:
    others = len(found.candidates) - 1
    if others:
        why = f"none of {others} other prompts beat it"
    elif found.candidates[0].score == 1:
        why = "it got every query right"
    else:
        why = "the writer offered no usable candidate"
    return f"Nothing better than the baseline was found: {why}."


def _candidate(scored: budgetapo.Candidate, found: Search, metered: Metered) -> Candidate:
    variant = metered.variant(scored.text)
    return Candidate(
        variant=variant.id if variant else BASELINE,
        text=scored.text,
        role="baseline" if variant is None else "old" if scored.parent is None else "written",
        score=scored.score,
        rows=scored.rows,
        spent=scored.spent,
        kept=scored.text == found.best,
    )
