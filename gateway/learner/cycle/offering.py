"""Whether a fit's release is offered to live traffic."""

from gateway.learner.cycle.needs import Needs
from gateway.learner.steps import admission
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case
from gateway.store.learning.experiments import Experiment
from policies.search.admission import MIN_PAIRS
from policies.variants.release import Release
from reward.report import Report
from reward.triplets import is_test_query

AGAIN_AFTER_GROWTH = 1.2


def put_forward(
    job: Job,
    experiment: Experiment,
    release: Release,
    report: Report,
    cases: list[Case],
    needs: Needs,
) -> str:
    """Offer the release if unseen queries speak for it. Returns how it did, if it was tested.

    Replays decide where enough test queries can be replayed, and else the fit's own validation.
    """
    size, verdict = report.rows + 10 * len(cases), ""
    if not (experiment.model and _worth_another_look(job, experiment, size)):
        return ""
    if sum(is_test_query(case.query) for case in cases) >= MIN_PAIRS:
        with needs.within_budget():
            if not (outcome := admission.admit(job, experiment, release)).pairs:
                return "changes no choice"
            verdict = f"scored {outcome}"
    else:
        lift = report.lift_over_best if experiment.rollout.serving else report.lift
        if lift and lift.low > 0:
            verdict = f"gains an estimated {lift.estimate:.2f} on held-out queries"
            with job.change(experiment):
                experiment.rollout.offer(release.number, f"it {verdict}")
    if verdict:
        with job.change(experiment):
            experiment.cycle.tested_on = size
    return verdict


def _worth_another_look(job: Job, experiment: Experiment, size: int) -> bool:
    """A fit on much the same data as the last would only give luck another chance."""
    grown = size >= AGAIN_AFTER_GROWTH * experiment.cycle.tested_on
    return job.asked or grown or job.first_today
