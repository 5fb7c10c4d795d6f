"""The residual-on-residual regression that DML ends with, in sufficient statistics."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from reward.arrays import Floats, Mask


@dataclass(frozen=True)
class Design:
    """For a row of unit u under prompt p: outcome - level[u] = t[u, p] - chances[u] . t[u] + noise.

    t is the effect to be found. `counts` and `sums` hold the weight of the rows and their weighted
    residuals for each (unit, prompt), and `squares` the squared residuals of each unit. `freedom`
    is a unit's weight less what was spent on estimating its level.
    """

    chances: Floats
    counts: Floats
    sums: Floats
    squares: Floats
    freedom: Floats
    level: Floats

    def __getitem__(self, units: Mask) -> Self:
        columns = self.chances, self.counts, self.sums, self.squares, self.freedom, self.level
        return type(self)(*(column[units] for column in columns))

    def centered(self, effects: Floats) -> Floats:
        """The residual that the effects predict in each cell."""
        return np.asarray(effects - np.einsum("up,up->u", self.chances, effects)[:, None])

    def gradient(self, effects: Floats) -> Floats:
        """Minus half the derivative of `loss` in each effect."""
        errors = self.sums - self.counts * self.centered(effects)
        return np.asarray(errors - self.chances * errors.sum(axis=1, keepdims=True))

    def loss(self, effects: Floats) -> Floats:
        """Each unit's sum of squared errors: the R-loss of Nie and Wager."""
        t = self.centered(effects)
        return np.asarray(self.squares + (t * (self.counts * t - 2 * self.sums)).sum(axis=1))

    @cached_property
    def information(self) -> Floats:
        """The sum over rows of (d - e)(d - e)', with d the indicator of the row's prompt."""
        mixed = self.counts.T @ self.chances
        expected = (self.chances.T * self.counts.sum(axis=1)) @ self.chances
        return np.asarray(np.diag(self.counts.sum(axis=0)) - mixed - mixed.T + expected)

    @cached_property
    def leverage(self) -> Floats:
        """Each unit's part of the trace of `information`."""
        squared = (self.chances**2).sum(axis=1, keepdims=True)
        return np.asarray((self.counts * (1 - 2 * self.chances + squared)).sum(axis=1))
