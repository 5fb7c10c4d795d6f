"""Whether a model can read reactions, tried on cases of the route's own with a known answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice, product
from typing import NamedTuple

from gateway.scoring.reactions.reader import Finding, Passage

ABLE, UNABLE = 0.12, 0.45
"""The shares of wrong answers that the exam tells apart."""
TO_PASS, TO_FAIL = math.log(30), math.log(200)  # the odds at which it ends
MOST_QUESTIONS = 32
FEWEST_MESSAGES, FEWEST_RETRIES, MOST_CASES = 10, 6, 16
"""What an exam is set from."""
PLAIN_COMPLAINT = "No, that is wrong. It isn't what I asked for."


class Question(NamedTuple):
    passage: Passage
    failed: bool


def from_messages(read: Sequence[Passage], openings: Sequence[str]) -> Iterator[Question]:
    """Replies, each followed by another conversation's opening, which is no complaint."""
    for shift, (place, passage) in product(range(len(openings)), enumerate(read)):
        if (opening := openings[(place + shift) % len(openings)]) != passage.query:
            yield Question(replace(passage, next=opening), failed=False)


def from_retries(retries: Sequence[tuple[Passage, str]]) -> Iterator[Question]:
    """A validator's complaint with the reply that drew it, and with the one that it accepted."""
    for rejected, accepted in retries:
        yield Question(replace(rejected, hindsight=True), failed=True)
        yield Question(replace(rejected, reply=accepted, hindsight=True), failed=False)


def flaw(read: Callable[[Passage], Finding], questions: Iterator[Question]) -> str:
    """Why the reader fails, or "" if it passes. Wald's sequential test keeps the exam short."""
    odds, asked, wrong = 0.0, 0, 0
    for passage, failed in islice(questions, MOST_QUESTIONS):
        missed = read(passage).failed is not failed
        odds += math.log(UNABLE / ABLE if missed else (1 - UNABLE) / (1 - ABLE))
        asked, wrong = asked + 1, wrong + missed
        if not -TO_PASS < odds < TO_FAIL:
            break
    return f"misread {wrong} of {asked} cases whose answer is known" if odds > 0 else ""


def deafness(read: Callable[[Passage], Finding], passages: Sequence[Passage]) -> str:
    """For a reader that has found no complaint at all: it may be that there were none."""
    planted = (replace(each, next=PLAIN_COMPLAINT) for each in islice(cycle(passages), 3))
    heard = any(read(passage).failed for passage in planted)
    return "" if heard else "has found no complaint, not even a plain one that it was tried on"
