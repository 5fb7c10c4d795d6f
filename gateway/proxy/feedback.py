"""`POST /v1/feedback`: a score, a right answer or a comment on one reply or a conversation."""

import asyncio
import time

import msgspec
from msgspec import Struct

from gateway.errors import StoreError
from gateway.operations.ratings import Rating
from gateway.proxy.access import Access, made_with
from gateway.proxy.client import Client, Refusal
from gateway.proxy.conversations.memory import Conversations
from gateway.proxy.exchange import new_id
from gateway.proxy.routes import printable
from gateway.store.journal.appending import Journal
from gateway.store.log.requests import Found
from gateway.store.records import Feedback
from gateway.wire import document

MAX_BYTES = 1 << 20
WAIT_SECONDS = 2.0
"""How long feedback waits to hear of its reply, which another replica may just have sent."""
POLL_SECONDS = 0.1


class Receipt(Struct, tag_field="object", tag="feedback"):
    id: str
    request_id: str | None


class FeedbackDesk:
    """Finds the reply, checks who is asking, and journals the rating."""

    def __init__(self, journal: Journal, conversations: Conversations, access: Access) -> None:
        self._journal, self._conversations, self._access = journal, conversations, access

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
        deadline = time.monotonic() + WAIT_SECONDS
        try:
            while not (found := await self._named(rating)):
                if time.monotonic() > deadline:
                    kind, name = "reply" if rating.id else "conversation", rating.id
                    message = f"no logged {kind} has the id {name or rating.conversation!r}"
                    raise Refusal(404, "unknown_id", message)
                await asyncio.sleep(POLL_SECONDS)
        except StoreError:
            return []
        return found

    async def _named(self, rating: Rating) -> list[Found]:
        if not rating.id:
            return await self._conversations.opening(rating.conversation or "")
        if len(found := await self._conversations.replies(rating.id)) > 1:
            message = f"several replies have the id {rating.id!r}: use x-causeway-request-id"
            raise Refusal(409, "ambiguous_id", message)
        return found or await self._conversations.labelled(printable(rating.id))


def _read(body: bytes) -> Rating:
    try:
        return msgspec.json.decode(document.mend(body), type=Rating)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(400, "invalid_feedback", f"bad feedback: {str(error)[:200]}") from None


def _unavailable(message: str) -> Refusal:
    return Refusal(503, "unavailable", message, [(b"retry-after", b"5")])
