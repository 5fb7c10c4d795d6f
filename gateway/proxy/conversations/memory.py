"""What is known of earlier requests, wherever it is kept and whoever served them."""

import logging
from enum import IntEnum
from functools import partial
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gateway.errors import StoreError
from gateway.proxy.conversations.board import Board
from gateway.proxy.conversations.posted import Posted
from gateway.proxy.conversations.shots import Shots
from gateway.proxy.conversations.stored import Stored
from gateway.proxy.conversations.trail import Trail
from gateway.store.log import conversations
from gateway.store.log.conversations import Link, Match, Turn
from gateway.store.log.requests import Found
from gateway.store.protocol import Store
from gateway.wire.formats import FORMATS
from gateway.wire.request import Parsed

FEEDBACK_SECONDS = 2.0

log = logging.getLogger(__name__)


class Effort(IntEnum):
    """How far to go for a turn that this gateway doesn't remember."""

    NONE = 0
    ASK = 1
    """Ask the store."""
    WAIT = 2
    """And give another replica time to announce it."""


class Clue(Struct, gc=False):
    """What ties a request to earlier ones."""

    request: Parsed
    trail: Trail
    route: str
    label: str | None
    """The client's name for the conversation."""
    effort: Effort
    claims: bool = True
    """It is the conversation's next turn, and doesn't merely ask about one."""


class Place(Struct, frozen=True, gc=False):
    """Where a request stands in its conversation."""

    opens: bool
    """It brings no history, beyond its application's examples."""
    previous: Turn | None = None
    """The turn before it, on whichever route."""
    follows: str | None = None
    """That turn's id, if the request surely goes on from its reply."""
    branches: bool = False
    """Another request went on from that turn, and this may be another person's."""


_FIRST = Place(opens=True)


