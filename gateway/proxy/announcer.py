"""Tell the other replicas of each turn, in the background, a few milliseconds after it."""

import logging
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from gateway.errors import StoreError
from gateway.store.log import conversations
from gateway.store.log.conversations import Turn
from gateway.store.protocol import Store

PAUSE_SECONDS = 0.01
"""Between writes, so that a busy replica's turns go in batches."""
KEEP_SECONDS = 60
_BACKLOG = 10_000
_RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


class Announcer:
    """What the store doesn't take is dropped: the journal has it too."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: deque[Turn] = deque(maxlen=_BACKLOG)
        self._thread = ThreadPoolExecutor(1, "announcer")
        self._due = False
        self._expire_at = 0.0

    def announce(self, turn: Turn) -> None:
        self._waiting.append(turn)
        if not self._due:
            self._due = True
            self._thread.submit(self._write)

    def _write(self) -> None:
        self._due = False
        turns = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            conversations.announce(self._store, turns)
            if (now := time.monotonic()) > self._expire_at:
                self._expire_at = now + KEEP_SECONDS / 10
                conversations.expire(self._store, KEEP_SECONDS)
        except StoreError as error:
            log.debug("the other replicas were not told of %d turns: %s", len(turns), error)
            time.sleep(_RETRY_SECONDS)
        time.sleep(PAUSE_SECONDS)
