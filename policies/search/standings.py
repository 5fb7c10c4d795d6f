"""Which prompt leads, when prompts have been scored on different numbers of rows.

The model is outcome = prompt's level + row's difficulty + noise, all Gaussian. Difficulty keeps a
prompt that met only easy rows from looking good; the prior keeps four lucky rows from winning.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from reward.arrays import Floats

CANDIDATE_SPREAD = 0.15
"""Prior standard deviation of a candidate's level around its fellows'."""

SEED_SPREAD = 0.30
"""The seed is not one of the writer's candidates: it may be far better or far worse."""

DIFFICULTY_SHARE = 0.4
"""The share of one prompt's variance across rows that other prompts have in common with it."""

CAUTION = 0.5
"""Standard deviations taken off a level in picking the leader, to favour the well measured."""

HEAD_START = 0.5
"""Standard errors added to the seed's level: the best of many candidates is flattered."""


@dataclass(frozen=True, slots=True)
class Standings:
    """The leader's index, and each prompt's chance of being better than it (0 for itself)."""

    leader: int
    chances: list[float]


def rank(table: Floats) -> Standings:
    """Rank the prompts of a prompts × rows table, the seed first, with NaN where unscored.

    A prompt with no outcome neither leads nor contends. If none has any, the seed stays.
    """
    if not (scored := np.isfinite(table).sum(axis=1)).any():
        return Standings(0, [0.0] * len(table))
    level, covariance = posterior(table)
    level[0] += HEAD_START * np.sqrt(row_variance(table) / max(scored[0], 1))
    level[scored == 0] = -np.inf
    leader = int(np.argmax(level - CAUTION * deviations(covariance)))

    gap_variance = covariance.diagonal() - 2 * covariance[leader] + covariance[leader, leader]
    gap_variance[leader] = 1.0
    chances = list(map(NormalDist().cdf, (level - level[leader]) / np.sqrt(gap_variance)))
    chances[leader] = 0.0
    return Standings(leader, chances)


def posterior(table: Floats) -> tuple[Floats, Floats]:
    """The levels of a race's prompts, the seed first, around a shared level of 0.5 ± 0.5."""
    spread = np.array([SEED_SPREAD] + [CANDIDATE_SPREAD] * (len(table) - 1))
    noise, difficulty = row_variance(table) * np.array([1 - DIFFICULTY_SHARE, DIFFICULTY_SHARE])
    mean, covariance = levels(table - 0.5, np.diag(spread**2) + 0.5**2, noise, difficulty)
    return mean + 0.5, covariance


def levels(table: Floats, prior: Floats, noise: float, difficulty: float) -> tuple[Floats, Floats]:
    """Posterior mean and covariance of each prompt's level, given its covariance `prior` around 0.

    `noise` and `difficulty` are variances. With M the mask of played cells and w = 1 / (a row's
    plays + noise / difficulty), the data's precision is (diag(M 1) - M diag(w) Mᵀ) / noise.
    """
    played, outcomes = np.isfinite(table).astype(float), np.nan_to_num(table)
    weighted = played / (played.sum(axis=0) + noise / difficulty).clip(1)
    precision = (np.diag(played.sum(axis=1)) - weighted @ played.T) / noise
    covariance = np.linalg.inv(precision + np.linalg.inv(prior)).astype(np.float64)
    return covariance @ (outcomes.sum(axis=1) - weighted @ outcomes.sum(axis=0)) / noise, covariance


def deviations(covariance: Floats) -> Floats:
    """Each level's deviation around the mean level: doubt that all share can't reorder them."""
    centred = covariance.diagonal() - 2 * covariance.mean(axis=0) + covariance.mean()
    return np.asarray(np.sqrt(centred.clip(0)))


def row_variance(table: Floats) -> float:
    """A prompt's variance across rows, pooled, and shrunk to a fair coin's by 8 imagined rows."""
    counts, outcomes = np.isfinite(table).sum(axis=1), np.nan_to_num(table)
    squares = (outcomes**2).sum() - (outcomes.sum(axis=1) ** 2 / counts.clip(1)).sum()
    return float((squares + 8 * 0.25) / ((counts - 1).clip(0).sum() + 8))
