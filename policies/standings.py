"""Who leads a race in which prompts have played different numbers of rows.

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
    """Rank the prompts of a prompts × rows table, the seed first, with NaN where unplayed."""
    level, covariance = posterior(table)
    level[0] += HEAD_START * np.sqrt(row_variance(table) / max(np.isfinite(table[0]).sum(), 1))
    # Doubt about the level that all prompts share says nothing about their order.
    centred = covariance.diagonal() - 2 * covariance.mean(axis=0) + covariance.mean()
    leader = int(np.argmax(level - CAUTION * np.sqrt(centred.clip(0))))

    gap_variance = covariance.diagonal() - 2 * covariance[leader] + covariance[leader, leader]
    gap_variance[leader] = 1.0
    chances = list(map(NormalDist().cdf, (level - level[leader]) / np.sqrt(gap_variance)))
    chances[leader] = 0.0
    return Standings(leader, chances)


def posterior(table: Floats) -> tuple[Floats, Floats]:
    """Mean and covariance of the prompts' levels, with the rows' difficulties integrated out.

    With M the mask of played cells, Y the outcomes, and w = 1 / (a row's plays + noise/difficulty),
    the data's precision is (diag(M 1) - M diag(w) Mᵀ) / noise.
    """
    played, outcomes = np.isfinite(table).astype(float), np.nan_to_num(table)
    noise = (1 - DIFFICULTY_SHARE) * row_variance(table)
    weighted = played / (played.sum(axis=0) + (1 - DIFFICULTY_SHARE) / DIFFICULTY_SHARE)
    precision = (np.diag(played.sum(axis=1)) - weighted @ played.T) / noise
    evidence = (outcomes.sum(axis=1) - weighted @ outcomes.sum(axis=0)) / noise

    spread = np.array([SEED_SPREAD] + [CANDIDATE_SPREAD] * (len(table) - 1))
    prior = np.linalg.inv(np.diag(spread**2) + 0.5**2)  # around a shared level of 0.5 ± 0.5
    covariance = np.linalg.inv(precision + prior).astype(np.float64)
    return covariance @ (evidence + 0.5 * prior.sum(axis=1)), covariance


def row_variance(table: Floats) -> float:
    """A prompt's variance across rows, pooled, and shrunk to a fair coin's by 8 imagined rows."""
    counts, outcomes = np.isfinite(table).sum(axis=1), np.nan_to_num(table)
    squares = (outcomes**2).sum() - (outcomes.sum(axis=1) ** 2 / counts.clip(1)).sum()
    return float((squares + 8 * 0.25) / ((counts - 1).clip(0).sum() + 8))
