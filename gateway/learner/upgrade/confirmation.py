"""The `admit` job: BudgetAPO's winner is tested on unseen queries, as its own rows flatter it.

It is a run of its own, so that a `budgetapo` run's subject calls are its budget and no more.
"""

import msgspec
from msgspec.structs import replace

from gateway.errors import CausewayError, StoreUnavailable
from gateway.learner.steps import admission
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Replayer
from gateway.learner.upgrade.preparation import source_of
from gateway.learner.upgrade.report import UpgradeReport
from gateway.store.learning import events, experiments, runs
from gateway.store.log import versions
from policies.detection.detector import Upgrade


def run(job: Job) -> UpgradeReport:
    """Test a search's winner on fresh queries, and complete that search's report."""
    store, route, search = job.store, job.run.route, runs.load(job.store, job.run.params["search"])
    report = msgspec.convert(search.result, UpgradeReport)
    try:
        report = _test(job, msgspec.convert(search.params, Upgrade), report)
    except StoreUnavailable:
        raise
    except CausewayError as error:
        conclusion = f"The winner joined the tree, but couldn't be tested: {error}."
        report = replace(report, verdict="not_confirmed", conclusion=conclusion)
    report = replace(report, usd=versions.cost(store, [search.id, job.run.id]))
    runs.finish(store, search.id, result=report)
    events.record(store, route, job.run.model, "upgrade_done", report.conclusion)
    return report


def _test(job: Job, upgrade: Upgrade, report: UpgradeReport) -> UpgradeReport:
    store, route = job.store, job.run.route
    experiment = job.experiment()
    replayer = Replayer(job, source_of(job, experiment, upgrade), experiment.model)
    release = experiments.load_release(store, route, job.run.params["release"])
    result = admission.admit(job, experiment, release, replayer)

    rival = "the release being served" if experiment.rollout.serving else "the baseline"
    if result.admitted:
        conclusion = f"The winner beat {rival}, {result}, and is up for a live test."
    elif result.pairs:
        conclusion = f"Nothing credibly better than {rival} was found: the winner scored {result}."
    else:
        conclusion = f"No unseen query could tell the winner from {rival}, so it isn't offered."
        return replace(report, verdict="not_confirmed", conclusion=conclusion)
    return replace(
        report,
        verdict="admitted" if result.admitted else "not_confirmed",
        conclusion=conclusion,
        before=result.before,
        after=result.after,
        interval=result.interval,
        test_queries=result.pairs,
    )
