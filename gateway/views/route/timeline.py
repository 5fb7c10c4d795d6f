"""A route's live outcomes over time, for the traffic that got rewrites and for the holdout."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple

from msgspec import Struct

from gateway.store.learning import events
from gateway.store.learning.events import Event
from gateway.store.log import pages
from gateway.store.log.pages import Bucket
from gateway.store.protocol import Store

SLOTS = 60
FEWEST = 30
"""Outcomes in a point. Thin traffic, such as the holdout's, gets fewer and steadier points."""

ENDINGS = ("upgrade", "withdrawn", "expired", "rollback")
MILESTONES = ("promoted", "pin", *ENDINGS)


class Group(NamedTuple):
    arms: tuple[str | None, ...]
    broken_by: tuple[str, ...]
    """Events that no point averages over, and no line crosses."""


GROUPS = MappingProxyType(
    {
        "served": Group(("serving", "pinned"), ENDINGS),
        "tested": Group(("testing", "explore"), MILESTONES),
        "holdout": Group(("holdout",), ("upgrade",)),
        "unassigned": Group((None,), MILESTONES),
    }
)


class Average(Struct, frozen=True):
    """A mean outcome. Its 95% margin describes this point alone, and decides nothing."""

    at: float
    outcomes: int
    mean: float
    margin: float
    era: int
    """Counts the breaks before it."""


class Timeline(Struct, frozen=True):
    start: float
    end: float
    scorer: str | None
    scorers: list[str]
    """Every scorer with outcomes in the span, the busiest first. They are never pooled."""
    groups: dict[str, list[Average]]
    milestones: list[Event]


def timeline(
    store: Store, route: str, model: str | None, start: float, scorer: str | None = None
) -> Timeline:
    end = time.time()
    # A power of two, so that the points stay where they are as the span grows.
    step = 2.0 ** math.ceil(math.log2(max(end - start, 1) / SLOTS))
    buckets = pages.buckets(store, route, model, start, step)
    sizes: Counter[str] = Counter()
    for bucket in buckets:
        sizes[bucket.scorer] += bucket.size
    scorers = [name for name, _ in sizes.most_common()]
    if scorer not in scorers:
        scorer = next(iter(scorers), None)
    milestones = [e for e in events.of_kinds(store, route, MILESTONES, start) if e.model == model]
    groups = {
        name: list(_averages(own, [e.created_at for e in milestones if e.kind in group.broken_by]))
        for name, group in GROUPS.items()
        if (own := [b for b in buckets if b.scorer == scorer and b.arm in group.arms])
    }
    if len(groups) > 1 and sum(each.outcomes for each in groups.get("unassigned", ())) < FEWEST:
        groups.pop("unassigned", None)  # the few that came before the first test
    return Timeline(start, end, scorer, scorers, groups, milestones)


def _averages(buckets: Sequence[Bucket], breaks: Sequence[float]) -> Iterator[Average]:
    in_order = sorted(buckets, key=attrgetter("at"))
    for era, own in groupby(in_order, lambda bucket: sum(at < bucket.at for at in breaks)):
        yield from (_average(run, era) for run in _runs(list(own)))


def _runs(buckets: Sequence[Bucket]) -> Iterator[list[Bucket]]:
    """Consecutive slots, gathered until they hold enough. The last takes in any remainder."""
    left, run = sum(bucket.size for bucket in buckets), []
    for _, slot in groupby(buckets, attrgetter("slot")):
        run += list(slot)
        size = sum(bucket.size for bucket in run)
        if size == left or min(size, left - size) >= FEWEST:
            yield run
            left, run = left - size, []


def _average(run: Sequence[Bucket], era: int) -> Average:
    """The margin adds two 0s and two 1s (Agresti and Coull), so that a perfect run keeps one."""
    size = sum(bucket.size for bucket in run)
    total, squares = sum(b.total for b in run), sum(b.squares for b in run)
    variance = (squares + 2) / (size + 4) - ((total + 2) / (size + 4)) ** 2
    at = sum(bucket.at * bucket.size for bucket in run) / size
    return Average(at, size, total / size, 1.96 * math.sqrt(variance / (size + 4)), era)
