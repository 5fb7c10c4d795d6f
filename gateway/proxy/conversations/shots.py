"""Telling an application's few-shot turns from a conversation's history.

A real exchange is followed by one user message, give or take an edit. An example is followed by
every user's.
"""

from gateway.proxy.recent import Recent
from gateway.wire.request import Parsed

UNKNOWN, RELAYED = 2, 8
"""Different queries that must follow an exchange that we never relayed, and one that we did."""

_CACHE_BYTES, _ENTRY_BYTES = 8 << 20, 400


class Shots:
    def __init__(self) -> None:
        self._examples: Recent[bool] = Recent(_CACHE_BYTES)
        self._followers: Recent[frozenset[int]] = Recent(_CACHE_BYTES)

    def end(self, request: Parsed, route: str) -> bool:
        """Whether the request's turns end with a known example, and then its query."""
        if not self._examples.get(key := _key(request, route)):
            return False
        self._examples.put(key, True, _ENTRY_BYTES)
        return True

    def notice(self, request: Parsed, route: str, conversation: str | None) -> bool:
        """Count a request that seems to continue `conversation`. True if it turns out not to."""
        if (key := _key(request, route)) is None:
            return False
        followers = (self._followers.get((key, conversation)) or frozenset()) | {
            hash(request.query)
        }
        if len(followers) < (RELAYED if conversation else UNKNOWN):
            self._followers.put((key, conversation), followers, _ENTRY_BYTES)
            return False
        self._examples.put(key, True, _ENTRY_BYTES)
        return True


def _key(request: Parsed, route: str) -> int | None:
    history = request.history
    return hash((route, history.earlier[:2])) if history.new and history.answered else None
