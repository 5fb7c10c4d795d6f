"""Triplets as arrays, sorted into units: the sets of rows within which prompts are compared."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from reward.arrays import Floats, Ints, Mask
from reward.triplets import Triplet


@dataclass(frozen=True)
class Log:
    """`query`, `prompt` and `unit` are indexes, one for each row. Prompt 0 is the baseline.

    A row whose prompt was drawn at random is a unit, with its `stated` chances. The other rows of
    one query are a unit together, which is `paired` if they hold more than one prompt.
    """

    queries: list[str]
    prompts: list[str]
    query: Ints
    prompt: Ints
    unit: Ints
    conversation: Ints
    outcome: Floats
    stated: Floats

    @classmethod
    def of(cls, triplets: Sequence[Triplet], baseline: str) -> Self:
        queries = list(dict.fromkeys(row.query for row in triplets))
        prompts = list(dict.fromkeys([baseline, *(row.prompt for row in triplets)]))
        column = {prompt: p for p, prompt in enumerate(prompts)}
        unit = number_units(triplets)
        stated = np.zeros((unit.max(initial=-1) + 1, len(prompts)))
        for u, row in zip(unit.tolist(), triplets, strict=True):
            for prompt, chance in (row.chances or {}).items():
                if prompt in column:
                    stated[u, column[prompt]] = chance
        return cls(
            queries=queries,
            prompts=prompts,
            query=_number(row.query for row in triplets),
            prompt=np.array([column[row.prompt] for row in triplets], int),
            unit=unit,
            conversation=_number(row.conversation or i for i, row in enumerate(triplets)),
            outcome=np.array([row.outcome for row in triplets], float),
            stated=stated,
        )

    @cached_property
    def first_row(self) -> Ints:
        """The index of each unit's first row."""
        return np.unique(self.unit, return_index=True)[1]

    @cached_property
    def randomized(self) -> Mask:
        return np.asarray(self.stated.any(axis=1))

    @cached_property
    def paired(self) -> Mask:
        return np.asarray(np.count_nonzero(self.counts, axis=1) > 1)

    @cached_property
    def weight(self) -> Floats:
        """A conversation counts once, and n repeats of a query and prompt count sqrt(n) times.

        Repeats are averaged over the query's prompts, so no weight depends on the row's own draw.
        """
        cells = np.unique(self.query * len(self.prompts) + self.prompt) // len(self.prompts)
        repeats = np.bincount(self.query) / np.bincount(cells)
        turn = _number(zip(self.conversation.tolist(), self.prompt.tolist(), strict=True))
        return np.asarray(1 / (np.sqrt(repeats)[self.query] * np.bincount(turn)[turn]))

    @cached_property
    def counts(self) -> Floats:
        return self.table(np.ones(len(self.unit)))

    def table(self, values: Floats) -> Floats:
        """The weighted sum of the rows' values for each (unit, prompt)."""
        cell = self.unit * len(self.prompts) + self.prompt
        sums = np.bincount(cell, self.weight * values, minlength=self.stated.size)
        return sums.reshape(self.stated.shape).astype(float)


def number_units(triplets: Sequence[Triplet]) -> Ints:
    return _number(row.query if row.chances is None else i for i, row in enumerate(triplets))


def _number(keys: Iterable[Hashable]) -> Ints:
    """Number the distinct keys in order of appearance."""
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(key, len(seen)) for key in keys], int)
