"""Whether a problem is rising, and whether the served release has cured it.

A conversation is the unit, since one that goes wrong tends to do so again and again.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from msgspec import Struct

from policies.rollout.sequential import Moments, compare
from reward.importing import ALONE

SHORTEST_STRETCH = 50
"""Requests. The latest so many are compared with those before, then twice as many, and so on."""
USUAL_SWING, RISE, RISE_ALPHA = 1.5, 2.0, 1e-4
"""A rate may swing by the first factor for no reason. A rise is by the second, and beyond doubt."""
FEWEST_CASES = 5
CURE_ALPHA = 0.025
CURED = 0.5
"""A problem is fixed when it is surely rarer than in the holdout, and at most this as common."""


Read = Callable[[int, int], float]
"""The share that was read of the requests after one serial number, up to another."""


class Case(NamedTuple):
    """A conversation's first failure."""

    serial: int
    """Its request's place among the route's."""
    weight: float = 1.0
    """How many it stands for, where only a sample is read."""


class Rise(NamedTuple):
    before: float
    now: float
    """Cases for each request."""


class Comparison(Struct, frozen=True):
    """The share of conversations that had the problem, under the served release and without."""

    release: int
    served: float
    holdout: float
    conversations: int
    rarer: bool
    """The difference is beyond chance, however often it is looked at."""

    @property
    def fixed(self) -> bool:
        return self.rarer and self.served <= CURED * self.holdout


def rise(cases: Sequence[Case], read: Read, first: int, last: int) -> Rise | None:
    """The most recent rise among the requests after the serial number `first`, up to `last`.

    Given their total, the cases of a steady problem fall in a stretch binomially, by its share of
    the requests that were read. The cases are in order.
    """
    with ALONE:  # The proxy and the keeper import this module's records.
        from scipy.special import bdtrc

    stretch = SHORTEST_STRETCH
    while 2 * stretch <= last - first:
        spans = ((first, last - stretch), (last - stretch, last))
        before, now = (len(_within(cases, *span)) for span in spans)
        stretch *= 2
        if now < FEWEST_CASES:
            continue
        read_before, read_now = ((b - a) * read(a, b) for a, b in spans)
        if not (read_before and read_now):
            continue
        chance = USUAL_SWING * read_now / (USUAL_SWING * read_now + read_before)
        rates = Rise(before / read_before, now / read_now)
        if rates.now >= RISE * rates.before and bdtrc(now - 1, before + now, chance) < RISE_ALPHA:
            return rates
    return None


def comparison(
    release: int,
    conversations: Mapping[tuple[int, bool], int],
    cases: Iterable[tuple[int, bool, float]],
) -> Comparison | None:
    """Both go by epoch and by whether the release was drawn, and a case also has its weight."""
    weights = defaultdict(list)
    for epoch, drawn, weight in cases:
        weights[epoch, drawn].append(weight)

    def arm(epoch: int, drawn: bool) -> Moments:
        found = weights[epoch, drawn]
        return Moments(conversations.get((epoch, drawn), 0), sum(found), sum(w * w for w in found))

    epochs = {epoch for epoch, _ in conversations}
    contrast = compare((arm(epoch, True), arm(epoch, False)) for epoch in epochs)
    if not contrast.weight:
        return None
    rarer = contrast.interval(CURE_ALPHA).high < 0
    return Comparison(release, contrast.treated.mean, contrast.control.mean, contrast.count, rarer)


def _within(cases: Sequence[Case], after: int, last: int) -> range:
    return range(*(bisect(cases, serial, key=itemgetter(0)) for serial in (after, last)))


def share_read(alike: Sequence[Case], after: int, last: int) -> float:
    """As the weights of all failures from one source say, where its sampling is steady."""
    weights = [alike[place].weight for place in _within(alike, after, last)]
    return len(weights) / sum(weights) if weights else 1.0
