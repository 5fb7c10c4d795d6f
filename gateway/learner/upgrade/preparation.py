"""What BudgetAPO needs before its first call: rows, room in the budget, and the old prompts."""

import random
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from gateway.errors import CausewayError, NotFound
from gateway.experiments import lacks
from gateway.learner.steps import examples
from gateway.learner.steps.admission import CASES
from gateway.learner.steps.job import Job, Postponed
from gateway.learner.steps.replay import Case, Replayer
from gateway.learner.upgrade.metered import Checkpoint
from gateway.llm.ledger import BudgetSpent, Ledger
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.ledger import DAY, day_of
from gateway.store.log import versions
from policies.budgetapo import MIN_ROWS
from policies.detection.detector import Upgrade
from policies.variants.tree import Variant
from reward.triplets import is_test_query

MAX_ROWS = 400
RIVALS = 2
WAITS_FOR_ROWS = 7 * DAY


def source_of(job: Job, experiment: Experiment, upgrade: Upgrade) -> Experiment:
    """Whose log is replayed. A model that has had little or no traffic borrows the old one's."""
    if upgrade.source is None:
        return experiment
    source = experiments.load(job.store, experiment.route, upgrade.source)
    if not job.asked and source.template != experiment.template:
        source.carry_over(experiment.template)  # The prompt changed in the same deploy.
    return source


def require_ready(job: Job) -> None:
    if not job.asked:
        job.require_running_route()
    if lacking := lacks.of_setup(job.config):
        raise CausewayError(f"it needs {lacking[0]}")


def scorable(job: Job, upgrade: Upgrade, replayer: Replayer) -> list[Case]:
    """With too few, a detected change waits for more, while the cycle explores live."""
    if len(cases := replayer.cases(CASES)) >= MIN_ROWS:
        return cases
    few = f"{MIN_ROWS} distinct queries that can be scored, and has {len(cases)}"
    lack = replayer.obstacle() or few
    if not job.asked and time.time() < job.run.created_at + WAITS_FOR_ROWS:
        job.run.params.pop("source", None)  # Only the new model's log will grow.
        raise Postponed(lack, time.time() + max(job.config.learning.refit_every, 1))
    instead = "Variants are tried on live traffic instead"
    if upgrade.source and job.asked:
        instead = "`causeway compare` can set this model against the logged replies without that"
    raise CausewayError(f"it needs {lack}. {instead}")


def require_budget(job: Job, budget: int) -> None:
    """The subject's calls and their scoring must fit today. A detected change can wait a day."""
    route, ledger = job.run.route, Ledger(job.store, job.config)
    needed = budget * (1 + RouteScorer(job.config, route).calls_per_score)
    try:
        ledger.require(job.run, needed)
    except BudgetSpent as reason:
        if job.asked or needed > ledger.most_for_urgent_work():
            raise
        midnight = (day_of(time.time()) + 1) * DAY
        raise Postponed(f"budget, after midnight UTC: {reason}", midnight) from None


def inherit_tree(job: Job, experiment: Experiment, source: Experiment) -> None:
    """The old model's variants come along untried, and people's verdicts on them stand."""
    with job.change(experiment):
        if source.model != experiment.model and source.template == experiment.template:
            experiment.tree.variants = source.tree.variants | experiment.tree.variants
            experiment.tree.revive()


def plan(job: Job, source: Experiment, upgrade: Upgrade, cases: list[Case]) -> Checkpoint:
    """Choose the search's rows, keeping test queries out unless there are too few others."""
    random.Random(job.run.id).shuffle(cases)
    training = [case for case in cases if not is_test_query(case.query)]
    borrowed = len(training) < MIN_ROWS
    rows = {case.id: case for case in (cases if borrowed else training[:MAX_ROWS])}
    wrong = versions.gone_wrong(job.store, source.route, list(rows))
    missed = [row for row in rows if row in wrong]
    rivals = _rivals(job, source, upgrade, rows.values())
    given = [] if upgrade.examples else examples.of_route(job.config, source.route)
    if nearest := upgrade.examples or (given and examples.save(job.store, given)):
        rivals = list(dict.fromkeys([*rivals, Variant.of(nearest, origin="examples")]))
    return Checkpoint(list(rows), missed, rivals, borrowed)


def _rivals(job: Job, old: Experiment, upgrade: Upgrade, cases: Iterable[Case]) -> list[Variant]:
    """The old prompts: a pinned one, and those that the old release picks most often."""
    picks = [old.tree.variants.get(upgrade.old_pin or "")]
    if upgrade.old_release:
        with suppress(NotFound):
            release = experiments.load_release(job.store, old.route, upgrade.old_release)
            chosen = Counter(release.choose(case.query) for case in cases)
            picks += [old.tree.variants.get(v.id) for v, _ in chosen.most_common() if v]
    return list(dict.fromkeys(v for v in picks if v and v.status != "rejected"))[:RIVALS]
