"""The record that everything is learned from."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

MAX_QUERY_CHARS = 4000
"""How much of a query tells it from another."""


class CannotLearn(ValueError):
    """The triplets cannot tell prompts apart. The message says why, and what to do."""


@dataclass(frozen=True, slots=True)
class Triplet:
    """One scored reply. The prompt is the whole system prompt.

    `chances` is the chance that each prompt had, where the prompt was drawn at random. Without
    it, rows that share a query are compared with each other, and the rest get a learned chance.
    """

    query: str
    prompt: str
    outcome: float
    chances: Mapping[str, float] | None = None
    conversation: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.outcome <= 1:
            raise ValueError(f"an outcome must be between 0 and 1, not {self.outcome}")
        if self.chances is None:
            return
        if not all(0 <= chance <= 1 + 1e-9 for chance in self.chances.values()):
            raise ValueError("every chance must be between 0 and 1")
        if not self.chances.get(self.prompt):
            raise ValueError("the prompt that was sent must have a chance above 0")


def is_test_query(query: str) -> bool:
    """Whether the query is in the quarter that is set aside to test a fit.

    It goes by a hash of the text, so a query that repeats always falls on the same side.
    """
    text = " ".join(query[:MAX_QUERY_CHARS].casefold().split())
    return hashlib.sha256(text.encode(errors="replace")).digest()[0] % 4 == 0
