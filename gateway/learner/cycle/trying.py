"""Trying variants: by replay where a fresh reply can be scored, else on live traffic."""

import random
import time
from collections.abc import Sequence

from gateway.errors import CausewayError
from gateway.experiments import lacks
from gateway.learner.cycle import fitting, mending, pool
from gateway.learner.cycle.needs import Needs
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case, Replayer
from gateway.llm.ledger import BudgetSpent, Ledger, Work
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import experiments, triplets
from gateway.store.learning.experiments import Experiment
from policies import allocation
from policies.search import growth
from policies.search.admission import MAX_PAIRS
from policies.variants.tree import Variant
from reward.triplets import MAX_QUERY_CHARS, Triplet, is_test_query

MIN_OUTCOMES = 20
ROUND = 60
RETRY_AFTER_SECONDS = 86_400

_NO_OUTCOME = "the scorer gave no outcome that could be read"


def by_replay(job: Job, experiment: Experiment, cases: list[Case], needs: Needs) -> None:
    with needs.within_budget():
        if not allowance(job):
            raise BudgetSpent("this route's share of the daily caps is spent until midnight UTC")
        queries = [case.query for case in cases if not is_test_query(case.query)]
        with needs.writing():
            pool.grow(job, experiment, job.config.learning.pool, queries, needs)
        with job.change(experiment):
            experiment.rollout.explore([])
        _replay_in_rounds(job, experiment, cases, needs)


def on_live_traffic(job: Job, experiment: Experiment, needs: Needs) -> None:
    """Once people rate replies that have no reference, a lack of replays holds nothing up."""
    if triplets.rated_without_replay(job.store, job.run.route) < MIN_OUTCOMES:
        return
    needs.phrases.clear()
    if lacks.may_spend(job.store, job.config, experiment):
        wanted = experiment.rollout.exploration.wanted - len(experiment.tree.having("pending"))
        size = len(growth.pool(experiment.tree)) + max(0, wanted)
        with needs.within_budget(), needs.writing():
            if job.may_mend:
                with needs.writing():
                    mending.for_live_traffic(job, experiment)
            pool.grow(job, experiment, min(size, job.config.learning.max_variants), [], needs)
    with job.change(experiment):
        experiment.rollout.explore(variant.id for variant in experiment.tree.having("active"))


def allowance(job: Job, spent: int = 0) -> int:
    """The replays that this cycle may spend on its fit. Some are left for admitting the result."""
    learning, route = job.config.learning, job.run.route
    calls = Ledger(job.store, job.config).available(route, Work.ROUTINE)
    replays = spent + calls // (1 + RouteScorer(job.config, route).calls_per_score)
    return min(learning.cycle_replays, replays - min(2 * MAX_PAIRS, replays // 4))


def _replay_in_rounds(
    job: Job, experiment: Experiment, cases: Sequence[Case], needs: Needs
) -> None:
    """Replay training queries under the baseline and the living variants, a round at a time."""
    baseline, replays = experiment.template.text, allowance(job)
    by_query = {c.query[:MAX_QUERY_CHARS]: c for c in cases if not is_test_query(c.query)}
    replayer, rng = Replayer(job, experiment), random.Random(job.run.id)
    played, failed = played_so_far(job, experiment), failed_lately(job, experiment)
    contenders = _contenders(job, experiment, played, replays)
    mender, spent = mending.Mender(job, experiment, list(by_query)), 0
    while plan := allocation.plan_replays(
        played,
        baseline=baseline,
        prompts=list(contenders),
        queries=list(by_query),
        calls=min(ROUND, replays - spent),
        rng=rng,
        failed=failed,
    ):
        job.require_current(experiment)
        job.require_running_route()
        job.progress(f"replaying logged requests ({spent} of at most {replays})")
        pairs = [(by_query[query], contenders.get(prompt)) for query, prompt in plan]
        results = list(zip(plan, replayer.run(pairs, purpose="fit"), strict=True))
        scored = [Triplet(*pair, r.outcome) for pair, r in results if r.outcome is not None]
        if not (scored or played):
            errors = (replay.error for _, replay in results if replay.error)
            raise CausewayError(f"no replay could be scored: {next(errors, _NO_OUTCOME)}")
        if not scored:
            return
        played += scored
        failed |= {pair for pair, replay in results if replay.outcome is None}
        spent += len(plan)
        replays = min(replays, allowance(job, spent))  # By now their price is known.
        if job.may_mend and replays - spent >= ROUND / 2:
            with needs.writing():
                contenders |= {child.render(baseline): child for child in mender.grow(played)}


def played_so_far(job: Job, experiment: Experiment) -> list[Triplet]:
    scorer = RouteScorer(job.config, experiment.route).version
    rows = triplets.replayed(job.store, experiment, scorer) + triplets.imported(
        job.store, experiment
    )
    return [row for row in rows if not is_test_query(row.query)]


def failed_lately(job: Job, experiment: Experiment) -> set[tuple[str, str]]:
    scorer = RouteScorer(job.config, experiment.route).version
    return triplets.unscored(job.store, experiment, scorer, after=time.time() - RETRY_AFTER_SECONDS)


def _contenders(
    job: Job, experiment: Experiment, played: list[Triplet], replays: int
) -> dict[str, Variant]:
    """The tried variants, and as many untried ones as half of the replays give a first look.

    The untried go in the order of the effect that the last fit predicted for them.
    """
    baseline, tried = experiment.template.text, {row.prompt for row in played}
    living = {v.render(baseline): v for v in experiment.tree.having("active", "pending")}
    promise = _predicted(job, experiment, list({row.query for row in played})[:100])
    untried = sorted((p for p in living if p not in tried), key=lambda p: -promise.get(p, 0.0))
    postponed = untried[max(1, replays // (2 * allocation.FIRST_LOOK)) :]
    return {prompt: variant for prompt, variant in living.items() if prompt not in postponed}


def _predicted(job: Job, experiment: Experiment, queries: list[str]) -> dict[str, float]:
    if experiment.cycle.latest_fit is None:
        return {}
    effects = experiments.load_release(
        job.store, experiment.route, experiment.cycle.latest_fit
    ).effects
    return fitting.mean_effects(effects, queries) if effects and queries else {}
