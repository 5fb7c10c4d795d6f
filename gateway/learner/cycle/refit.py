"""The `fit` job: one learning cycle of one experiment."""

from gateway.experiments import lacks
from gateway.learner.cycle import fitting, offering, pool, trying
from gateway.learner.cycle.needs import Needs
from gateway.learner.steps import admission
from gateway.learner.steps.job import Job, Summary
from gateway.learner.steps.replay import Case, Replayer
from gateway.store.learning import runs
from gateway.store.learning.experiments import Experiment
from reward.triplets import CannotLearn

MIN_CASES = 20


def run(job: Job) -> Summary:
    """Try variants, fit the reward model on the results, and offer the release to live traffic."""
    experiment, needs = job.experiment(), Needs()
    pool.adopt_imports(job, experiment)
    cases = _replayable(job, experiment, needs)

    if cases:
        trying.by_replay(job, experiment, cases, needs)
    else:
        trying.on_live_traffic(job, experiment, needs)

    rows = fitting.gather(job, experiment, hold_out=bool(cases))
    try:
        fitted = fitting.fit(job, experiment, rows)
    except CannotLearn as reason:
        if rows:
            needs.add(f"outcomes to learn from ({reason})")
        needs.record(job, experiment)
        wanted = experiment.cycle.waiting_for
        return Summary(f"Nothing was fitted: {f'it needs {wanted}' if wanted else reason}.")
    release = fitting.save(job, experiment, fitted)

    verdict = offering.put_forward(job, experiment, release, fitted.report, cases, needs)
    needs.record(job, experiment)
    if cases and job.config.writer.model and job.run.params.get("search"):
        runs.enqueue(job.store, job.run.route, job.run.model, "search", reason=job.run.reason)
    summary = f"Release {release.number} was fitted on {len(rows):,} triplets"
    if verdict:
        summary += f", and {verdict}"
    elif lift := fitted.report.lift:
        interval = f"{lift.low:.2f} to {lift.high:.2f}"
        summary += f", with a held-out lift of {lift.estimate:.2f} ({interval})"
    return Summary(f"{summary}.", release.number, len(rows))


def _replayable(job: Job, experiment: Experiment, needs: Needs) -> list[Case]:
    """Enough requests to learn from by replay, or none."""
    if not lacks.may_spend(job.store, job.config, experiment):
        return []
    replayer = Replayer(job, experiment)
    if len(cases := replayer.cases(admission.CASES)) >= MIN_CASES:
        return cases
    few = f"rows: {len(cases)} distinct queries can be replayed, and it takes {MIN_CASES}"
    needs.add(replayer.obstacle() or few)
    return []
