"""The turns that only the store has, read within a time limit, and ours written for replicas."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import BoundedSemaphore
from typing import TypeVar

from gateway.errors import StoreError, StoreUnavailable
from gateway.store.log import conversations
from gateway.store.log.conversations import Turn
from gateway.store.protocol import Store

T = TypeVar("T")

LOOKUP_SECONDS = 0.5
"""The longest that a later turn waits for the store's answer, or for another replica's word."""
PAUSE_SECONDS = 0.01
"""Between announcements, so that a busy replica's turns go in batches."""
LEAST_PATIENCE_SECONDS = 3 * PAUSE_SECONDS

_LOOKUPS_AT_ONCE = 256
_BACKLOG = 10_000
_RETRY_SECONDS, _EXPIRY_SECONDS = 1.0, 6.0

log = logging.getLogger(__name__)


class Stored:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._readers = ThreadPoolExecutor(8, "conversation-lookup")
        self._slots = BoundedSemaphore(_LOOKUPS_AT_ONCE)
        self._patience: dict[str, float] = {}
        self._writer = ThreadPoolExecutor(1, "announcer")
        self._unannounced: deque[Turn] = deque(maxlen=_BACKLOG)
        self._due = False
        self._expire_at = 0.0

    async def ask(self, lookup: Callable[[Store], T], seconds: float | None = None) -> T:
        """Raises `StoreError` if the store is slow, busy or down."""
        if not self._slots.acquire(blocking=False):
            raise StoreError("too many lookups are waiting")
        answer = self._readers.submit(lookup, self._store)
        answer.add_done_callback(lambda _: self._slots.release())
        try:
            return await asyncio.wait_for(asyncio.wrap_future(answer), seconds or LOOKUP_SECONDS)
        except TimeoutError:
            raise StoreError("the store was too slow to answer") from None

    async def wait_for(self, lookup: Callable[[Store], T | None], route: str) -> T | None:
        """Ask until another replica's word has had time to arrive.

        A client that rewrites its history is never found, and would wait on every turn. So a
        route's patience is halved by each wait in vain, and restored by one that pays.
        """
        if found := await self.ask(lookup):
            return found
        pause, patience = PAUSE_SECONDS / 4, self._patience.get(route, LOOKUP_SECONDS)
        deadline = time.monotonic() + patience
        while (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(pause, left))
            if found := await self.ask(lookup):
                self._patience.pop(route, None)
                return found
            pause *= 2
        self._patience[route] = max(patience / 2, LEAST_PATIENCE_SECONDS)
        return None

    def announce(self, turn: Turn) -> None:
        """Tell the other replicas, in the background, within milliseconds."""
        self._unannounced.append(turn)
        self.tidy()

    def tidy(self) -> None:
        """Write what is waiting, and now and then delete what the log has taken over."""
        if not self._due:
            self._due = True
            self._writer.submit(self._write)

    def _write(self) -> None:
        """What a store that is down doesn't take goes with the next turn."""
        self._due = False
        turns = [self._unannounced.popleft() for _ in range(len(self._unannounced))]
        try:
            conversations.announce(self._store, turns)
            turns = []
            if (now := time.monotonic()) > self._expire_at:
                self._expire_at = now + _EXPIRY_SECONDS
                conversations.expire(self._store)
        except StoreError as error:
            log.debug("the other replicas were not told of %d turns: %s", len(turns), error)
            if isinstance(error, StoreUnavailable):
                self._unannounced.extend(turns)
            time.sleep(_RETRY_SECONDS)
        time.sleep(PAUSE_SECONDS)
