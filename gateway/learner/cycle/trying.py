"""How a cycle tries variants, and the replays that it spends on the tree."""

import random
import time
from collections.abc import Sequence
from enum import Enum, auto

from gateway.experiments import prerequisites, publishing
from gateway.learner.cycle.needs import Needs
from gateway.learner.steps import admission
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case, Replayer
from gateway.learner.steps.searching import require_outcomes
from gateway.llm.ledger import Ledger, Work
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import problems, runs, splits, triplets
from gateway.store.learning.experiments import Experiment
from policies import allocation
from policies.search.admission import MAX_PAIRS, MIN_PAIRS
from reward.triplets import MAX_QUERY_CHARS, Triplet, is_test_query

ALL_BUT_STRAYS = 0.95
MIN_CASES = 20
ROUND = 60
RETRY_AFTER_SECONDS = 86_400


class Method(Enum):
    TREE = auto()
    """A whole tree of variants is replayed, so that the fit can choose for each query."""
    WINNER = auto()
    """Only the rule search replays: its outcomes are dear, or a person must read each variant."""
    LIVE = auto()
    """No replay can be scored."""


def method(
    job: Job, experiment: Experiment, replayer: Replayer, needs: Needs
) -> tuple[Method, list[Case]]:
    """With the requests to replay."""
    store = job.store
    if not prerequisites.may_spend(store, job.config, experiment):
        return Method.LIVE, []
    if len(cases := replayer.cases(admission.CASES)) < MIN_CASES:
        few = f"rows: {len(cases)} distinct queries can be replayed, and it takes {MIN_CASES}"
        needs.add(replayer.obstacle() or few)
        return Method.LIVE, []
    sparing = replayer.in_hindsight or is_reviewed_agent(job)
    sparing &= job.config.learning.optimizer != "paper"  # CPO as published needs its tree.
    dismissed = problems.dismissed(store, [case.id for case in cases])
    return Method.WINNER if sparing else Method.TREE, [c for c in cases if c.id not in dismissed]


def is_reviewed_agent(job: Job) -> bool:
    """Whether the route sends tools, and a person has to read each of its variants."""
    mode = publishing.mode(job.store, job.config, job.run.route)
    return mode == "review" and splits.switches(job.store, job.run.route).tools


def only_dismissed(job: Job) -> bool:
    """Whether all that has gone wrong of late is what an operator doesn't want mended."""
    return problems.dismissed_share(job.store, job.run.route) >= ALL_BUT_STRAYS


def allowance(job: Job, replayer: Replayer) -> int:
    """The replays that this cycle may still make. Some are left for admitting the result."""
    route, spent = job.run.route, runs.load(job.store, job.run.id).subject_calls
    calls = Ledger(job.store, job.config).available(route, Work.ROUTINE)
    today = spent + calls // (1 + replayer.calls_per_score)
    return min(job.config.learning.cycle_replays, today - min(2 * MAX_PAIRS, today // 4)) - spent


def replay_in_rounds(
    job: Job, experiment: Experiment, replayer: Replayer, cases: Sequence[Case]
) -> None:
    """Replay training queries under the baseline and the living variants, a round at a time.

    Only as many untried variants join as half of the replays give a first look.
    """
    baseline, rng = experiment.template.text, random.Random(job.run.id)
    by_query = {c.query[:MAX_QUERY_CHARS]: c for c in cases if not is_test_query(c.query)}
    played, failed = played_so_far(job, experiment), failed_lately(job, experiment)
    living = {v.render(baseline): v for v in experiment.tree.having("active", "pending")}
    if sum(is_test_query(case.query) for case in cases) >= MIN_PAIRS:
        explored = []
    else:  # So few can admit nothing, and live traffic has to.
        explored = [variant.id for variant in experiment.tree.having("active")]
    with job.change(experiment):
        experiment.rollout.explore(explored)
    tried = {row.prompt for row in played}
    untried = [prompt for prompt in living if prompt not in tried]
    postponed = untried[max(1, allowance(job, replayer) // (2 * allocation.FIRST_LOOK)) :]
    while plan := allocation.plan_replays(
        played,
        baseline=baseline,
        prompts=[prompt for prompt in living if prompt not in postponed],
        queries=list(by_query),
        calls=min(ROUND, left := allowance(job, replayer)),
        rng=rng,
        failed=failed,
    ):
        job.require_current(experiment)
        job.require_running_route()
        job.progress(f"replaying logged requests (at most {left} more)")
        done = replayer.run([(by_query[q], living.get(p)) for q, p in plan], purpose="fit")
        if not played:
            require_outcomes(done)
        results = list(zip(plan, done, strict=True))
        if not (
            scored := [Triplet(*pair, r.outcome) for pair, r in results if r.outcome is not None]
        ):
            return
        played += scored
        failed |= {pair for pair, replay in results if replay.outcome is None}


def played_so_far(job: Job, experiment: Experiment) -> list[Triplet]:
    rows = triplets.replayed(job.store, experiment, RouteScorer(job.config, job.run.route).version)
    rows += triplets.imported(job.store, experiment)
    return [row for row in rows if not is_test_query(row.query)]


def failed_lately(job: Job, experiment: Experiment) -> set[tuple[str, str]]:
    scorer = RouteScorer(job.config, experiment.route).version
    return triplets.unscored(job.store, experiment, scorer, after=time.time() - RETRY_AFTER_SECONDS)
