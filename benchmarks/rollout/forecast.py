"""What a forecast of each query's outcome saves, on a recorded matrix played as traffic."""

import math

import numpy as np

from benchmarks.matrices import Matrix
from benchmarks.rollout.simulation import Behaviour, Simulation, moments
from policies.rollout.sequential import Moments
from policies.rollout.split import Share
from policies.rollout.tallies import ERRORS, OUTCOME
from reward import forecast
from reward.arrays import Floats
from reward.triplets import Triplet

EARLIER = 600
"""Scored replies that the forecast is fitted on: one learning cycle's replays."""
GAIN = 0.10


class Played(Simulation):
    """`outcomes` has a row for each query: under the control, and under the challenger."""

    def __init__(self, seed: int, outcomes: Floats, forecasts: Floats | None) -> None:
        super().__init__(seed)
        self.outcomes, self.forecasts = outcomes, forecasts

    def _serve(self, share: Share, size: int) -> None:
        asked = self.rng.integers(len(self.outcomes), size=size)
        known = None if self.forecasts is None else self.forecasts[asked]
        values = moments(self.outcomes[asked, share.release or 0], known)
        self.add(self.rollout.epoch, share.release, ERRORS, Moments(size))
        self.add(self.rollout.epoch, share.release, OUTCOME, values)


def scored_to_promote(seed: int, matrix: Matrix) -> tuple[float, float]:
    """Without and with a forecast, which was fitted on other queries than the test meets.

    The two prompts are one of the five pairs that lie nearest to 10 points apart.
    """
    rng, means = np.random.default_rng(seed), matrix.scores.mean(axis=0)
    nearest = np.abs(means[None, :] - means[:, None] - GAIN).argsort(axis=None)[seed % 5]
    pair = np.unravel_index(nearest, (len(means), len(means)))
    seen, unseen = np.array_split(rng.permutation(len(matrix.queries)), 2)
    cells = zip(rng.choice(seen, EARLIER), rng.integers(len(means), size=EARLIER), strict=True)
    fitted = forecast.fit(
        [Triplet(matrix.queries[q], str(p), matrix.scores[q, p]) for q, p in cells]
    )
    assert fitted
    outcomes = matrix.scores[unseen][:, pair]
    known = np.array([fitted(matrix.queries[q]) for q in unseen])
    return _wait(Played(seed, outcomes, None)), _wait(Played(seed, outcomes, known))


def _wait(world: Played) -> float:
    world.offer(Behaviour())
    while world.rollout.challenger and world.scored < 10_000:
        world.step(20)
    return world.scored if world.rollout.serving else math.inf
