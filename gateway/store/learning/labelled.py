"""The operator's own rows: queries with right answers to replay, and sets of examples to show."""

import time
from collections.abc import Sequence

from gateway.store.log import texts
from gateway.store.protocol import Store
from policies.variants.nearest import Example, ExampleSet

ROWS = """(
    SELECT id, route, query, reference FROM imports
    UNION ALL SELECT id, route, query, reference FROM labelled)"""
"""Every query that came from a file, as a table in SQL."""

_PAGE = 5000


def replace(store: Store, route: str, examples: Sequence[Example]) -> None:
    """Make these the route's labelled rows."""
    now = time.time()
    rows = [
        {"id": texts.digest(repr((route, *each))), "created_at": now, "route": route}
        | each._asdict()
        for each in dict.fromkeys(examples)
    ]
    with store.transaction("log"):
        store.insert("routes", [{"name": route, "created_at": now, "last_seen": now}])
        store.execute("DELETE FROM labelled WHERE route = ?", [route])
        for start in range(0, len(rows), _PAGE):
            store.insert("labelled", rows[start : start + _PAGE])


def save_set(store: Store, examples: ExampleSet) -> None:
    store.insert("example_sets", [{"id": examples.id, "data": examples.to_bytes()}])


def set_bytes(store: Store, id: str) -> bytes:
    """A set as it was saved, or nothing: whoever parses it will report the loss."""
    rows = store.query("SELECT data FROM example_sets WHERE id = ?", [id])
    return bytes(rows[0]["data"]) if rows else b""
