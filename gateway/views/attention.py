"""What only a person can settle, on any route."""

import time
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gateway.store.learning import events, experiments
from gateway.store.learning.ledger import DAY, day_of
from gateway.store.protocol import Store
from gateway.views.figures import counted

LOSSES = ("withdrawn", "expired")
SETTLING = ("promoted", "pin", "rollback", "reject", "pause", "resume", "mode", "add_variant")
"""After one of these, somebody has seen a loss or the route has got over it."""


class Matter(Struct, frozen=True):
    kind: Literal["withdrawal", "retirement", "approval", "cap"]
    route: str
    model: str | None
    text: str
    at: float | None = None


def matters(store: Store) -> list[Matter]:
    """The gravest kind first."""
    return [*_withdrawals(store), *_approvals(store), *_spent_caps(store)]


def _withdrawals(store: Store) -> Iterator[Matter]:
    for event in events.latest_by_route(store, (*LOSSES, *SETTLING), time.time() - 7 * DAY):
        if event.kind in LOSSES:
            yield Matter("withdrawal", event.route, event.model, event.reason, event.created_at)


def _approvals(store: Store) -> Iterator[Matter]:
    for experiment in experiments.find(store):
        if pending := len(experiment.tree.having("pending")):
            text = f"{counted(pending, 'variant')} can't be tried until you approve."
            yield Matter("approval", experiment.route, experiment.model, text)


def _spent_caps(store: Store) -> Iterator[Matter]:
    for event in events.latest_by_route(store, ("budget_spent",), day_of(time.time()) * DAY):
        text = f"Learning has stopped: {event.reason}."
        yield Matter("cap", event.route, None, text, event.created_at)
