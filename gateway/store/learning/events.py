"""The record of every decision, by the learner or by a person, with its reason."""

import time
import uuid

import msgspec
from msgspec import Struct

from gateway.store.protocol import Store


class Event(Struct, frozen=True):
    id: str
    created_at: float
    route: str
    model: str
    kind: str
    """`testing`, `promoted`, `withdrawn`, `upgrade`, `budget_spent`, `baseline_changed`,
    `variant_refused`, or the name of an operator's command."""
    reason: str
    release: int | None = None
    variant: str | None = None


def record(
    store: Store,
    route: str,
    model: str,
    kind: str,
    reason: str,
    *,
    release: int | None = None,
    variant: str | None = None,
) -> None:
    event = Event(uuid.uuid4().hex, time.time(), route, model, kind, reason, release, variant)
    store.insert("events", [msgspec.structs.asdict(event)])


def recent(store: Store, route: str, limit: int = 100) -> list[Event]:
    """A route's events, newest first."""
    sql = "SELECT * FROM events WHERE route = ? ORDER BY created_at DESC LIMIT ?"
    return msgspec.convert(store.query(sql, [route, limit]), list[Event])
