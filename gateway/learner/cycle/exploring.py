"""Where no replay can be scored, variants are tried on a small share of live traffic."""

from dataclasses import replace

from gateway.experiments import prerequisites
from gateway.learner.cycle import pool, trying
from gateway.learner.cycle.needs import Needs
from gateway.learner.steps.episodes import with_episodes
from gateway.learner.steps.job import Job
from gateway.learner.steps.proposing import Proposer, plant
from gateway.store.learning import evidence, triplets
from gateway.store.learning.experiments import Experiment
from policies.budgetapo import Trial
from policies.search import growth
from policies.variants import rules
from policies.variants.evidence import chosen, lessons
from policies.variants.tree import BASELINE, Variant
from reward.triplets import is_test_query

STEPS = 4


def explore(job: Job, experiment: Experiment, needs: Needs, *, by_reactions: bool) -> None:
    """Once replies that have no reference are scored, a lack of replays holds nothing up.

    But nobody is asked to approve an agent's variant on its reactions alone, before any replay.
    Where people rate an agent, no replay can ever be scored, and they get one at a time.
    """
    if triplets.rated_without_replay(job.store, job.run.route) < triplets.MIN_SCORES:
        return
    agent = trying.is_reviewed_agent(job)
    may_spend = prerequisites.may_spend(job.store, job.config, experiment)
    if agent and by_reactions and may_spend:
        needs.add("or else mode auto, to try variants live without replays")
    else:
        needs.phrases.clear()
        if may_spend and not (agent and experiment.tree.waiting()):
            _propose(job, experiment, needs, agent=agent)
    with job.change(experiment):
        experiment.rollout.explore(variant.id for variant in experiment.tree.having("active"))


def _propose(job: Job, experiment: Experiment, needs: Needs, *, agent: bool) -> None:
    tree = experiment.tree
    wanted = experiment.rollout.exploration.wanted - len(tree.having("pending"))
    size = len(growth.pool(tree)) + max(0, min(wanted, 1) if agent else wanted)
    if job.writes_rules:
        with needs.noted():
            _write_rules(job, experiment)
    if not (agent and experiment.tree.waiting()):
        pool.grow(job, experiment, min(size, job.config.learning.max_variants), [], needs)


def _write_rules(job: Job, experiment: Experiment) -> None:
    """Put a child of the best variant at the head of exploration, unless one is there already.

    Ratings are scarce, and a large gain takes fewest to prove. So the child takes in several sets
    of cases before anyone sees it.
    """
    tree, exploration = experiment.tree, experiment.rollout.exploration
    route, seed = job.config.route(job.run.route), pool.best(job, experiment)
    root, text = (seed.id, seed.text) if seed else (BASELINE, "")
    due = {*exploration.live, *exploration.waiting, *(v.id for v in tree.having("pending"))}
    if any(v.origin == "search" and root in tree.lineage(v.parent) for v in tree if v.id in due):
        return
    inherited = (_live(job, experiment, node) for node in tree.lineage(root)[1:])
    trials = _live(job, experiment, root)
    trials += (each for found in inherited for each in _unlearned(found, text))
    trials = [each for each in trials if not is_test_query(each.request)]
    proposer, known, read = Proposer(job, experiment), [v.text for v in tree], set[str]()
    shown: set[int | None] = set()
    for _ in range(STEPS):
        # Nothing is replayed, so a problem still looks open after the writer has answered it.
        cases = chosen([each for each in trials if each.problem not in shown])
        cases = cases or chosen([replace(each, problem=None) for each in trials])
        shown.update(case.problem for case in cases if case.problem is not None)
        if not cases or (read and not any(lessons(cases))):
            break
        if not (drafts := proposer.propose(text, cases, 1, known=known)):
            break
        read.update(case.request for case in cases)
        child = drafts[0].readings[0 if drafts[0].aimed else -1]
        room = route.max_variant_chars if route.rewrite == "append" else len(child)
        text = rules.fitted(child, room, rules.added(text, child))
        trials = [each for each in _unlearned(trials, text) if each.request not in read]
    if read:
        planted = plant(job, experiment, Variant.of(text, route.rewrite, root, "search"), read)
        with job.change(experiment):
            experiment.rollout.exploration.waiting.insert(0, planted.id)
        pool.trim(job, experiment)


def _live(job: Job, experiment: Experiment, variant: str) -> list[Trial]:
    trials = evidence.live(job.store, experiment, variant)
    return list(with_episodes(job.store, job.config, trials).values())


def _unlearned(trials: list[Trial], text: str) -> list[Trial]:
    return [each for each in trials if not rules.states(text, lessons([each]))]
