"""What only a person can settle, on any route."""

import time
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gateway.config import Config
from gateway.llm import retirement
from gateway.store.journal import reserve
from gateway.store.learning import events, experiments
from gateway.store.learning.ledger import DAY, day_of
from gateway.store.log import versions
from gateway.store.protocol import Store
from gateway.views.figures import counted

LOSSES = ("withdrawn", "expired")
SETTLING = ("promoted", "pin", "rollback", "reject", "pause", "resume", "mode", "add_variant")
"""After one of these, somebody has seen a loss or the route has got over it."""


class Matter(Struct, frozen=True):
    kind: Literal["disk", "withdrawal", "retirement", "approval", "cap"]
    route: str
    model: str | None
    text: str
    at: float | None = None


def matters(store: Store, config: Config) -> list[Matter]:
    """The gravest kind first."""
    return [
        *_filling_disk(config),
        *_withdrawals(store),
        *retirements(store, config),
        *_approvals(store),
        *_spent_caps(store),
    ]


def retirements(store: Store, config: Config) -> Iterator[Matter]:
    """Of the models that clients asked for this week, and of the writer and the judge."""
    now = time.time()
    for route, model, served in versions.in_use(store, now - 7 * DAY):
        if (ending := retirement.of_subject(config, model, served)) and ending.is_near(now):
            yield Matter("retirement", route, model, ending.sentence(now))
    for role, ending in retirement.of_roles(config).items():
        if ending.is_near(now):
            yield Matter("retirement", "", None, f"The {role} {ending.sentence(now)}")


def _filling_disk(config: Config) -> Iterator[Matter]:
    if config.data.is_dir() and (warning := reserve.shortage(config.data)):
        yield Matter("disk", "", None, warning)


def _withdrawals(store: Store) -> Iterator[Matter]:
    settled = set()  # by a later event on the whole route
    for event in events.latest(store, (*LOSSES, *SETTLING), time.time() - 7 * DAY):
        if event.kind in LOSSES and event.route not in settled:
            yield Matter("withdrawal", event.route, event.model, event.reason, event.created_at)
        elif not event.model:
            settled.add(event.route)


def _approvals(store: Store) -> Iterator[Matter]:
    for experiment in experiments.find(store):
        if pending := len(experiment.tree.waiting()):
            text = f"{counted(pending, 'variant')} can't be tried until you approve."
            yield Matter("approval", experiment.route, experiment.model, text)


def _spent_caps(store: Store) -> Iterator[Matter]:
    today = events.latest(store, ("budget_spent",), day_of(time.time()) * DAY)
    for event in {each.route: each for each in today}.values():
        text = f"Learning has stopped: {event.reason}."
        yield Matter("cap", event.route, None, text, event.created_at)
