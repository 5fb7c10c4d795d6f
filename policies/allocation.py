"""Where to spend replays: on the prompts still in contention, side by side on the same queries."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from random import Random
from typing import Self

import numpy as np

from policies.search import standings
from reward.arrays import Floats, Mask
from reward.triplets import Triplet

FIRST_LOOK = 10  # replays that a prompt gets before it is ranked
CONTENDERS = 6
_DROP_MARGIN = 2.5  # standard errors
_NICHE = 0.05  # of queries, on which a weak prompt beats the leader
_DRAWS = 400


@dataclass(frozen=True)
class _Table:
    """Outcomes by (query, prompt), NaN where unplayed. Prompt 0 is the baseline."""

    queries: list[str]
    prompts: list[str]
    outcomes: Floats

    @classmethod
    def of(
        cls, triplets: Sequence[Triplet], prompts: Sequence[str], queries: Sequence[str] = ()
    ) -> Self:
        """Live rows are left out: a wrong live reply is often why its query has a reference."""
        prompts = list(dict.fromkeys(prompts))
        column = {prompt: p for p, prompt in enumerate(prompts)}
        played = [row for row in triplets if row.chances is None and row.prompt in column]
        queries = list(dict.fromkeys([*queries, *(row.query for row in played)]))
        line = {query: q for q, query in enumerate(queries)}
        sums, counts = np.zeros((2, len(queries), len(prompts)))
        for row in played:
            sums[line[row.query], column[row.prompt]] += row.outcome
            counts[line[row.query], column[row.prompt]] += 1
        return cls(queries, prompts, sums / np.where(counts, counts, np.nan))

    @property
    def played(self) -> Mask:
        return ~np.isnan(self.outcomes)

    def strengths(self) -> tuple[Floats, Floats]:
        """Each prompt's level and its deviation, from comparisons within a query alone."""
        size, outcomes = self.played.sum(axis=1).clip(1), np.nan_to_num(self.outcomes)
        squares = (outcomes**2).sum() - (outcomes.sum(axis=1) ** 2 / size).sum()
        noise = (squares + 0.25) / ((size - 1).sum() + 1)
        prior = 0.25**2 * np.eye(len(self.prompts))
        mean, covariance = standings.levels(self.outcomes.T, prior, noise, difficulty=np.inf)
        return mean, standings.deviations(covariance)

    def losers(self) -> Mask:
        """Clearly behind the leader on shared queries, and seldom better than it on any."""
        gaps = self.outcomes - self.outcomes[:, [self.leader()]]
        shared = (~np.isnan(gaps)).sum(axis=0)
        mean = np.nansum(gaps, axis=0) / np.maximum(shared, 1)
        variance = (np.nansum((gaps - mean) ** 2, axis=0) + 0.5) / (shared + 1)
        behind = mean + _DROP_MARGIN * np.sqrt(variance / np.maximum(shared, 1)) < 0
        wins = np.nansum(np.maximum(gaps, 0), axis=0) / np.maximum(shared, 1)
        lost: Mask = (shared >= FIRST_LOOK) & behind & (wins < _NICHE)
        lost[0] = False
        return lost

    def worth(self, rng: np.random.Generator) -> Floats:
        """How much each prompt's next replay matters, from 0 to 1.

        That is its chance of being among the best few, or its worth as a specialist: what it adds
        to the best outcomes of the stronger prompts. A loser is worth nothing.
        """
        mean, deviation = self.strengths()
        draws = rng.normal(mean, deviation, (_DRAWS, len(mean)))
        ranks = np.argsort(np.argsort(-draws, axis=1), axis=1)
        worth = (ranks < min(CONTENDERS, len(mean)) / 2).mean(axis=0)
        covered = np.nan_to_num(self.outcomes[:, self.leader()], nan=1.0)
        for _ in range(CONTENDERS // 2):
            gains = np.nansum(np.maximum(self.outcomes - covered[:, None], 0), axis=0)
            gains /= np.maximum(self.played.sum(axis=0), FIRST_LOOK)
            best = gains.argmax()
            worth[best] = max(worth[best], min(gains[best] / _NICHE, 1))
            covered = np.fmax(covered, self.outcomes[:, best])
        worth[0] = max(worth[0], 0.5)
        return np.where(self.losers(), 0, np.maximum(worth, 0.05))

    def leader(self) -> int:
        mean, deviation = self.strengths()
        return int(np.where(self.played.any(axis=0), mean - deviation, -np.inf).argmax())


def losers(triplets: Sequence[Triplet], *, baseline: str) -> set[str]:
    """The prompts that no more calls should be spent on. The baseline is never one."""
    table = _Table.of(triplets, [baseline, *(row.prompt for row in triplets)])
    return {table.prompts[p] for p in np.flatnonzero(table.losers())}


def plan_replays(
    triplets: Sequence[Triplet],
    *,
    baseline: str,
    prompts: Sequence[str],
    queries: Sequence[str],
    calls: int,
    rng: np.random.Generator | Random,
    failed: Collection[tuple[str, str]] = (),
) -> list[tuple[str, str]]:
    """At most `calls` unplayed (query, prompt) pairs. Call it again as their results come in.

    Every prompt gets a first look, and after that replays in proportion to its worth. All walk
    the queries in one order, most played first, so they meet on the same ones, where a query's
    ease cancels. That order ignores outcomes, or the comparisons would be biased.
    `failed` pairs were paid for and gave no outcome, and aren't asked for again.
    """
    generator = np.random.default_rng(rng.getrandbits(64) if isinstance(rng, Random) else rng)
    table = _Table.of(triplets, [baseline, *prompts], queries)
    paid = _Table.of([Triplet(*pair, 0) for pair in failed], table.prompts, table.queries).played
    paid = paid[: len(table.queries)] | table.played
    played = paid[: len(set(queries))]
    order = np.lexsort((generator.random(len(played)), -played.sum(axis=1)))
    waiting = [order[~column[order]].tolist()[::-1] for column in played.T]
    worth, counts = table.worth(generator), paid.sum(axis=0)
    worth[played.all(axis=0)] = 0

    plan: list[tuple[str, str]] = []
    while len(plan) < calls and worth.any():
        p = int(((worth + (counts < FIRST_LOOK)) * (worth > 0) / (counts + 1)).argmax())
        plan.append((table.queries[waiting[p].pop()], table.prompts[p]))
        counts[p] += 1
        worth[p] *= bool(waiting[p])
    return plan
