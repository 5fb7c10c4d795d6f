"""A cycle's rule search, which goes on from the best variant so far."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Improver:
    job: Job
    experiment: Experiment
    replayer: Replayer
    cases: list[Case]
    needs: Needs

    def add_to_tree(self, budget: int) -> None:
        """The winner joins the tree. So does general advice, which may suit some queries best."""
        job, experiment = self.job, self.experiment
        if not (job.writes_rules and budget > 2 * OPENING):
            return
        seed = pool.best(job, experiment, experiment.cycle.latest_fit)
        searcher, best = self._search(seed, budget)
        advice = (d.readings[-1] for each in searcher.saved.drafted for d in each if not d.aimed)
        for variant in filter(None, (best, *map(searcher.variant, advice))):
            plant(job, experiment, variant, searcher.read)

    def test_winner(self, budget: int) -> str:
        """Only the winner goes on, if it beats its seed. Returns how it did, as a sentence."""
        job, experiment = self.job, self.experiment
        with job.change(experiment):
            experiment.rollout.explore([])
        if not job.searches or experiment.rollout.idle:  # One already waits for approval.
            return ""
        seed = pool.best(job, experiment)
        searcher, winner = self._search(seed, min(budget, WINNER_REPLAYS))
        if winner is None or winner == seed:
            return "The search found no better rules. "
        result = admission.duel(job, self.replayer, lambda _: seed, lambda _: winner)
        admission.admit_winner(job, experiment, winner, result, searcher.read)
        pool.trim(job, experiment)
        return f"Variant {winner.id} scored {result}. "

    def _search(self, seed: Variant | None, budget: int) -> tuple[Searcher, Variant | None]:
        if (saved := msgspec.convert(self.job.run.checkpoint, Checkpoint | None)) is None:
            self.job.checkpoint(saved := Checkpoint.of(self.job, self.cases, seed))
        searcher = Searcher(self.job, self.experiment, self.replayer, saved, budget)
        best = searcher.variant(searcher.run().best)
        if searcher.setback:
            self.needs.note(searcher.setback)
        return searcher, best
