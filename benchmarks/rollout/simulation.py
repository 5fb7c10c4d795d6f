"""Simulated traffic in front of a real `Rollout`, in place of the proxy and the store."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from policies.rollout.lifecycle import DAY, Decision, Limits, Rollout
from policies.rollout.sequential import Moments, Pairs
from policies.rollout.split import Share
from policies.rollout.tallies import COST, ERRORS, OUTCOME, Group, Raters, Tallies
from reward.arrays import Floats, Mask

EVERY = slice(None)


@dataclass(frozen=True)
class Traffic:
    """`base` is the baseline's success rate after so many conversations."""

    base: Callable[[int], float] = lambda _: 0.5
    rated: float = 1.0
    per_day: float = 20_000
    turns: int = 1  # at most; the turns of a conversation share its difficulty
    forecast: bool = False  # each conversation's difficulty is known in part before its draw
    delay: int = 0  # conversations that pass before feedback arrives


@dataclass(frozen=True)
class Behaviour:
    """What a release or a variant really does."""

    lift: float = 0.0
    errors: float = 0.01
    tokens: float = 1000.0
    silenced: float = 0.0  # the share of bad outcomes that go unreported


@dataclass
class Simulation:
    seed: int
    traffic: Traffic = field(default_factory=Traffic)
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.seed)
        self.rollout = Rollout()
        self.truth: dict[Group, Behaviour] = {None: Behaviour()}
        self.events: list[Decision] = []
        self.conversations = self.scored = 0
        self.gained = 0.0  # the true lift, summed over all conversations
        self._numbers = count(1)
        self._tallies: dict[int, dict[Group, dict[str, Moments]]] = defaultdict(dict)
        self._late: deque[tuple[int, int, Group, Moments]] = deque()
        self._heard_at = 0.0
        self.raters: Raters | None = None

    @property
    def now(self) -> float:
        return self.conversations / self.traffic.per_day * DAY

    @property
    def tallies(self) -> Tallies:
        return Tallies(self._tallies, self._heard_at, self.raters).since(self.rollout.oldest_epoch)

    def offer(self, behaviour: Behaviour) -> int:
        release = self.release(behaviour)
        self.rollout.offer(release)
        return release

    def release(self, behaviour: Behaviour) -> int:
        number = next(self._numbers)
        self.truth[number] = behaviour
        return number

    def explore(self, variants: Mapping[str, Behaviour]) -> None:
        self.truth.update(variants)
        self.rollout.explore(each for each in self.truth if isinstance(each, str))

    def saw(self, kind: str) -> bool:
        return any(event.kind == kind for event in self.events)

    def run(self, conversations: int, *, step: int = 20, until: str | None = None) -> bool:
        """Look after every `step` conversations. Stop early, and say so, at an event of a kind."""
        for _ in range(conversations // step):
            seen = len(self.events)
            self.step(step)
            if any(event.kind == until for event in self.events[seen:]):
                return True
        return False

    def step(self, conversations: int) -> None:
        self.play(self.rollout.allocate(self.limits, self.now), conversations)
        self.conversations += conversations
        while self._late and self._late[0][0] <= self.conversations:
            _, epoch, group, outcomes = self._late.popleft()
            self.add(epoch, group, OUTCOME, outcomes)
        self.rollout.review(self.tallies, self.limits, self.now)
        if variant := self.rollout.nominee():
            self.rollout.offer_explored(variant, self.release_of(variant))
        self.events += self.rollout.events
        self.rollout.events.clear()

    def release_of(self, variant: str) -> int:
        return self.release(self.truth[variant])

    def play(self, shares: tuple[Share, ...], conversations: int) -> None:
        sizes = self.rng.multinomial(conversations, [share.fraction for share in shares])
        for share, size in zip(shares, sizes.tolist(), strict=True):
            if size:
                self._serve(share, size)

    def _serve(self, share: Share, size: int) -> None:
        group, epoch, rng = share.release or share.variant, self.rollout.epoch, self.rng
        truth = self.truth[group]
        rate = min(max(self.traffic.base(self.conversations) + truth.lift, 0.001), 0.999)
        turns = rng.integers(1, self.traffic.turns + 1, size)
        ease = rng.beta(rate, 1 - rate, size)
        outcomes = rng.binomial(turns, ease) / turns
        forecasts = ease - truth.lift + rng.normal(0, 0.3, size) if self.traffic.forecast else None
        rated = rng.random(size) < self.traffic.rated * (1 - truth.silenced * (1 - outcomes))
        failures = int(rng.binomial(size, truth.errors))
        tokens = truth.tokens * turns * rng.lognormal(-0.32, 0.8, size)
        self.add(epoch, group, ERRORS, Moments(size, failures, failures))
        self.add(epoch, group, COST, moments(tokens))
        due = self.conversations + self.traffic.delay
        self._late.append((due, epoch, group, moments(outcomes, forecasts, rated)))
        self.gained += truth.lift * size

    def add(self, epoch: int, group: Group, metric: str, values: Moments) -> None:
        tally = self._tallies[epoch].setdefault(group, {})
        tally[metric] = tally.get(metric, Moments()) + values
        if metric == OUTCOME and values.count:
            self.scored += values.count
            self._heard_at = self.now


def moments(
    values: Floats, predictors: Floats | None = None, kept: Mask | slice = EVERY
) -> Moments:
    y = values[kept]
    total, squares, pairs = float(y.sum()), float(y @ y), Pairs()
    if predictors is not None:
        x = predictors[kept]
        pairs = Pairs(len(y), float(x.sum()), total, float(x @ x), float(x @ y), squares)
    return Moments(len(y), total, squares, pairs)
