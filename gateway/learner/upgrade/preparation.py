"""What BudgetAPO needs before its first call: rows, room in the budget, and the old prompts."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from gateway.errors import CausewayError, NotFound
from gateway.experiments import prerequisites
from gateway.learner.steps import examples
from gateway.learner.steps.admission import CASES
from gateway.learner.steps.job import Job, Postponed
from gateway.learner.steps.replay import Case, Replayer
from gateway.llm.ledger import BudgetSpent, Ledger
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.ledger import DAY, midnight_after
from policies.budgetapo import MIN_ROWS
from policies.detection.detector import Upgrade
from policies.variants.tree import Variant
from reward.triplets import is_test_query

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
    if lacking := prerequisites.unmet(job.config):
        raise CausewayError(f"it needs {lacking[0]}")


def shortage(job: Job, replayer: Replayer, cases: Sequence[Case]) -> str | None:
    """What a search needs, if these cases are too few for one."""
    paper = job.config.learning.optimizer == "paper"
    if (usable := sum(not (paper and is_test_query(c.query)) for c in cases)) >= MIN_ROWS:
        return None
    aside = " besides its test queries" if paper else ""
    few = f"{MIN_ROWS} distinct queries that can be scored{aside}, and has {usable}"
    return replayer.obstacle() or few


def scorable(job: Job, upgrade: Upgrade, replayer: Replayer) -> list[Case]:
    """With too few, a detected change waits for more, while the cycle explores live."""
    cases = replayer.cases(CASES)
    if not (lack := shortage(job, replayer, cases)):
        return cases
    if not job.asked and time.time() < job.run.created_at + WAITS_FOR_ROWS:
        job.run.params.pop("source", None)  # Only the new model's log will grow.
        raise Postponed(lack, time.time() + max(job.config.learning.refit_every, 1))
    instead = "Variants are tried on live traffic instead"
    if upgrade.source and job.asked:
        instead = "`causeway compare` can set this model against the logged replies without that"
    raise CausewayError(f"it needs {lack}. {instead}")


def require_budget(job: Job, replayer: Replayer, budget: int) -> None:
    """The subject's calls and their scoring must fit today. A detected change can wait a day."""
    ledger = Ledger(job.store, job.config)
    needed = budget * (1 + replayer.calls_per_score)
    try:
        ledger.require(job.run, needed)
    except BudgetSpent as reason:
        if job.asked or needed > ledger.most_for_urgent_work():
            raise
        midnight = midnight_after(time.time())
        raise Postponed(f"budget, after midnight UTC: {reason}", midnight) from None


def inherit_tree(job: Job, experiment: Experiment, source: Experiment) -> None:
    """The old model's variants come along untried, and people's verdicts on them stand."""
    with job.change(experiment):
        if source.model != experiment.model and source.template == experiment.template:
            experiment.tree.variants = source.tree.variants | experiment.tree.variants
            experiment.tree.revive()


def rivals(job: Job, old: Experiment, upgrade: Upgrade, cases: Iterable[Case]) -> list[Variant]:
    """A pinned prompt, those that the old release picks most often, and the nearest examples."""
    picks = [old.tree.variants.get(upgrade.old_pin or "")]
    if upgrade.old_release:
        with suppress(NotFound):
            release = experiments.load_release(job.store, old.route, upgrade.old_release)
            chosen = Counter(release.choose(case.query) for case in cases)
            picks += [old.tree.variants.get(v.id) for v, _ in chosen.most_common() if v]
    kind = job.config.route(old.route).rewrite  # The search may add rules to any of them.
    usable = (v for v in picks if v and v.kind == kind and v.status not in ("rejected", "held"))
    found = list(dict.fromkeys(usable))[:RIVALS]
    given = [] if upgrade.examples else examples.of_route(job.config, old.route)
    nearest = upgrade.examples or (given and examples.save(job.store, given))
    return [*found, Variant.of(nearest, origin="examples")] if nearest else found
