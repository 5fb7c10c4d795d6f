"""The operator's own rows: queries with right answers to replay, and sets of examples to show."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from gateway.store.log import texts
from gateway.store.protocol import Store, by_bytes
from policies.variants.nearest import ExampleSet

ROWS = """(
    SELECT id, route, query, reference, NULL AS request FROM imports
    UNION ALL SELECT id, route, query, reference, request FROM labelled)"""
"""Every query that came from a file, as a table in SQL."""


class Labelled(NamedTuple):
    query: str
    reference: str
    request: str | None = None
    """A Chat request with no model or system prompt, where there is more to send than the query."""


def replace(store: Store, route: str, examples: Iterable[Labelled]) -> None:
    """Make these the route's labelled rows."""
    now = time.time()
    rows = [
        {"id": texts.digest(repr((route, *filter(None, each)))), "created_at": now, "route": route}
        | each._asdict()
        for each in dict.fromkeys(examples)
    ]
    with store.transaction("log"):
        store.insert("routes", [{"name": route, "created_at": now, "last_seen": now}])
        store.execute("DELETE FROM labelled WHERE route = ?", [route])
        for page in by_bytes(rows):
            store.insert("labelled", page)


def save_set(store: Store, examples: ExampleSet) -> None:
    store.insert("example_sets", [{"id": examples.id, "data": examples.to_bytes()}])


def set_bytes(store: Store, id: str) -> bytes:
    """A set as it was saved, or nothing: whoever parses it will report the loss."""
    rows = store.query("SELECT data FROM example_sets WHERE id = ?", [id])
    return bytes(rows[0]["data"]) if rows else b""
