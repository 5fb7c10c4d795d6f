"""Find what a conversation drew on its first turn, with or without help from the client."""

import asyncio
import hashlib
import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import BoundedSemaphore
from typing import NamedTuple

from gateway.errors import StoreError
from gateway.proxy.recent import Recent
from gateway.store.log import routes
from gateway.store.log.routes import Assigned, Link
from gateway.store.protocol import Store
from gateway.wire.request import Parsed

LOOKUP_SECONDS = 0.5
"""The longest that a later turn waits for the store, when its conversation isn't in memory."""

_LOOKUPS_AT_ONCE = 32
_CACHE_BYTES = 64 << 20
_ENTRY_BYTES = 500

log = logging.getLogger(__name__)


class Clue(NamedTuple):
    """What ties a request to earlier ones: `values` of the column `link`, the surest first."""

    link: Link
    values: list[str]


def exchange(request: Parsed, reply: str) -> str:
    """The hash by which the next turn finds this one; `reply` is as `Parsed.first_reply` has it.

    Many conversations open alike ("Hi", "Hello!"), so from the second turn on the hash also covers
    the user's second message, and such conversations stop sharing it.
    """
    if request.first_reply is None:
        return _digest(request.opening, reply.strip())
    return _digest(request.opening, request.first_reply.strip(), request.follow_up)


def clue(request: Parsed, conversation: str | None) -> Clue | None:
    """None for a first turn that the client didn't label."""
    if conversation:
        return Clue("conversation", [conversation])
    if request.previous_id:
        return Clue("reply_id", [request.previous_id])
    if request.first_reply is None:
        return None
    first = _digest(request.opening, request.first_reply.strip())
    return Clue("exchange", [exchange(request, ""), first])


class Conversations:
    """Recent assignments in memory, backed by the log. A `route` of None means any route."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._recent: Recent[Assigned] = Recent(_CACHE_BYTES)
        self._threads = ThreadPoolExecutor(4, "conversation-lookup")
        self._slots = BoundedSemaphore(_LOOKUPS_AT_ONCE)

    def remember(
        self, route: str | None, model: str, link: Link, value: str, assigned: Assigned
    ) -> None:
        size = _ENTRY_BYTES + (sys.getsizeof(assigned.chances) if assigned.chances else 0)
        self._recent.put(hash((route, model, link, value)), assigned, size)

    def recall(self, route: str | None, model: str, clue: Clue) -> Assigned | None:
        for value in clue.values:
            if assigned := self._recent.get(hash((route, model, clue.link, value))):
                return assigned
        return None

    async def look_up(self, route: str | None, model: str, clue: Clue) -> Assigned | None:
        """Ask the store once. A store that is slow, busy or down answers "unknown"."""
        if not self._slots.acquire(blocking=False):
            return None
        lookup = self._threads.submit(routes.assigned, self._store, route, model, *clue)
        lookup.add_done_callback(lambda _: self._slots.release())
        try:
            return await asyncio.wait_for(asyncio.wrap_future(lookup), LOOKUP_SECONDS)
        except (TimeoutError, StoreError) as error:
            log.warning("a conversation could not be looked up, and gets the baseline: %r", error)
            return None


def _digest(*texts: str) -> str:
    joined = "\0".join(texts).encode(errors="surrogatepass")
    return hashlib.blake2b(joined, digest_size=12).hexdigest()
