"""The query features x that a release computes on the request path, with NumPy alone."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias
from zlib import crc32

import numpy as np

from reward.arrays import Floats, Ints
from reward.embeddings import Embedder

BUCKETS = 1 << 18
MAX_CHARS = 1000

# On UTF-8 bytes: a character of a script without spaces (or a symbol), a word, or a mark.
_TOKEN = re.compile(rb"[a-z0\xc2-\xdf][a-z0\x80-\xdf]*|[\xe0-\xf4][\x80-\xbf]+|\S")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")


def clip(query: str) -> str:
    """Both ends of a long query, since that is where people put the question."""
    if len(query) <= MAX_CHARS:
        return query
    return f"{query[: MAX_CHARS // 2]} {query[-MAX_CHARS // 2 :]}"


def hashed_terms(query: str) -> Ints:
    """The bucket of each word and each pair of neighbours. Of a number only the shape counts."""
    words = _TOKEN.findall(clip(query).lower().encode(errors="replace").translate(_DIGITS_AS_ZERO))
    hashes = list(map(crc32, words))
    hashes += map(crc32, words[1:], hashes[:])
    return np.array(hashes, np.int64) & (BUCKETS - 1)


@dataclass(frozen=True, eq=False)
class WordFeatures:
    """Principal components of TF-IDF over hashed terms.

    Row i of `table` is for the term in `buckets[i]`: its squared IDF, then its IDF times its
    loadings. One sum of rows so gives both the vector and its length.
    """

    buckets: Ints
    table: Floats
    center: Floats

    def __post_init__(self) -> None:
        if self.table.shape != (len(self.buckets), len(self.center) + 1):
            raise ValueError("the table of word features has the wrong shape")
        if ((self.buckets < 0) | (self.buckets >= BUCKETS)).any():
            raise ValueError("a word feature has no such bucket")

    def __call__(self, query: str) -> Floats:
        rows = self._rows.take(hashed_terms(query))
        rows = rows[rows >= 0]
        total = np.ones(len(rows), np.float32) @ self.table.take(rows, axis=0)
        x: Floats = total[1:] / (float(total[0]) ** 0.5 or 1.0) - self.center
        return x

    def leading(self, size: int) -> Self:
        terms = len(self.buckets) if size else 0
        table = np.ascontiguousarray(self.table[:terms, : size + 1])
        return replace(self, buckets=self.buckets[:terms], table=table, center=self.center[:size])

    @cached_property
    def _rows(self) -> Ints:
        rows = np.full(BUCKETS, -1, np.int16)
        rows[self.buckets] = np.arange(len(self.buckets))
        return rows


@dataclass(frozen=True, eq=False)
class SentenceFeatures:
    """Principal components of the embedder's vector, as in the paper. Milliseconds a query."""

    embedder: Embedder
    table: Floats
    center: Floats

    def __call__(self, query: str) -> Floats:
        x: Floats = self.embedder.embed([clip(query)])[0] @ self.table - self.center
        return x

    def leading(self, size: int) -> Self:
        return replace(self, table=self.table[:, :size], center=self.center[:size])


Features: TypeAlias = WordFeatures | SentenceFeatures
