"""The record of every decision, by the learner or by a person, with its reason."""

import time
import uuid
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from gateway.store.protocol import Store

Channel = Literal["learner", "console", "command"]


class Event(Struct, frozen=True):
    id: str
    created_at: float
    route: str
    model: str
    kind: str
    """`testing`, `promoted`, `withdrawn`, `upgrade`, `budget_spent`, `baseline_changed`,
    `variant_refused`, `retiring`, `compared`, or the name of an operator's command."""
    reason: str
    release: int | None = None
    variant: str | None = None
    source: Channel = "learner"
    user_name: str = ""
    """As the operator gave it. Nothing checks it."""


def record(
    store: Store,
    route: str,
    model: str,
    kind: str,
    reason: str,
    *,
    release: int | None = None,
    variant: str | None = None,
    source: Channel = "learner",
    user_name: str = "",
    id: str | None = None,
) -> None:
    """An event with an `id` of its own is recorded only once."""
    what = route, model, kind, reason, release, variant
    event = Event(id or uuid.uuid4().hex, time.time(), *what, source, user_name)
    store.insert("events", [msgspec.structs.asdict(event)])


def recent(store: Store, route: str, limit: int = 100, skip: int = 0) -> list[Event]:
    """A route's events, newest first."""
    sql = "SELECT * FROM events WHERE route = ? ORDER BY created_at DESC, id LIMIT ? OFFSET ?"
    return msgspec.convert(store.query(sql, [route, limit, skip]), list[Event])


def of_kinds(
    store: Store, route: str | None, kinds: Sequence[str], since: float = 0.0, limit: int = 100
) -> list[Event]:
    """The latest events of some kinds, however many of other kinds came after them."""
    sql = """
        SELECT * FROM events WHERE route = coalesce(?, route) AND kind = ANY(?) AND created_at >= ?
        ORDER BY created_at DESC LIMIT ?"""
    return msgspec.convert(store.query(sql, [route, list(kinds), since, limit]), list[Event])


def latest(store: Store, kinds: Sequence[str], since: float) -> list[Event]:
    """The last event of these kinds for each route and model, newest first."""
    sql = """
        SELECT * FROM (
            SELECT DISTINCT ON (route, model) * FROM events
            WHERE kind = ANY(?) AND created_at >= ?
            ORDER BY route, model, created_at DESC
        ) AS latest ORDER BY created_at DESC"""
    return msgspec.convert(store.query(sql, [list(kinds), since]), list[Event])
