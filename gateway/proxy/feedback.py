"""`POST /v1/feedback`: a score, a right answer or a comment on one reply or a conversation."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec import Struct

from gateway.errors import StoreError
from gateway.operations.ratings import Rating
from gateway.proxy.access import Access, made_with
from gateway.proxy.client import Client, Refusal
from gateway.proxy.exchange import new_id
from gateway.proxy.recent import Recent
from gateway.proxy.routes import printable
from gateway.store.journal.appending import Journal
from gateway.store.log import requests
from gateway.store.log.requests import Found
from gateway.store.protocol import Store
from gateway.store.records import Request
from gateway.wire import document

MAX_BYTES = 1 << 20
WAIT_SECONDS = 2.0
"""How long feedback waits for its row, which another replica may not have handed in yet."""
POLL_SECONDS = 0.1
LOOKUP_SECONDS = 2.0
RECENT_BYTES, ENTRY_BYTES = 32 << 20, 300


class Receipt(Struct, tag_field="object", tag="feedback"):
    id: str
    request_id: str | None


class FeedbackDesk:
    """Finds the reply in memory or in the store, checks who is asking, and journals the rating."""

    def __init__(self, journal: Journal, store: Store, access: Access) -> None:
        self._journal, self._store, self._access = journal, store, access
        self._recent: Recent[tuple[Found, ...]] = Recent(RECENT_BYTES)
        self._threads = ThreadPoolExecutor(4, "feedback-lookup")

    def expect(self, row: Request) -> None:
        """Know a reply before the store does."""
        found = (Found(row.id, row.route, row.key_hash),)
        self._recent.put(row.id, found, ENTRY_BYTES)
        if row.reply_id:
            sharing = (self._recent.get(row.reply_id) or ())[:1] + found
            self._recent.put(row.reply_id, sharing, ENTRY_BYTES + len(row.reply_id))

    async def __call__(self, client: Client) -> None:
        created_at = time.time()
        rating = _read(await client.decompress(await client.body(MAX_BYTES), MAX_BYTES))
        rating.conversation = rating.conversation and printable(rating.conversation)
        trusted = self._access.may_rate_any(client)
        if not (trusted or client.key):
            raise Refusal(401, "invalid_api_key", "give the request's key, or the feedback token")
        found = await self._find(rating)
        if found is None and not trusted:
            raise _unavailable("the store is down, so the key can't be checked")
        if found and not (trusted or made_with(client.key, found.key_hash)):
            raise Refusal(403, "permission_denied", "that request was made with another key")
        record = rating.feedback(new_id(created_at), created_at, found.id if found else rating.id)
        if not self._journal.append(record):
            raise _unavailable("the disk refused the feedback")
        receipt = Receipt(record.id, record.request_id)
        await client.answer(200 if found else 202, msgspec.json.encode(receipt))

    async def _find(self, rating: Rating) -> Found | None:
        """None where the store can't say."""
        name = rating.id or rating.conversation
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            recent = self._recent.get(rating.id) or ()
            if recent and recent[0].id == rating.id:
                return recent[0]
            stored = await self._look_up(rating)
            found = {reply.id: reply for reply in (*recent, *(stored or ()))}
            if len(found) > 1:
                message = f"several replies have the id {name!r}: use x-causeway-request-id"
                raise Refusal(409, "ambiguous_id", message)
            if found or stored is None:
                return next(iter(found.values()), None)
            if time.monotonic() > deadline:
                kind = "reply" if rating.id else "conversation"
                raise Refusal(404, "unknown_id", f"no logged {kind} has the id {name!r}")
            await asyncio.sleep(POLL_SECONDS)

    async def _look_up(self, rating: Rating) -> list[Found] | None:
        if rating.id:
            lookup = self._threads.submit(requests.find, self._store, rating.id)
        else:
            label = rating.conversation or ""
            lookup = self._threads.submit(requests.find_conversation, self._store, label)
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
