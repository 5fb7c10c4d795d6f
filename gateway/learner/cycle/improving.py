"""A cycle's rule search, which goes on from the best variant so far."""

import msgspec

from gateway.learner.cycle import pool
from gateway.learner.cycle.needs import Needs
from gateway.learner.steps import admission
from gateway.learner.steps.job import Job
from gateway.learner.steps.proposing import plant
from gateway.learner.steps.replay import Case, Replayer
from gateway.learner.steps.searching import Checkpoint, Searcher
from gateway.store.learning.experiments import Experiment
from policies.search.rule_search import OPENING
from policies.variants.tree import Variant

WINNER_REPLAYS = 150


def add_to_tree(
    job: Job,
    experiment: Experiment,
    replayer: Replayer,
    cases: list[Case],
    budget: int,
    needs: Needs,
) -> None:
    """The winner joins the tree. So does general advice, which may be best for some queries."""
    if not (job.writes_rules and budget > 2 * OPENING):
        return
    seed = pool.best(job, experiment, experiment.cycle.latest_fit)
    searcher, best = _search(job, experiment, replayer, cases, seed, budget, needs)
    advice = (d.readings[-1] for drafts in searcher.saved.drafted for d in drafts if not d.aimed)
    for variant in filter(None, (best, *map(searcher.variant, advice))):
        plant(job, experiment, variant, searcher.read)


def test_winner(
    job: Job,
    experiment: Experiment,
    replayer: Replayer,
    cases: list[Case],
    budget: int,
    needs: Needs,
) -> str:
    """Only the winner goes on, if it beats its seed. Returns how it did, as a sentence."""
    with job.change(experiment):
        experiment.rollout.explore([])
    if not job.searches or experiment.rollout.idle:
        return ""
    seed = pool.best(job, experiment)
    budget = min(budget, WINNER_REPLAYS)
    searcher, winner = _search(job, experiment, replayer, cases, seed, budget, needs)
    if winner is None or winner == seed:
        return "The search found no better rules. "
    result = admission.duel(job, replayer, lambda _: seed, lambda _: winner)
    admission.admit_winner(job, experiment, winner, result, searcher.read)
    pool.trim(job, experiment)
    return f"Variant {winner.id} scored {result}. "


def _search(
    job: Job,
    experiment: Experiment,
    replayer: Replayer,
    cases: list[Case],
    seed: Variant | None,
    budget: int,
    needs: Needs,
) -> tuple[Searcher, Variant | None]:
    if (saved := msgspec.convert(job.run.checkpoint, Checkpoint | None)) is None:
        job.checkpoint(saved := Checkpoint.of(job, cases, seed))
    searcher = Searcher(job, experiment, replayer, saved, budget)
    best = searcher.variant(searcher.run().best)
    if searcher.setback:
        needs.note(searcher.setback)
    return searcher, best
