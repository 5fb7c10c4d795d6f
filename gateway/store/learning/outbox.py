"""Events that the webhook has yet to hear of. One learner at a time posts them, oldest first."""

from collections.abc import Collection

import msgspec

from gateway.store.learning.events import Event
from gateway.store.protocol import Store

LOCK = "webhook"
LONGEST_WAIT = 600.0
"""A longer hold was set while the clock was ahead."""


def claim(
    store: Store, kinds: Collection[str], *, since: float, now: float, until: float
) -> tuple[Event, int] | None:
    """The next event and the failures in a row so far. Nothing else is handed out `until` then."""
    sql = """
        SELECT *, (SELECT coalesce(max(failures), 0) FROM webhook) AS failures FROM events
        WHERE NOT notified AND kind = ANY(?) AND created_at > ?
          AND NOT EXISTS (SELECT 1 FROM webhook WHERE free_at > ? AND free_at <= ?)
        ORDER BY created_at LIMIT 1"""
    params = [list(kinds), since, now, now + LONGEST_WAIT]
    if not store.query(sql, params):  # the usual case, which takes no lock
        return None
    with store.transaction(LOCK):
        for row in store.query(sql, params):
            hold(store, until, row["failures"])
            return msgspec.convert(row, Event), row["failures"]
    return None


def hold(store: Store, until: float, failures: int) -> None:
    sql = """
        INSERT INTO webhook VALUES (1, ?, ?)
        ON CONFLICT (id) DO UPDATE SET free_at = excluded.free_at, failures = excluded.failures"""
    store.execute(sql, [until, failures])


def finish(store: Store, event: Event) -> None:
    with store.transaction(LOCK):
        store.execute("UPDATE events SET notified = TRUE WHERE id = ?", [event.id])
        hold(store, 0, 0)
