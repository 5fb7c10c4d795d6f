"""The operator's examples that are closest to a query, by the cosine of their TF-IDF vectors."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from reward.arrays import Ints
from reward.features import BUCKETS, hashed_terms

SLOT = re.compile(r"\{\{examples_([0-9a-f]{10})\}\}")
"""Stands in a variant's text for the nearest examples of the set that it names."""

SHOTS = 5
MAX_EXAMPLES = 20_000
MAX_SHOWN_CHARS = 6000

_POSTINGS = 30_000
"""A search reads this many entries of the index, its rarest terms' first. That bounds its time."""

_SHORTLIST = 4 * SHOTS


class Example(NamedTuple):
    query: str
    reference: str


class ExampleSet:
    """Frozen examples, named by their content. `texts[i]` is example i as a prompt shows it."""

    def __init__(self, queries: Sequence[str], texts: Sequence[str]) -> None:
        self._queries, self._texts = list(queries), list(texts)
        if not 0 < len(self._queries) == len(self._texts):
            raise ValueError("an example set needs one text for each query, and at least one")
        terms = [np.unique(hashed_terms(query)) for query in self._queries]
        rows = np.repeat(np.arange(len(terms)), [len(each) for each in terms])
        flat = np.concatenate(terms)
        counts = np.bincount(flat, minlength=BUCKETS)
        idf = np.log((1 + len(terms)) / (1 + counts[flat])) + 1
        lengths = np.sqrt(np.bincount(rows, idf**2))
        # An inverted index: a term's entries lie between its start and the next term's.
        order = np.argsort(flat, kind="stable")
        self._starts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
        self._rows = rows[order].astype(np.int32)
        self._weights = (idf**2 / lengths[rows])[order].astype(np.float32)

    @property
    def id(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:10]

    @property
    def slot(self) -> str:
        return f"{{{{examples_{self.id}}}}}"

    def nearest(self, query: str, *, own: bool = True) -> list[int]:
        """The rows to show, the closest last, so that it stands beside the query.

        Without `own`, a row that asks the same is left out: it would give the answer away.
        """
        asked = None if own else _words(query)
        chosen: list[int] = []
        room = MAX_SHOWN_CHARS
        for row in self._ranked(query, _SHORTLIST).tolist():
            if len(self._texts[row]) <= room and (own or _words(self._queries[row]) != asked):
                chosen.append(row)
                room -= len(self._texts[row])
        return chosen[:SHOTS][::-1]

    def fill(self, prompt: str, rows: Sequence[int]) -> str:
        """The prompt with these rows in place of its last slot, which is the variant's own."""
        *_, slot = SLOT.finditer(prompt)
        shown = "\n\n".join(self._texts[row] for row in rows)
        return prompt[: slot.start()] + shown + prompt[slot.end() :]

    def to_bytes(self) -> bytes:
        return msgspec.json.encode((self._queries, self._texts))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises `ValueError` for anything but a whole set."""
        return cls(*msgspec.json.decode(data, type=tuple[list[str], list[str]]))

    def _ranked(self, query: str, size: int) -> Ints:
        terms = np.unique(hashed_terms(query))
        starts = self._starts[terms]
        counts = self._starts[terms + 1] - starts
        rarest = np.argsort(counts, kind="stable")
        read = rarest[np.cumsum(counts[rarest]) <= _POSTINGS]
        starts, counts = starts[read], counts[read]
        entries = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        scores = np.bincount(self._rows[entries], self._weights[entries], len(self._texts))
        best = np.argpartition(-scores, min(size, len(scores)) - 1)[:size]
        return best[np.lexsort((best, -scores[best]))]


def _words(query: str) -> str:
    return "".join(filter(str.isalnum, query.casefold()))
