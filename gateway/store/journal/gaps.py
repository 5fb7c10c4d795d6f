"""The account of records that couldn't be kept."""

from collections.abc import Sequence

import msgspec

from gateway.store.journal.appending import Gap
from gateway.store.protocol import Store


def add(store: Store, gaps: Sequence[Gap]) -> None:
    store.insert("gaps", [msgspec.structs.asdict(gap) for gap in gaps])


def recent(store: Store, limit: int = 10) -> list[Gap]:
    """The latest gaps, newest first."""
    rows = store.query("SELECT * FROM gaps ORDER BY ended_at DESC LIMIT ?", [limit])
    return [Gap(**row) for row in rows]
