"""Which rules are aimed at which problem, and what has become of each."""

import time

from gateway.experiments import releases
from gateway.store.learning import experiments, problems
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.problems import Rule, RuleStatus
from gateway.store.protocol import Store
from policies.variants import rules
from policies.variants.tree import Variant
from reward.embeddings import Embedder

COMPARED = 10
"""Of each problem's patterns."""


def aim(store: Store, route: str, embedder: Embedder) -> None:
    """A rule is aimed at the problem that it is nearest to, of those that its writer had read."""
    known = {problem.id: problem for problem in problems.of_route(store, route)}
    aimed = {rule.text for problem in known.values() for rule in problem.standing.rules}
    for experiment in experiments.find(store, route) if known else ():
        new = {v.id: found for v in experiment.tree if (found := _added(experiment, v, aimed))}
        for variant, read in problems.read_by(store, route, new).items():
            for text in (rule for rule in new[variant] if rule not in aimed):
                problem = known[_nearest(text, read, embedder)]
                problem.standing.rules.append(Rule(text, variant, experiment.model, time.time()))
                problems.save(store, problem)
                aimed.add(text)


def statuses(store: Store, experiment: Experiment) -> dict[str, RuleStatus]:
    """How far each rule has got, by the furthest variant that has it."""
    tree, playing = experiment.tree, releases.in_play(store, experiment)
    exploring = [variant for variant in tree if variant.id in experiment.rollout.exploration.live]
    stages: list[tuple[RuleStatus, list[Variant]]] = [
        ("untested", tree.having("active")),
        ("waiting", tree.having("pending", "held")),
        ("testing", playing.get(experiment.rollout.challenger or 0, []) + exploring),
        ("served", playing.get(experiment.rollout.serving or 0, []) + tree.having("adopted")),
    ]
    return {rule: status for status, each in stages for v in each for rule in rules.of(v.text)}


def _added(experiment: Experiment, variant: Variant, aimed: set[str]) -> list[str]:
    if variant.origin not in ("search", "budgetapo"):
        return []
    parent = experiment.tree.variants.get(variant.parent)
    before = f"{experiment.template.text}\n{parent.text if parent else ''}"
    return [rule for rule in rules.added(before, variant.text) if rule not in aimed]


def _nearest(rule: str, read: dict[str, list[str]], embedder: Embedder) -> str:
    if len(read) == 1:
        return next(iter(read))
    [vector] = embedder.embed([rule])
    return max(read, key=lambda id: float((embedder.embed(read[id][:COMPARED]) @ vector).mean()))
