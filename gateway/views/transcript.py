"""A conversation in order: what each request added to it, and the reply that it got."""

from msgspec import Struct

from gateway.errors import NotFound
from gateway.llm.cases import client_request
from gateway.store.log import pages, requests
from gateway.store.protocol import Store
from gateway.store.records import Request
from gateway.wire.formats import FORMATS
from gateway.wire.reply import logged_calls, said
from gateway.wire.turns import Piece, Turn

A_PAGE = 40
"""Requests."""


class Placed(Struct, frozen=True):
    """A turn, and where it can be found again: its place in one request's body."""

    turn: Turn
    request: str
    place: int


class Exchange(Struct, frozen=True):
    request: Request
    """Without its body."""
    turns: list[Placed]

    @property
    def reply(self) -> Placed:
        return Placed(reply_of(self.request), self.request.id, -1)


class Transcript(Struct, frozen=True):
    exchanges: list[Exchange]
    first: int
    """The number of the first one, from 1."""
    total: int
    earlier: str | None
    later: str | None
    """A request on the page before, and one on the page after."""


def transcript(store: Store, request: Request) -> Transcript:
    """The page of its conversation that has this request.

    A request brings the turns before it, so few bodies are read: the last, and then only those
    whose reply isn't where it should be in a later one's history.
    """
    ids = pages.conversation(store, request.conversation)
    start = ids.index(request.id) // A_PAGE * A_PAGE
    rows = list(requests.each(store, ids[start : start + A_PAGE], whole=False))
    history: list[Placed] = []
    exchanges = []
    for row in reversed(rows):
        if not _take_reply(history, row):
            history = _history(requests.load(store, [row.id])[0])
        new = history if row.id == ids[0] else _take_new(history)
        exchanges.append(Exchange(row, new))
    earlier, later = ids[start - 1] if start else None, next(iter(ids[start + A_PAGE :]), None)
    return Transcript(exchanges[::-1], start + 1, len(ids), earlier, later)


def up_to(request: Request) -> list[Placed]:
    """The turns that one request holds, and its reply."""
    return [*_history(request), Placed(reply_of(request), request.id, -1)]


def piece(request: Request, place: int, index: int) -> Piece:
    try:
        return (reply_of(request) if place < 0 else _turns(request)[place]).pieces[index]
    except IndexError:
        raise NotFound("the request has no such part") from None


def reply_of(request: Request) -> Turn:
    return Turn("assistant", [*filter(None, [request.reply]), *logged_calls(request.tool_calls)])


def _turns(request: Request) -> list[Turn]:
    turns = FORMATS[request.wire].turns(client_request(request))
    return turns or [Turn("user", [request.query] if request.query else [])]


def _history(request: Request) -> list[Placed]:
    """Without the message that holds the baseline."""
    turns = (Placed(turn, request.id, place) for place, turn in enumerate(_turns(request)))
    return [
        each for each in turns if (each.turn.role, each.turn.text) != ("system", request.baseline)
    ]


def _take_reply(history: list[Placed], request: Request) -> bool:
    """Take this request's reply off the end, and say whether that is what was there."""
    spoken: list[Turn] = []
    while history and history[-1].turn.role == "assistant":
        spoken.insert(0, history.pop().turn)
    calls = [call.id for turn in spoken for call in turn.calls]
    own = said(request.reply, [call.id for call in logged_calls(request.tool_calls)])
    return bool(spoken) and said("".join(turn.text for turn in spoken), calls) == own


def _take_new(history: list[Placed]) -> list[Placed]:
    """Take what came after the last reply."""
    new: list[Placed] = []
    while history and history[-1].turn.role != "assistant":
        new.insert(0, history.pop())
    return new
