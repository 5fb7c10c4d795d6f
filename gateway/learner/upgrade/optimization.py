"""The `budgetapo` job: search for a model's best prompt, and queue the winner's test."""

import random
from collections import Counter

import msgspec
from msgspec.structs import replace

from gateway.errors import CausewayError, StoreUnavailable
from gateway.learner.steps import grow
from gateway.learner.steps.forecasting import with_forecast
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Replayer
from gateway.learner.upgrade import preparation
from gateway.learner.upgrade.metered import Checkpoint, Metered
from gateway.learner.upgrade.report import ScoredPrompt, UpgradeReport, Verdict
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import events, experiments, runs
from gateway.store.learning.experiments import Experiment
from gateway.store.log import versions
from policies.budgetapo import Candidate, Search, from_the_best
from policies.detection.detector import Upgrade
from policies.search.climbing import climb
from policies.search.racing import race
from policies.variants.release import Release
from policies.variants.tree import BASELINE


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
    if report.verdict != "checking":
        events.record(job.store, job.run.route, job.run.model, "upgrade_done", report.conclusion)
    return report


def _upgrade(job: Job, upgrade: Upgrade) -> UpgradeReport:
    """An upgrade, from the change that `detection` saw to the test that `confirmation` runs."""
    experiment = job.experiment()
    source = preparation.source_of(job, experiment, upgrade)
    replayer, budget = Replayer(job, source, experiment.model), _budget(job, upgrade)
    preparation.require_ready(job)
    if (saved := msgspec.convert(job.run.checkpoint, Checkpoint | None)) is None:
        preparation.inherit_tree(job, experiment, source)
        cases = preparation.scorable(job, upgrade, replayer)
        preparation.require_budget(job, budget)
        job.checkpoint(saved := preparation.plan(job, source, upgrade, cases))

    metered = Metered(job, experiment, replayer, saved, budget)
    found = _search(job, metered, budget)
    version = _served_version(job, experiment, metered)
    verdict, conclusion, test_run = _put_forward(job, experiment, found, metered, version)
    if metered.cut_short:
        conclusion += f" The search ended early: {metered.cut_short}."
    winner, baseline = metered.variant(found.best), experiment.template.text
    return replace(
        _report(job, upgrade, verdict, conclusion),
        new_version=version,
        baseline=baseline,
        prompt=winner.render(baseline) if winner else baseline,
        candidates=[_scored(each, found, metered) for each in found.candidates],
        refused=saved.refused,
        release=saved.release,
        test_run=test_run,
    )


def _search(job: Job, metered: Metered, budget: int) -> Search:
    saved, rng, route = metered.saved, random.Random(job.run.id), job.config.route(job.run.route)
    task, rivals = (saved.rows, metered.score, metered), [rival.text for rival in saved.rivals]
    if job.config.learning.optimizer == "paper":
        return from_the_best("", *task, budget=budget, rng=rng, rivals=rivals)
    if saved.written or not route.evidence:  # a run that began as a race resumes as one
        return race("", *task, budget=budget, rng=rng, rivals=rivals, missed=saved.missed)
    room = route.max_variant_chars if route.rewrite == "append" else None
    return climb(*task, budget=budget, rng=rng, rivals=rivals, missed=saved.missed, max_chars=room)


def _served_version(job: Job, experiment: Experiment, metered: Metered) -> str | None:
    """Replays tell which version answered, which a rehearsal has no other way of knowing."""
    if not any(replay.outcome is not None for replay in metered.replays):
        errors = (replay.error for replay in metered.replays if replay.error)
        raise CausewayError(metered.cut_short or next(errors, "no reply could be scored"))
    served = Counter(replay.model_version for replay in metered.replays if replay.model_version)
    version = next((name for name, _ in served.most_common(1)), experiment.model_version)
    runs.set_model_version(job.store, job.run.id, version)
    with job.change(experiment):
        experiment.model_version = experiment.model_version or version
    return version


def _put_forward(
    job: Job, experiment: Experiment, found: Search, metered: Metered, version: str | None
) -> tuple[Verdict, str, str | None]:
    """Add the winner to the tree and queue its test. Returns a verdict, in words, and that run."""
    saved, where = metered.saved, (job.run.route, job.run.model)
    if (winner := metered.variant(found.best)) is None:
        why = _why(found, metered.flaw)
        return "nothing_better", f"Nothing better than the baseline was found: {why}.", None
    winner = grow.plant(job, experiment, winner, {replay.query for replay in metered.replays})
    joined = f"The winner, {winner.id}, joined the tree"
    if winner.status == "pending":
        return "not_confirmed", f"{joined}, and waits for approval.", None
    if saved.borrowed:
        return "not_confirmed", f"{joined}, but too few queries are left to test it.", None
    if saved.release is None:
        release = with_forecast(job.store, job.config, experiment, Release.fixed(*where, winner))
        saved.release = experiments.save_release(job.store, experiment, release).number
        job.checkpoint(saved)
    params = {"search": job.run.id, "release": saved.release, "since": experiment.known_since}
    params |= {key: job.run.params[key] for key in ("settings", "whole") if key in job.run.params}
    test = runs.enqueue(
        job.store, *where, "admit", model_version=version, params=params, reason=job.run.reason
    )
    return "checking", f"{joined}, and is being tested on unseen queries.", test.id


def _why(found: Search, flaw: str | None) -> str:
    if others := len(found.candidates) - 1:
        return f"none of {others} other prompts beat it"
    if found.candidates[0].score == 1:
        return "it got every query right"
    return "the writer offered no usable candidate" + (
        f", and its reply was {flaw}" if flaw else ""
    )


def _budget(job: Job, upgrade: Upgrade) -> int:
    return upgrade.budget or job.config.learning.upgrade_budget


def _report(job: Job, upgrade: Upgrade, verdict: Verdict, conclusion: str) -> UpgradeReport:
    return UpgradeReport(
        verdict=verdict,
        conclusion=conclusion,
        reason=job.run.reason or "an operator asked for it",
        old_version=upgrade.old_version,
        new_version=job.run.model_version,
        optimizer=job.config.learning.optimizer,
        budget=_budget(job, upgrade),
        scorer=", ".join(RouteScorer(job.config, job.run.route).names),
        usd=versions.cost(job.store, [job.run.id]),
    )


def _scored(candidate: Candidate, found: Search, metered: Metered) -> ScoredPrompt:
    variant = metered.variant(candidate.text)
    return ScoredPrompt(
        variant=variant.id if variant else BASELINE,
        text=candidate.text,
        role="baseline" if variant is None else "old" if candidate.parent is None else "written",
        score=candidate.score,
        rows=candidate.rows,
        spent=candidate.spent,
        kept=candidate.text == found.best,
    )
