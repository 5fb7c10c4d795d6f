"""Which routes need a look: those that have changed, and those that asked for one by now."""

import time

from gateway.store.log import traffic
from gateway.store.protocol import Store

SLACK = 15.0
"""How long a row may take from its timestamp to its commit."""


class Agenda:
    """Every route is due at first. While nothing changes, asking costs one small query."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._asked_at: float | None = None
        self._seen: dict[tuple[str, int], float] = {}
        self._wanted: dict[str, float] = {}

    def due(self) -> set[str]:
        now = time.time()
        if self._asked_at and self._asked_at > now:
            self._asked_at = None  # The clock has been put back, so no appointment holds.
        changes = traffic.changes(self._store, (self._asked_at or now) - SLACK)
        if self._asked_at is None:
            self._wanted = {route.name: now for route in traffic.routes(self._store)}
        self._wanted |= {key[0]: now for key, at in changes.items() if self._seen.get(key) != at}
        self._asked_at, self._seen = now, changes
        return {route for route, at in self._wanted.items() if at <= now}

    def reschedule(self, route: str, at: float) -> None:
        """A route stays due until this says when it is next wanted. Infinity is never."""
        self._wanted[route] = at
