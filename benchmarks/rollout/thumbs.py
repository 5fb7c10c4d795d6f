"""A recorded matrix as live traffic, where the only outcome is the served reply's score.

The writer deals out the matrix's prompts in a seeded order, blind to their scores, so this
tests choosing and not writing. A third of the queries never appear in traffic.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np

from benchmarks.matrices import Matrix
from benchmarks.rollout.simulation import Simulation
from policies.rollout.sequential import Moments
from policies.rollout.split import Share, Split
from policies.rollout.tallies import ERRORS, OUTCOME
from policies.variants.release import Release
from policies.variants.tree import BASELINE, Variant
from reward.embeddings import Embedder
from reward.model import fit
from reward.triplets import CannotLearn, Triplet

REQUESTS = 10_000
CYCLE = 500  # requests between learning cycles


@dataclass(frozen=True)
class Result:
    requests_to_serving: float
    unseen: float  # the served release's score on unseen queries, over the best single prompt's
    live: float  # the same for the last 2,000 requests, holdout and tests included


class Recorded(Simulation):
    def __init__(self, seed: int, matrix: Matrix, embedder: Embedder | None) -> None:
        """Without an embedder nothing is fitted, and releases come from exploration alone."""
        super().__init__(seed)
        self.matrix, self.embedder, self.random = matrix, embedder, Random(seed)
        order = self.rng.permutation(len(matrix.queries))
        self.unseen, self.asked = np.split(order, [len(order) // 3])
        variants = [Variant.of(prompt, "whole") for prompt in matrix.prompts[1:]]
        self.column = {BASELINE: 0} | {each.id: p for p, each in enumerate(variants, 1)}
        self.deck = self.random.sample(variants, len(variants))
        self.variants: dict[str, Variant] = {}
        self.releases: dict[int, Release] = {}
        self.log: list[Triplet] = []
        self._means: dict[object, float] = {}

    def play(self, shares: tuple[Share, ...], conversations: int) -> None:
        split = Split(epoch=self.rollout.epoch, shares=shares, variants=self.variants)
        for q in self.rng.choice(self.asked, conversations):
            query = self.matrix.queries[q]
            drawn = split.assign(query, self.releases, self.random)
            p = self._column(drawn.variant)
            outcome = float(self.matrix.scores[q, p])
            chances = {self.matrix.prompts[self.column[v]]: c for v, c in drawn.chances.items()}
            self.log.append(Triplet(query, self.matrix.prompts[p], outcome, chances))
            explored = drawn.variant.id if drawn.variant and drawn.arm == "explore" else None
            self.add(drawn.epoch, drawn.release or explored, OUTCOME, Moments.of([outcome]))
            self.add(drawn.epoch, drawn.release or explored, ERRORS, Moments.of([0]))

    def release_of(self, variant: str) -> int:
        return self._keep(Release.fixed("", "", self.variants[variant]))

    def learn(self) -> None:
        """What a learning cycle does on a route that can't be replayed."""
        for _ in range(min(self.rollout.exploration.wanted, len(self.deck))):
            variant = self.deck.pop()
            self.variants[variant.id] = variant
        self.rollout.explore(self.variants)
        if self.embedder is None:
            return
        try:
            fitted = fit(self.log, baseline=self.matrix.baseline, embedder=self.embedder)
        except CannotLearn:
            return
        lift = fitted.report.lift_over_best if self.rollout.serving else fitted.report.lift
        if lift and lift.low > 0:
            effects = fitted.effects()
            tried = tuple(Variant.of(prompt, "whole") for prompt in effects.prompts[1:])
            self.rollout.offer(self._keep(Release("", "", tried, effects)))

    def served_score(self) -> float:
        release = self.releases.get(self.rollout.serving or 0)
        picks = [release and release.choose(self.matrix.queries[q]) for q in self.unseen]
        return float(self.matrix.scores[self.unseen, list(map(self._column, picks))].mean())

    def expected_score(self) -> float:
        """Of all traffic at the present shares, holdout and tests included."""
        return sum(share.fraction * self._mean(share) for share in self.rollout.shares)

    def serves(self, score: float) -> bool:
        return self._mean(Share("serving", 1.0, self.rollout.serving)) >= score

    def _mean(self, share: Share) -> float:
        if (key := share.release or share.variant) not in self._means:
            release, variant = self.releases.get(key), self.variants.get(key)
            picks = (
                release.choose(self.matrix.queries[q]) if release else variant for q in self.asked
            )
            self._means[key] = self.matrix.scores[self.asked, list(map(self._column, picks))].mean()
        return self._means[key]

    def live(self, requests: int) -> Iterator[None]:
        while self.conversations < requests:
            self.step(20)
            if self.conversations % CYCLE == 20:
                self.learn()
            yield

    def _column(self, variant: Variant | None) -> int:
        return self.column[variant.id if variant else BASELINE]

    def _keep(self, release: Release) -> int:
        self.releases[len(self.releases) + 1] = release
        return len(self.releases)


def run(seed: int, matrix: Matrix, embedder: Embedder) -> Result:
    world, first = Recorded(seed, matrix, embedder), math.inf
    for _ in world.live(REQUESTS):
        if world.rollout.serving:
            first = min(first, world.conversations)
    live = np.mean([row.outcome for row in world.log[-2000:]])
    best_unseen, best_asked = (
        matrix.scores[rows].mean(axis=0).max() for rows in (world.unseen, world.asked)
    )
    return Result(first, world.served_score() / best_unseen, float(live / best_asked))


def ratings_to_climb(seed: int, matrix: Matrix, embedder: Embedder | None = None) -> float:
    """Until what the route serves scores 85% of the best single prompt."""
    world = Recorded(seed, matrix, embedder)
    goal = 0.85 * matrix.scores[world.asked].mean(axis=0).max()
    reached = (world.scored for _ in world.live(REQUESTS) if world.serves(goal))
    return next(reached, math.inf)


def points_lost(seed: int, matrix: Matrix) -> float:
    """Against the baseline, over 3,000 requests, where the baseline is the best prompt."""
    world = Recorded(seed, matrix, None)
    score = np.mean([world.expected_score() for _ in world.live(3000)])
    return 100 * (matrix.scores[world.asked, 0].mean() - score)
