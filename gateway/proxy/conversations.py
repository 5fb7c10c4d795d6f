"""Find what a conversation has drawn, with or without help from the client.

The board has the recent turns of this gateway's workers, before their replies end. The store has
the rest: older turns in the log, and those that other replicas have just announced.
"""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from threading import BoundedSemaphore

import msgspec

from gateway.errors import StoreError
from gateway.proxy.announcer import PAUSE_SECONDS, Announcer
from gateway.proxy.board import Board, Key, digest
from gateway.store.log import conversations
from gateway.store.log.conversations import LAST, Assigned, Clue, Link, Turn
from gateway.store.protocol import Store
from gateway.wire.request import Parsed

LOOKUP_SECONDS = 0.5
"""The longest that a later turn waits for the store's answer, or for another replica's word."""
LEAST_PATIENCE_SECONDS = 3 * PAUSE_SECONDS

_LOOKUPS_AT_ONCE = 256
_LARGEST_POST = 64 << 10  # a client chooses the model's name, and mustn't flush the board with it
_DECODE = msgspec.msgpack.Decoder(Assigned).decode

Place = tuple[str, str]
"""A route and a requested model."""

log = logging.getLogger(__name__)


def exchange(request: Parsed, reply: str, *, prefaced: bool = False) -> str:
    """The hash by which the next turn finds this one; `reply` is as `Parsed.first_reply` has it.

    Many conversations open alike ("Hi", "Hello!"), so from the second turn on the hash also covers
    the user's second message, and such conversations stop sharing it. All that are `prefaced` by
    the same examples share those too, so they are followed from one exchange to the next.
    """
    if prefaced:
        return _last(request.depth, request.query, reply)
    if request.first_reply is None:
        return _hash(request.opening, reply.strip())
    return _hash(request.opening, request.first_reply.strip(), request.follow_up)


def clue(request: Parsed, conversation: str | None) -> Clue | None:
    """None for a first turn that the client didn't label."""
    if conversation:
        return Clue("conversation", [conversation])
    if request.previous_id:
        return Clue("reply_id", [request.previous_id])
    if request.first_reply is None:
        return None
    first = _hash(request.opening, request.first_reply.strip())
    return Clue("exchange", [exchange(request, ""), first, _last(*request.last_exchange)])


def _last(depth: int, query: str, reply: str) -> str:
    return LAST + _hash(str(depth), query, reply.strip())


class Conversations:
    """`replicated` says that other gateways may serve the same conversations."""

    def __init__(self, store: Store, board: Board, *, replicated: bool) -> None:
        self._store, self._board = store, board
        self._announcer = Announcer(store) if replicated else None
        self._threads = ThreadPoolExecutor(4, "conversation-lookup")
        self._slots = BoundedSemaphore(_LOOKUPS_AT_ONCE)
        self._patience: dict[str, float] = {}

    def remember(self, turn: Turn) -> None:
        assigned, exchange, reply_id = turn
        here = assigned.route, assigned.model
        keys = _keys(here, "conversation", assigned.conversation)
        if exchange:
            keys += _keys(here, "exchange", exchange)
        if reply_id:
            keys += _keys(here, "reply_id", reply_id)
        if len(post := msgspec.msgpack.encode(assigned)) <= _LARGEST_POST:
            self._board.post(keys, post)
            if self._announcer:
                self._announcer.announce(turn)

    async def find(
        self, route: str, model: str, clue: Clue, *, look_up: bool, later: bool
    ) -> Assigned | None:
        """What the conversation drew here or, if it is new here, where it was last.

        The store is asked only with `look_up`. `later` says that there surely was an earlier turn.
        """
        here = route, model
        latest = self._recall(here, clue)
        all_on_board = latest is not None and self._announcer is None
        try:
            if latest is None and look_up:
                latest = await (self._wait_for if later else self._look_up)(here, clue)
            if latest and not latest.holds_for(*here):
                return await self._drawn(here, latest, look_up and not all_on_board) or latest
        except StoreError as error:
            log.warning("a conversation could not be looked up: %s", error)
        return latest

    async def _drawn(self, here: Place, elsewhere: Assigned, look_up: bool) -> Assigned | None:
        """What a conversation that was last elsewhere drew here, if it has been here before."""
        clue = Clue("conversation", [elsewhere.conversation])
        found = self._recall(here, clue)
        if look_up and not (found and found.holds_for(*here)):
            found = await self._look_up(here, clue)
        return found if found and found.holds_for(*here) else None

    def _recall(self, here: Place, clue: Clue) -> Assigned | None:
        post = self._board.read([k for value in clue.values for k in _keys(here, clue.link, value)])
        return _DECODE(post) if post else None

    async def _wait_for(self, here: Place, clue: Clue) -> Assigned | None:
        """Look until another replica's word has had time to arrive.

        A client that trims its history is never found, and would wait on every turn. So a route's
        patience is halved by each wait in vain, and restored by one that pays.
        """
        if (found := await self._look_up(here, clue)) or self._announcer is None:
            return found
        route, pause = here[0], PAUSE_SECONDS / 4
        patience = self._patience.get(route, LOOKUP_SECONDS)
        deadline = time.monotonic() + patience
        while (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(pause, left))
            if found := await self._look_up(here, clue):
                self._patience.pop(route, None)
                return found
            pause *= 2
        self._patience[route] = max(patience / 2, LEAST_PATIENCE_SECONDS)
        return None

    async def _look_up(self, here: Place, clue: Clue) -> Assigned | None:
        """Ask the store once. Raises `StoreError` if it is slow, busy or down."""
        if not self._slots.acquire(blocking=False):
            raise StoreError("too many lookups are waiting")
        lookup = self._threads.submit(conversations.latest, self._store, *here, clue)
        lookup.add_done_callback(lambda _: self._slots.release())
        try:
            return await asyncio.wait_for(asyncio.wrap_future(lookup), LOOKUP_SECONDS)
        except TimeoutError:
            raise StoreError(f"no answer in {LOOKUP_SECONDS} s") from None


def _keys(here: Place, link: Link, value: str) -> list[Key]:
    """Its key on this route and model, and then its key on any."""
    return [(link, value)] if link == "reply_id" else [(*here, link, value), (link, value)]


def _hash(*texts: str) -> str:
    return digest(texts).hex()
