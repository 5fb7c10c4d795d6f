"""Growing the tree from evidence: the best variant's failures give rules, which accumulate."""

from collections.abc import Iterator, Sequence

from gateway.learner.steps.grow import Grower
from gateway.learner.steps.job import Job
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Experiment
from policies import allocation
from policies.budgetapo import PER_STEP
from policies.search import growth
from policies.variants import rules
from policies.variants.tree import BASELINE, Variant
from reward.triplets import Triplet

LIVE_STEPS = 4


class Mender:
    """Between rounds of replays, gives each new leader children and joins its complement to it."""

    def __init__(self, job: Job, experiment: Experiment, queries: list[str]) -> None:
        self._experiment, self._grower = experiment, Grower(job, experiment, queries)
        self._kind = job.config.route(experiment.route).rewrite
        self._most = 2 * job.config.learning.max_variants  # the search prunes it to the cap
        self._mended: set[str] = set()

    def grow(self, played: Sequence[Triplet]) -> Iterator[Variant]:
        baseline, living = self._experiment.template.text, self._experiment.tree.having("active")
        variants = {v.render(baseline): v for v in living if v.kind == self._kind}
        if not played or len(living) >= self._most:
            return
        levels, best, complement = allocation.front(played, [baseline, *variants])
        if best in self._mended:
            return
        self._mended.add(best)
        self._grower.earned = self._earnings(levels)
        if (leader := variants.get(best)) and complement and self._kind == "append":
            merged = rules.joined(leader.text, variants[complement].text)
            yield from self._grower.adopt(leader, merged)
        if cases := self._grower.evidence(leader):
            yield from self._grower.mend(leader, cases, PER_STEP)

    def _earnings(self, levels: dict[str, float]) -> dict[str, float]:
        """A rule earned what the first variant that had it gained over its parent."""
        tree, prompts = self._experiment.tree, self._experiment.prompts()
        level = {node: levels[prompt] for node, prompt in prompts.items() if prompt in levels}
        earned: dict[str, float] = {}
        for variant in tree:
            if variant.id in level and variant.parent in level:
                for rule in rules.of(variant.text):
                    earned.setdefault(rule, level[variant.id] - level[variant.parent])
        return earned


def for_live_traffic(job: Job, experiment: Experiment) -> None:
    """Put a child of the incumbent at the head of exploration, unless one is there already.

    Ratings are scarce, and a large gain takes fewest to prove. So the child takes in several sets
    of cases before anyone sees it.
    """
    tree, exploration = experiment.tree, experiment.rollout.exploration
    parent = _incumbent(job, experiment)
    root = parent.id if parent else BASELINE
    due = {*exploration.live, *exploration.waiting, *(v.id for v in tree.having("pending"))}
    if any(v.origin == "search" and root in tree.lineage(v.parent) for v in tree if v.id in due):
        return
    grower, line = Grower(job, experiment, []), list[Variant]()
    while len(line) < LIVE_STEPS and (cases := grower.evidence(parent)):
        if line and not any(case.comment or case.reference or case.criteria for case in cases):
            break
        if (parent := next(grower.mend(parent, cases, 1), None)) is None:
            break
        line.append(parent)
    with job.change(experiment):
        tree, exploration = experiment.tree, experiment.rollout.exploration
        for step in line[:-1]:
            tree.mark(step.id, "retired")
        for child in line[-1:]:
            exploration.waiting.insert(0, child.id)
        spent = dict.fromkeys(exploration.finished, 0.0)
        growth.prune(tree, spent, (), tree.lineage(root), job.config.learning.max_variants)


def _incumbent(job: Job, experiment: Experiment) -> Variant | None:
    """The best single variant of the release under test, else of the one being served."""
    number = experiment.rollout.challenger or experiment.rollout.serving
    if number is None:
        return None
    release = experiments.load_release(job.store, experiment.route, number)
    if report := experiments.load_report(job.store, experiment.route, number):
        best = release.by_prompt().get(report.best_prompt)
        return best and experiment.tree.variants.get(best.id)
    return release.variants[0]
