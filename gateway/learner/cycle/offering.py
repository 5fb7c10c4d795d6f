"""Putting a fit's release to the test on unseen queries, when that is worth its calls."""

from gateway.experiments import releases
from gateway.learner.cycle.trying import Method
from gateway.learner.steps import admission
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case, Replayer
from gateway.store.learning.experiments import Experiment
from policies.search.admission import Admission
from policies.variants.release import Release
from reward.report import Report

AGAIN_AFTER_GROWTH = 1.2
"""A fit on much the same data as the last would only give luck another chance."""


def test_fit(
    job: Job,
    experiment: Experiment,
    replayer: Replayer,
    release: Release,
    report: Report,
    method: Method,
    cases: list[Case],
) -> str:
    """Returns how it did, as a clause. Cross-validation decides only where nothing is replayed."""
    size, result = report.rows + 10 * len(cases), _cross_validated(experiment, report, method)
    grown = size >= AGAIN_AFTER_GROWTH * experiment.cycle.tested_on
    promising = result.admitted or method is Method.TREE
    if not (experiment.model and promising and (grown or job.asked or job.first_today)):
        return f", and scored {result}" if result.pairs and not cases else ""
    if cases:
        served = releases.served(job.store, job.experiment())
        result = admission.duel(job, replayer, served, release.choose)
        if not result.pairs:
            return ", and changes no choice"
    admission.admit(job, experiment, release, result)
    with job.change(experiment):
        experiment.cycle.tested_on = size
    return f", and scored {result}"


def _cross_validated(experiment: Experiment, report: Report, method: Method) -> Admission:
    """Against the best single prompt, where that is served or has been tested by itself."""
    single = experiment.rollout.serving or method is Method.WINNER
    if not ((lift := report.lift_over_best if single else report.lift) and report.value):
        return Admission()
    after = report.value.estimate
    return Admission(report.queries, after - lift.estimate, after, lift.low, lift.high)
