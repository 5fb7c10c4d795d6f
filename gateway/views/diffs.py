"""What a variant changes in a prompt, word by word."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

CONTEXT = 60
"""Characters of unchanged text kept on each side of a change."""

# Matching takes quadratic time or worse, so longer passages are compared in coarser pieces.
_MAX_PIECES = 400
_WORDS = re.compile(r"\S+[^\S\n]*|\s")


class Span(NamedTuple):
    kind: Literal["same", "added", "removed", "skipped"]
    text: str


def diff(before: str, after: str) -> list[Span]:
    """Spans that spell `before` without the added ones, and `after` without the removed ones."""
    return [span for span in _compare(_WORDS.findall(before), _WORDS.findall(after)) if span.text]


def changes(baseline: str, prompt: str) -> Iterator[Span]:
    """The diff, with the middle of each long unchanged passage replaced by its length."""
    if baseline and prompt.startswith(f"{baseline}\n"):
        yield Span("skipped", "the baseline")
        yield Span("added", prompt[len(baseline) :].lstrip("\n"))
        return
    spans = diff(baseline, prompt)
    for index, span in enumerate(spans):
        head = span.text[:CONTEXT].rpartition(" ")[0] if index > 0 else ""
        tail = span.text[-CONTEXT:].partition(" ")[2] if index < len(spans) - 1 else ""
        hidden = len(span.text) - len(head) - len(tail)
        if span.kind != "same" or hidden < CONTEXT:
            yield span
        else:
            skipped = Span("skipped", f"{hidden:,} unchanged characters")
            yield from (Span("same", head), skipped, Span("same", tail))


def _compare(old: list[str], new: list[str]) -> Iterator[Span]:
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    yield Span("same", "".join(old[:head]))
    yield from _match(old[head : len(old) - tail], new[head : len(new) - tail])
    yield Span("same", "".join(old[len(old) - tail :]))


def _shared(old: list[str], new: list[str]) -> int:
    """How many pieces the two begin with alike."""
    differences = (i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differences, min(len(old), len(new)))


def _match(old: list[str], new: list[str]) -> Iterator[Span]:
    if max(len(old), len(new)) > _MAX_PIECES:
        old, new = ("".join(words).splitlines(keepends=True) for words in (old, new))
    if max(len(old), len(new)) > _MAX_PIECES:
        old, new = ["".join(old)], ["".join(new)]
    for tag, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes():
        yield Span("same" if tag == "equal" else "removed", "".join(old[old_from:old_to]))
        if tag != "equal":
            yield Span("added", "".join(new[new_from:new_to]))
