"""Noticing that the model changed: by the name it is served under, by probes, or by drift."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct, field

from policies.detection.probes import Probe

WINDOW = 200
"""The latest names that are looked at."""

ESTABLISHED = 10
MIN_STREAK = 20
FLUKE = 1e-8
DOMINANT = 0.9

DRIFT_BLOCK = 100
DRIFT_MEMORY = 2000
DRIFT_GAP = 0.10
DRIFT_EVIDENCE = 20.0
"""A G statistic that chance passes about once in 100,000 looks."""


class Average(NamedTuple):
    mean: float = 0.0
    outcomes: int = 0

    def merged(self, other: "Average") -> "Average":
        count = self.outcomes + other.outcomes
        return Average((self.mean * self.outcomes + other.mean * other.outcomes) / count, count)


class Level(Struct):
    """The holdout's mean outcome. Recent blocks that differ from it are summed apart."""

    usual: Average = Average()
    recent: Average = Average()

    def drifted(self, block: Sequence[float]) -> bool:
        """Take in a block of new outcomes. After a drift, they are the usual ones.

        The two-sample G-test is exact in the limit for 0/1 outcomes, and cautious for fractions.
        """
        usual, recent = self.usual, self.recent.merged(Average(fmean(block), len(block)))
        pooled, gap = usual.merged(recent), abs(recent.mean - usual.mean)
        g = 2 * sum(part.outcomes * _divergence(part.mean, pooled.mean) for part in (usual, recent))
        if g > DRIFT_EVIDENCE and gap >= DRIFT_GAP:
            self.usual, self.recent = recent, Average()
            return True
        if gap >= DRIFT_GAP / 2 and recent.outcomes < usual.outcomes:
            self.recent = recent
        else:
            self.usual = Average(pooled.mean, min(pooled.outcomes, DRIFT_MEMORY))
            self.recent = Average()
        return False


class Upgrade(Struct, frozen=True, omit_defaults=True):
    """What a BudgetAPO run starts from. A run asked for by hand may leave everything out."""

    old_version: str | None = None
    old_release: int | None = None
    old_pin: str | None = None
    source: str | None = None
    """The requested model whose logged traffic is replayed, where that isn't the run's own."""
    since: float | None = None
    """When the model changed. The run is obsolete if it has changed again since."""
    budget: int | None = None
    examples: str | None = None
    """A variant that carries nearest examples, to be checked beside the old prompts."""


class Detector(Struct, omit_defaults=True):
    """What must be remembered between looks at one route under one requested model."""

    version: str | None = None
    """The served name, once it is established."""
    primary: bool = False
    """This is the model that the route's client mainly asks for."""
    was_primary: bool = False

    probes: list[Probe] = []
    levels: dict[str, Level] = field(default_factory=dict)
    """By scorer."""
    drift_read_to: float = 0.0

    def forget_behaviour(self) -> None:
        """Drop the probes and the mean outcome, which an edit or a new model makes stale."""
        self.probes, self.levels = [], {}


def established(names: Sequence[str]) -> str | None:
    """The first name to be seen ten times, so that a stray first reply sets no precedent."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        if seen[name] == ESTABLISHED:
            return name
    return None


def successor(current: str, names: Sequence[str], familiar: Collection[str] = ()) -> str | None:
    """The name that has taken over from `current`, given the latest names, oldest first.

    It must have come n >= 20 times since `current` last did, with p^n < 1e-8 for its earlier
    share p. So a clean switch takes 20 replies, while a name that has long been part of the mix
    needs a streak that the mix would never produce. Where stragglers break every streak, it must
    lead of late and hold 90% of a full window. A `familiar` name, whose proof has been kept, is
    back after a streak of ten: going back costs nothing.
    """
    names = names[-WINDOW:]
    if len(last := set(names[-ESTABLISHED:])) == 1 and last.issubset(familiar):
        return names[-1]
    start = max((i + 1 for i, name in enumerate(names) if name == current), default=0)
    for name, streak in Counter(names[start:]).most_common(1):
        share = names[:start].count(name) / max(start, 1)
        if streak >= MIN_STREAK and share**streak < FLUKE:
            return name
    for name, _ in Counter(names[-MIN_STREAK:]).most_common(1):
        if name != current and names.count(name) >= DOMINANT * WINDOW:
            return name
    return None


def _divergence(p: float, q: float) -> float:
    """Kullback-Leibler divergence between two coins."""
    return sum(a * math.log(a / b) for a, b in ((p, q), (1 - p, 1 - q)) if a > 0 and b > 0)