class Conversations:
    """`replicated` says that other gateways may serve the same conversations."""

    def __init__(self, store: Store, board: Board, *, replicated: bool) -> None:
        self._posted, self._stored, self._shots = Posted(board), Stored(store), Shots()
        self.replicated = replicated

    def remember(self, turn: Turn) -> None:
        """Call it before the reply's last byte."""
        if self._posted.add(turn) and self.replicated:
            self._stored.announce(turn)

    async def place(self, clue: Clue) -> Place:
        request = clue.request
        if request.previous_id:
            previous = await self._latest(clue, "reply_id", request.previous_id, clue.effort)
            if previous is None and clue.label:
                return await self._by_label(clue, clue.label, opens=False)
            return Place(False, previous, previous.id if previous else None)
        if request.history.answered:
            return await self._by_history(clue)
        return await self._by_label(clue, clue.label, opens=True) if clue.label else _FIRST

    async def drawn(self, clue: Clue, previous: Turn) -> Turn | None:
        """What that turn's conversation drew on this route and model, if it has been here."""
        here = clue.route, clue.request.model
        if previous.holds_for(*here):
            return previous
        effort = min(clue.effort, Effort.ASK)
        found = await self._latest(clue, "conversation", previous.conversation, effort)
        return found if found and found.holds_for(*here) else None

    async def replies(self, id: str) -> list[Found]:
        """The requests whose id this is, or their reply's. Raises `StoreError` if it can't tell."""
        if (posted := self._posted.named("id", id)) and posted[0].id == id:
            return [_found(posted[0])]
        if not posted and self._posted.named("client_id", id):
            return []  # Spares a client's own id a search of the whole log.
        return await self._answered("id", id)

    async def labelled(self, client_id: str) -> list[Found]:
        """Each route's last request with this `x-client-request-id`, the latest last."""
        found = await self._answered("client_id", client_id)
        latest = {each.route: each for each in found}
        return [each for each in found if latest[each.route] is each]

    async def opening(self, conversation: str) -> list[Found]:
        """The conversation's first request, in a list that is empty if there is none."""
        return (await self._answered("conversation", conversation))[:1]

    async def _by_history(self, clue: Clue) -> Place:
        request, trail = clue.request, clue.trail
        example = self._shots.end(request, clue.route)
        match = await self._match(replace(clue, effort=Effort.NONE) if example else clue)
        if match and match.claimed_by in (None, trail.asked):
            return Place(False, match.turn, match.turn.id)
        if clue.label and not match:
            place = await self._by_label(clue, clue.label, opens=example)
            if place.previous:
                return place
        if example or self._shots.notice(request, clue.route, match and match.turn.conversation):
            return _FIRST
        if match is None:
            # With no user message it is a summary, such as one agent leaves for the next.
            return Place(opens=not request.history.has_user)
        anyones = not (trail.named or request.history.telling)
        return Place(False, match.turn, match.turn.id, branches=anyones)

    async def _by_label(self, clue: Clue, label: str, *, opens: bool) -> Place:
        # Where the provider keeps the conversation, its later turns look like first ones.
        kept = opens and FORMATS[clue.request.wire].stateful
        effort = min(clue.effort, Effort.ASK if kept else Effort.NONE) if opens else clue.effort
        previous = await self._latest(clue, "conversation", label, effort)
        return Place(opens, previous, previous.id if previous and kept else None)

    async def _match(self, clue: Clue) -> Match | None:
        """Replicas could each hand out a turn that anyone might follow, so the store does that."""
        wanted, trail = clue.trail.wanted(), clue.trail
        anyones = not (trail.named or trail.history.called)
        contested = self.replicated and anyones
        if not (contested and clue.effort):
            match = self._posted.match(wanted, claim=clue.claims)
            if match or not clue.effort or self._has_all_of(clue):
                return match
        try:
            self._stored.tidy()
            lookup = partial(conversations.match, wanted=wanted, claim=clue.claims and anyones)
            waits = self.replicated and clue.effort is Effort.WAIT and not clue.label
            surely = partial(lookup, sure=True)
            match = await self._stored.wait_for(surely, clue.route) if waits else None
            if match := match or await self._stored.ask(lookup):
                return match
        except StoreError as error:
            log.warning("a conversation could not be looked up: %s", error)
        return self._posted.match(wanted, claim=clue.claims) if contested else None

    def _has_all_of(self, clue: Clue) -> bool:
        if self.replicated or not clue.label:
            return False
        return bool(self._posted.latest("conversation", clue.label, clue.route, clue.request.model))

    async def _latest(
        self, clue: Clue, link: Literal["reply_id", "conversation"], name: str, effort: Effort
    ) -> Turn | None:
        """The latest turn of this name, on the request's route and model if any was."""
        here = clue.route, clue.request.model
        posted = self._posted.latest("id" if link == "reply_id" else link, name, *here)
        settled = posted and (link == "reply_id" or posted.holds_for(*here) or not self.replicated)
        if settled or not effort:
            return posted
        lookup = partial(conversations.latest, link=link, name=name, route=here[0], model=here[1])
        try:
            if self.replicated and effort is Effort.WAIT and not posted:
                return await self._stored.wait_for(lookup, clue.route)
            return await self._stored.ask(lookup) or posted
        except StoreError as error:
            log.warning("a conversation could not be looked up: %s", error)
            return posted

    async def _answered(self, link: Link, name: str) -> list[Found]:
        """Oldest first. Without the store, what this gateway remembers will do, if anything."""
        found = [_found(turn) for turn in self._posted.named(link, name)[::-1] if turn.id]
        try:
            lookup = partial(conversations.answered, link=link, name=name)
            found = await self._stored.ask(lookup, FEEDBACK_SECONDS) + found
        except StoreError:
            if not found:
                raise
        return sorted({each.id: each for each in found}.values(), key=attrgetter("created_at"))


def _found(turn: Turn) -> Found:
    return Found(turn.id or "", turn.route, turn.key_hash, turn.created_at)
