"""`POST /v1/feedback`: a score, a right answer or a comment on one reply or a conversation."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import msgspec
from msgspec import Struct

from gateway.errors import StoreError
from gateway.operations.ratings import Rating
from gateway.proxy.access import Access, made_with
from gateway.proxy.board import Board
from gateway.proxy.client import Client, Refusal
from gateway.proxy.exchange import new_id
from gateway.proxy.recent import Recent
from gateway.proxy.routes import printable
from gateway.store.journal.appending import Journal
from gateway.store.log import requests
from gateway.store.log.requests import Found
from gateway.store.protocol import Store
from gateway.store.records import Feedback, Request
from gateway.wire import document

MAX_BYTES = 1 << 20
WAIT_SECONDS = 2.0
"""How long feedback waits for its row, which another replica may not have handed in yet."""
POLL_SECONDS = 0.1
LOOKUP_SECONDS = 2.0
MOST_ROUTES = 32
RECENT_BYTES, ENTRY_BYTES = 32 << 20, 300


class Receipt(Struct, tag_field="object", tag="feedback"):
    id: str
    request_id: str | None


class FeedbackDesk:
    """Finds the reply in memory or in the store, checks who is asking, and journals the rating."""

    def __init__(self, journal: Journal, store: Store, access: Access, board: Board) -> None:
        self._journal, self._store, self._access, self._board = journal, store, access, board
        self._recent: Recent[tuple[Found, ...]] = Recent(RECENT_BYTES)
        self._threads = ThreadPoolExecutor(4, "feedback-lookup")

    def expect(self, row: Request) -> None:
        """Know a reply before the store does."""
        found = (Found(row.id, row.route, row.key_hash, row.created_at),)
        self._recent.put(row.id, found, ENTRY_BYTES)
        if row.reply_id:
            sharing = (self._recent.get(row.reply_id) or ())[:1] + found
            self._recent.put(row.reply_id, sharing, ENTRY_BYTES + len(row.reply_id))
        if row.client_id:
            earlier = [each for each in self._posted(row.client_id) if each.route != row.route]
            post = msgspec.msgpack.encode([*earlier[-MOST_ROUTES:], *found])
            self._board.post([("client_id", row.client_id)], post)

    async def __call__(self, client: Client) -> None:
        created_at = time.time()
        rating = _read(await client.decompress(await client.body(MAX_BYTES), MAX_BYTES))
        rating.conversation = rating.conversation and printable(rating.conversation)
        trusted = self._access.may_rate_any(client)
        if not (trusted or client.key):
            raise Refusal(401, "invalid_api_key", "give the request's key, or the feedback token")
        found = await self._find(rating)
        if not (found or trusted):
            raise _unavailable("the store is down, so the key can't be checked")
        own = [each.id for each in found if trusted or made_with(client.key, each.key_hash)]
        if found and not own:
            raise Refusal(403, "permission_denied", "that request was made with another key")
        record = rating.feedback(new_id(created_at), created_at, own[-1] if own else rating.id)
        # One call of the application's may pass through several routes, and its score is for all.
        others = own[:-1] if record.score is not None else ()
        shared = (Feedback(new_id(created_at), created_at, id, score=record.score) for id in others)
        if not all(map(self._journal.append, (record, *shared))):
            raise _unavailable("the disk refused the feedback")
        receipt = Receipt(record.id, record.request_id)
        await client.answer(200 if found else 202, msgspec.json.encode(receipt))

    async def _find(self, rating: Rating) -> list[Found]:
        """The reply, or for a client's id the last in each route. Empty if the store fails."""
        name = rating.id or rating.conversation or ""
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            recent = self._recent.get(rating.id) or ()
            if recent and recent[0].id == rating.id:
                return [recent[0]]
            if rating.id and not recent and (posted := self._posted(printable(name))):
                stored = await self._look_up(requests.find_by_client, printable(name))
                in_order = sorted({*(stored or ()), *posted}, key=attrgetter("created_at"))
                latest = {each.route: each for each in in_order}
                return [each for each in in_order if latest[each.route] is each]
            stored = await self._look_up(
                requests.find if rating.id else requests.find_conversation, name
            )
            found = list({reply.id: reply for reply in (*recent, *(stored or ()))}.values())
            if len(found) > 1:
                message = f"several replies have the id {name!r}: use x-causeway-request-id"
                raise Refusal(409, "ambiguous_id", message)
            if rating.id and stored == [] and not found:
                found = await self._look_up(requests.find_by_client, printable(name)) or []
            if found or stored is None:
                return found
            if time.monotonic() > deadline:
                kind = "reply" if rating.id else "conversation"
                raise Refusal(404, "unknown_id", f"no logged {kind} has the id {name!r}")
            await asyncio.sleep(POLL_SECONDS)

    def _posted(self, client_id: str) -> list[Found]:
        """What this gateway's workers have lately answered under a client's id."""
        post = self._board.read([("client_id", client_id)])
        return msgspec.msgpack.decode(post, type=list[Found]) if post else []

    async def _look_up(
        self, find: Callable[[Store, str], list[Found]], name: str
    ) -> list[Found] | None:
        lookup = self._threads.submit(find, self._store, name)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(lookup), LOOKUP_SECONDS)
        except (TimeoutError, StoreError):
            return None


def _read(body: bytes) -> Rating:
    try:
        return msgspec.json.decode(document.mend(body), type=Rating)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(400, "invalid_feedback", f"bad feedback: {str(error)[:200]}") from None


def _unavailable(message: str) -> Refusal:
    return Refusal(503, "unavailable", message, [(b"retry-after", b"5")])
