"""The `fit` job: one learning cycle of one experiment."""

from gateway.learner.cycle import exploring, fitting, offering, pool, trying
from gateway.learner.cycle.improving import Improver
from gateway.learner.cycle.needs import Needs
from gateway.learner.cycle.trying import Method
from gateway.learner.problems import listing
from gateway.learner.steps.job import Job, Summary
from gateway.learner.steps.replay import Replayer
from gateway.llm.ledger import BudgetSpent
from gateway.scoring.reactions import following
from gateway.store.learning import runs
from reward.triplets import CannotLearn


def run(job: Job) -> Summary:
    """Find and try variants, fit the reward model on the results, and admit what is better."""
    if job.asked:  # No learner may be running, to have read them.
        following.catch_up(job.store, job.config, job.run.route)
    experiment, needs, said = job.experiment(), Needs(), ""
    pool.adopt_imports(job, experiment)
    if job.writes_rules:
        listing.update(job.store, job.config, job.run.route, job.embedder)
    replayer = Replayer(job, experiment)
    method, cases = trying.method(job, experiment, replayer, needs)
    improver = Improver(job, experiment, replayer, cases, needs)

    with needs.noted():
        if trying.only_dismissed(job):
            said = "Nothing was tried, as only dismissed problems remain. "
        elif method is Method.LIVE:
            exploring.explore(job, experiment, needs, by_reactions=replayer.in_hindsight)
        elif (replays := trying.allowance(job, replayer)) <= 0:
            raise BudgetSpent("this route's share of the daily caps is spent until midnight UTC")
        elif method is Method.WINNER:
            said = improver.test_winner(replays)
        else:
            pool.grow(job, experiment, job.config.learning.pool, cases, needs)
            improver.add_to_tree(replays // 2)
            trying.replay_in_rounds(job, experiment, replayer, cases)

    rows = fitting.gather(job, experiment, hold_out=bool(cases))
    try:
        fitted = fitting.fit(job, experiment, rows)
    except CannotLearn as reason:
        if rows and method is not Method.WINNER:
            needs.add(f"outcomes to learn from ({reason})")
        wanted = needs.record(job, experiment)
        return Summary(f"{said}Nothing was fitted: {f'it needs {wanted}' if wanted else reason}.")
    release = fitting.save(job, experiment, fitted)

    said += f"Release {release.number} was fitted on {len(rows):,} triplets"
    with needs.noted():
        said += offering.test_fit(job, experiment, replayer, release, fitted.report, method, cases)
    needs.record(job, experiment)
    if method is Method.TREE and job.searches:
        runs.enqueue(job.store, job.run.route, job.run.model, "search", reason=job.run.reason)
    return Summary(f"{said}.", release.number, len(rows))
