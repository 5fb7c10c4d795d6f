"""The state on which an operator decides. A form carries its stamp, so a stale one is refused."""

import hashlib
from typing import Literal

import msgspec
from msgspec import Struct

from gateway.config import Config, Mode
from gateway.experiments import publishing
from gateway.store.learning import experiments, splits
from gateway.store.protocol import Store
from policies.variants.tree import Status

Action = Literal[
    "approve",
    "reject",
    "pin",
    "unpin",
    "rollback",
    "pause",
    "resume",
    "mode",
    "add_variant",
    "learn",
]


class RouteState(Struct):
    paused: bool
    mode: Mode
    baseline_version: str = ""
    releases: tuple[int | None, ...] = ()
    """The served one, its challenger, and the one that a rollback returns to."""
    pinned: str | None = None
    statuses: dict[str, Status] = {}

    def stamp(self, action: Action, variant_id: str | None = None) -> str:
        """A digest of what the action rests on, so that the learner's progress blocks no pause."""
        variant = self.baseline_version, self.statuses.get(variant_id or "")
        grounds: object
        match action:
            case "pause":
                grounds = self.paused
            case "mode" | "learn":
                grounds = self.mode
            case "approve" | "add_variant":
                grounds = variant
            case _:
                grounds = variant, self.paused, self.mode, self.releases, self.pinned
        return hashlib.blake2b(msgspec.json.encode(grounds), digest_size=6).hexdigest()


def route_state(store: Store, config: Config, route: str, model: str | None) -> RouteState:
    """`model` is None for a route that has no experiment yet."""
    found = RouteState(splits.switches(store, route).paused, publishing.mode(store, config, route))
    if model is not None:
        experiment = experiments.load(store, route, model)
        rollout = experiment.rollout
        previous = rollout.previous.release if rollout.previous else None
        found.baseline_version, found.pinned = experiment.template.version, rollout.pinned
        found.releases = rollout.serving, rollout.challenger, previous
        found.statuses = {variant.id: variant.status for variant in experiment.tree}
    return found
