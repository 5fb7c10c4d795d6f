"""The `budgetapo` job: search for a model's best prompt, and test the winner on unseen queries."""

import dataclasses
from collections import Counter

import msgspec
from msgspec.structs import replace

from gateway.errors import CausewayError, StoreUnavailable
from gateway.experiments import releases
from gateway.learner.steps import admission
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Replayer
from gateway.learner.steps.screen import Screen
from gateway.learner.steps.searching import Checkpoint, Searcher
from gateway.learner.upgrade import preparation
from gateway.learner.upgrade.report import ScoredPrompt, UpgradeReport, Verdict
from gateway.llm.ledger import BudgetSpent
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import events, runs
from gateway.store.learning.experiments import Experiment
from gateway.store.log import versions
from policies.budgetapo import Search
from policies.detection.detector import Upgrade
from policies.search.admission import MIN_PAIRS, Admission
from policies.variants.tree import BASELINE, Variant


def run(job: Job) -> UpgradeReport:
    """A run that can't start or finish fails, but still leaves its report."""
    upgrade = msgspec.convert(job.run.params, Upgrade)
    try:
        report = _upgrade(job, upgrade)
    except StoreUnavailable:
        raise
    except CausewayError as error:
        if runs.load(job.store, job.run.id).subject_calls:
            report = _report(job, upgrade, "stopped", f"BudgetAPO was stopped: {error}.")
        else:
            report = _report(job, upgrade, "not_started", f"BudgetAPO couldn't start: {error}.")
        runs.finish(job.store, job.run.id, result=report, error=report.conclusion)
    events.record(job.store, job.run.route, job.run.model, "upgrade_done", report.conclusion)
    return report


def _upgrade(job: Job, upgrade: Upgrade) -> UpgradeReport:
    """An upgrade, from the change that `detection` saw to the offer of a live test."""
    experiment, budget = job.experiment(), upgrade.budget or job.config.learning.upgrade_budget
    source, template = preparation.source_of(job, experiment, upgrade), experiment.template
    replayer = Replayer(job, source, experiment.model)
    preparation.require_ready(job)
    if (saved := msgspec.convert(job.run.checkpoint, Checkpoint | None)) is None:
        preparation.inherit_tree(job, experiment, source)
        cases = preparation.scorable(job, upgrade, replayer)
        preparation.require_budget(job, replayer, budget)
        saved = Checkpoint.of(job, cases, None, preparation.rivals(job, source, upgrade, cases))
        job.checkpoint(saved)

    searcher = Searcher(job, experiment, replayer, saved, budget)
    found = searcher.run()
    _note_version(job, experiment, searcher)
    report = _report(job, upgrade, "nothing_better", _nothing_better(found, searcher))
    if winner := searcher.variant(found.best):
        screen, test = Screen(job, experiment), _test_run(job)
        if experiment.template != template and not screen.passes(winner.text, []):
            raise CausewayError(f"the baseline was edited, and of the winner {screen.refused[-1]}")
        replayer = Replayer(test, preparation.source_of(job, experiment, upgrade), experiment.model)
        served = releases.served(job.store, job.experiment())
        try:
            result = admission.duel(job, replayer, served, lambda _: winner)
        except BudgetSpent as reason:
            result, searcher.setback = Admission(), reason
        release = admission.admit_winner(job, experiment, winner, result, searcher.read)
        report = _tested(job, upgrade, experiment, winner, result)
        report = replace(report, release=release, test_run=test.run.id)
    return _with_search(report, experiment, found, searcher)


def _test_run(job: Job) -> Job:
    """The test's calls go on a record of their own, so that a run's own are within its budget."""
    return dataclasses.replace(job, run=runs.annex(job.store, job.run, "admit"), holder=None)


def _note_version(job: Job, experiment: Experiment, searcher: Searcher) -> None:
    """Replays tell which version answered, which a rehearsal has no other way of knowing."""
    served = Counter(replay.model_version for replay in searcher.replays if replay.model_version)
    version = next((name for name, _ in served.most_common(1)), experiment.model_version)
    runs.set_model_version(job.store, job.run.id, version)
    with job.change(experiment):
        experiment.model_version = experiment.model_version or version


def _nothing_better(found: Search, searcher: Searcher) -> str:
    flaw = searcher.proposer.writer.flaw
    why = "the writer offered no usable candidate" + (f", and its reply was {flaw}" if flaw else "")
    if others := len(found.candidates) - 1:
        why = f"none of {others} other prompts beat it"
    elif found.candidates[0].score == 1:
        why = "it got every query right"
    return f"Nothing better than the baseline was found: {why}."


def _tested(
    job: Job, upgrade: Upgrade, experiment: Experiment, winner: Variant, result: Admission
) -> UpgradeReport:
    rival = "the release being served" if experiment.rollout.serving else "the baseline"
    if result.pairs < MIN_PAIRS:
        said = f"Too few unseen queries could tell the winner from {rival}, so it isn't offered."
        return _report(job, upgrade, "not_confirmed", said)
    said = f"Nothing credibly better than {rival} was found: the winner scored {result}."
    if result.admitted:
        waits = experiment.tree.variants[winner.id].status == "pending"
        fate = f"waits for approval as {winner.id}" if waits else "is up for a live test"
        said = f"The winner beat {rival}, {result}, and {fate}."
    report = _report(job, upgrade, "admitted" if result.admitted else "not_confirmed", said)
    scores = {"before": result.before, "after": result.after, "test_queries": result.pairs}
    return replace(report, interval=(result.low, result.high), **scores)


def _report(job: Job, upgrade: Upgrade, verdict: Verdict, conclusion: str) -> UpgradeReport:
    return UpgradeReport(
        verdict=verdict,
        conclusion=conclusion,
        reason=job.run.reason or "an operator asked for it",
        old_version=upgrade.old_version,
        new_version=runs.load(job.store, job.run.id).model_version,
        optimizer=job.config.learning.optimizer,
        budget=upgrade.budget or job.config.learning.upgrade_budget,
        scorer=", ".join(RouteScorer(job.config, job.run.route).for_references(job.store).names),
        usd=versions.cost(job.store, [job.run.id, runs.annex_id(job.run, "admit")]),
    )


def _with_search(
    report: UpgradeReport, experiment: Experiment, found: Search, searcher: Searcher
) -> UpgradeReport:
    winner, baseline = searcher.variant(found.best), experiment.template.text
    candidates = [
        ScoredPrompt(
            variant=variant.id if (variant := searcher.variant(each.text)) else BASELINE,
            text=each.text,
            role="baseline" if not each.text else "old" if each.parent is None else "written",
            score=each.score,
            rows=each.rows,
            spent=each.spent,
            kept=each.text == found.best,
        )
        for each in found.candidates
    ]
    setback = f" It was cut short: {searcher.setback}." if searcher.setback else ""
    changes = " ".join({change: None for each in searcher.replays for change in each.rejections})
    return replace(
        report,
        conclusion=report.conclusion + setback + (changes and f" Change the client: {changes}"),
        baseline=baseline,
        prompt=winner.render(baseline) if winner else baseline,
        candidates=candidates,
        refused=searcher.saved.refused,
    )
