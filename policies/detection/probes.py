"""Telling a swapped model from sampling noise, by asking it the same questions again.

Each probe keeps three earlier replies. If the model is the same, a new reply is exchangeable with
them, so it is no likelier than any of them to be the odd one out. That gives an exact test at any
temperature, with no scorer.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

REPEATS = 3
SUSPICIOUS = 0.002
"""The p-value that two rounds in a row must both fall below."""

SKETCH_BYTES = 32
SKETCH_WORDS = 40


class Probe(Struct, frozen=True):
    """A logged request, and sketches of the replies that it used to get."""

    request: str
    sketches: tuple[bytes, ...]


Ask = Callable[[Sequence[str]], Sequence[str | None]]
"""Sends logged requests again, by id, and returns their replies: None where none came."""


def calibrate(requests: Sequence[str], ask: Ask) -> list[Probe]:
    """Make a probe of each request that is answered three times."""
    rounds = [ask(requests) for _ in range(REPEATS)]
    return [
        Probe(request, tuple(map(sketch, replies)))
        for request, *replies in zip(requests, *rounds, strict=True)
        if None not in replies
    ]


def swapped(probes: Sequence[Probe], ask: Ask) -> bool:
    """Whether another model is answering. Only a suspicious round is paid for twice."""
    requests = [probe.request for probe in probes]
    return all(p_value(probes, ask(requests)) < SUSPICIOUS for _ in range(2))


def p_value(probes: Sequence[Probe], replies: Sequence[str | None]) -> float:
    """The chance that the same model gives replies as odd as these: a stratified rank-sum test."""
    observed, sums = 0, {0: 1.0}
    for probe, reply in zip(probes, replies, strict=True):
        if reply is not None:
            ranks = _oddness_ranks([*probe.sketches, sketch(reply)])
            observed += ranks[-1]
            sums = _add_draw(sums, ranks)
    return sum(chance for total, chance in sums.items() if total >= observed)


def sketch(reply: str) -> bytes:
    """The opening words as a 256-bit set: enough to compare by, and none of the user's text."""
    bits = 0
    for word in reply.split(maxsplit=SKETCH_WORDS)[:SKETCH_WORDS]:
        bits |= 1 << zlib.crc32(word.encode(errors="replace")) % (8 * SKETCH_BYTES)
    return bits.to_bytes(SKETCH_BYTES)


def _oddness_ranks(sketches: Iterable[bytes]) -> list[int]:
    """For each, how many of the others lie closer to the group, by Jaccard distance."""
    sets = [int.from_bytes(each) for each in sketches]
    oddness = [
        round(sum((a ^ b).bit_count() / max((a | b).bit_count(), 1) for b in sets), 9) for a in sets
    ]
    return [sum(other < own for other in oddness) for own in oddness]


def _add_draw(sums: dict[int, float], ranks: Sequence[int]) -> dict[int, float]:
    """The distribution of a sum, after adding one of `ranks` at random."""
    result: defaultdict[int, float] = defaultdict(float)
    for total, chance in sums.items():
        for rank in ranks:
            result[total + rank] += chance / len(ranks)
    return result
