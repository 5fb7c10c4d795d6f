"""Who gets which prompt: the part of a rollout that the proxy serves from."""

import time
from collections.abc import Mapping
from random import Random
from typing import Literal, NamedTuple

import msgspec

from policies.routes.templates import Template
from policies.variants.release import Release
from policies.variants.tree import BASELINE, Variant

Arm = Literal["holdout", "serving", "testing", "explore", "pinned"]


class Share(msgspec.Struct, frozen=True, omit_defaults=True):
    """A fraction of new conversations, and the release or the variant that they get."""

    arm: Arm
    fraction: float
    release: int | None = None
    variant: str | None = None


class Assignment(NamedTuple):
    """One draw. Without an arm, the conversation gets the baseline and is in no test."""

    arm: Arm | None
    release: int | None
    variant: Variant | None
    chances: dict[str, float]  # of every variant id that this query could have drawn
    propensity: float
    epoch: int


class Split(msgspec.Struct, frozen=True, kw_only=True):
    """The traffic split of one route and requested model. Shares hold for a whole epoch."""

    template: Template | None = None
    epoch: int = 0
    shares: tuple[Share, ...] = ()  # they sum to 1; none while paused or observing
    variants: dict[str, Variant] = {}  # explored or pinned, for new or running conversations
    releases: tuple[int, ...] = ()  # likewise
    fallback: int | None = None  # the release served before, for when this one's file is damaged
    examples: tuple[str, ...] = ()  # the sets of examples that its variants carry
    barred: frozenset[str] = frozenset()  # ids that get the baseline when a release picks them
    expires_at: float | None = None
    operator_mode: bool = False  # an operator's command, not the settings, chose the mode

    def assign(self, query: str, releases: Mapping[int, Release], rng: Random) -> Assignment:
        """Draw an arm for a conversation's first turn."""
        if not self._in_force():
            return Assignment(None, None, None, {BASELINE: 1.0}, 1.0, self.epoch)
        chances: dict[str, float] = {}
        remaining = rng.random()
        for share in self.shares:
            pick = self._pick(share, query, releases)
            pick_id = pick.id if pick else BASELINE
            chances[pick_id] = chances.get(pick_id, 0.0) + share.fraction
            if remaining >= 0:
                drawn, variant, variant_id = share, pick, pick_id
            remaining -= share.fraction
        propensity = min(1.0, chances[variant_id])
        return Assignment(drawn.arm, drawn.release, variant, chances, propensity, self.epoch)

    def forecast(self, query: str, releases: Mapping[int, Release]) -> float | None:
        """What the test in progress expects of a query, whichever arm draws it."""
        for share in self.shares:
            if share.arm == "testing" and (forecast := releases[share.release or 0].forecast):
                return forecast(query)
        return None

    def stands(self, arm: str | None, release: int | None, variant_id: str) -> bool:
        """Whether a later turn may keep what its conversation was assigned."""
        if not self._in_force() or variant_id in self.barred:
            return False
        if release is not None:
            return release in self.releases
        return arm == "holdout" or variant_id in self.variants

    def variant(self, variant_id: str, releases: Mapping[int, Release]) -> Variant | None:
        """The variant with this id; None for the baseline and for one that is gone."""
        if variant_id == BASELINE:
            return None
        if variant_id in self.variants:
            return self.variants[variant_id]
        loaded = (releases[number] for number in self.releases if number in releases)
        return next(filter(None, (release.variant(variant_id) for release in loaded)), None)

    def _in_force(self) -> bool:
        return bool(self.shares) and (self.expires_at is None or time.time() < self.expires_at)

    def _pick(self, share: Share, query: str, releases: Mapping[int, Release]) -> Variant | None:
        if share.release is not None:
            variant = releases[share.release].choose(query)
        else:
            variant = self.variants[share.variant] if share.variant else None
        return None if variant is None or variant.id in self.barred else variant
