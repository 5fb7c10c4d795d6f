"""A store that asks each question once, for the short while that one screen is being drawn."""

from collections.abc import Sequence
from typing import Any

from gateway.store.protocol import Row, Store


class Memo:
    """A screen's parts read the same few rows, and so they agree on them. Nothing refreshes it."""

    def __init__(self, store: Store) -> None:
        self.execute, self.insert, self.transaction = store.execute, store.insert, store.transaction
        self._store = store
        self._answers: dict[tuple[str, str], list[Row]] = {}

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        if (question := (sql, repr(params))) not in self._answers:
            self._answers[question] = self._store.query(sql, params)
        return [dict(row) for row in self._answers[question]]
