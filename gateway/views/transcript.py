"""A request in its conversation: the turns that it sent, its reply, and what came later.

Clients edit, trim and add to their history. So each request is drawn from its own body alone.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct, structs

from gateway.errors import NotFound
from gateway.llm.cases import client_request
from gateway.store.learning.replays import earlier_turn
from gateway.store.log import pages, requests
from gateway.store.protocol import Store
from gateway.store.records import Request
from gateway.wire.formats import FORMATS
from gateway.wire.reply import logged_calls
from gateway.wire.turns import Piece, Turn

TURNS_SHOWN = 80
EARLIER, LATER = 40, 10
"""Requests on either side that a page takes in."""


class Placed(Struct, frozen=True):
    """A turn, and where it can be found again: its place in one request's body."""

    turn: Turn
    request: str
    place: int
    reply_to: Request | None = None
    """The logged request that got this turn as its reply."""


class Transcript(Struct, frozen=True):
    sent: list[Placed]
    """What the model was given, ending with its reply."""
    cut: bool
    """There were turns before those."""
    apart: list[Request]
    """Earlier requests whose replies this one didn't send back."""
    later: list[Placed]
    number: int
    total: int
    next_page: str | None


def transcript(store: Store, request: Request) -> Transcript:
    ids = pages.conversation(store, request.conversation)
    at = ids.index(request.id)
    sent, cut = up_to(store, request, TURNS_SHOWN)
    earlier = list(requests.each(store, ids[max(at - EARLIER, 0) : at], whole=False))
    sent[:-1] = _with_requests(sent[:-1], earlier)
    found = [each.reply_to.id for each in sent if each.reply_to]
    since = ids.index(found[0]) if cut and found[0] in ids else 0
    apart = [each for each in earlier if each.id not in found and each.id in ids[since:at]]
    following, rest = ids[at + 1 :][:LATER], ids[at + 1 + LATER :]
    later = [turn for each in requests.each(store, following) for turn in _added(each)]
    return Transcript(sent, cut, apart, later, at + 1, len(ids), next(iter(rest), None))


def up_to(store: Store, request: Request, most: int) -> tuple[list[Placed], bool]:
    """The last turns that a request's model was given, with its reply, and whether there are more.

    Turns that the provider kept for it come from the requests that sent them.
    """
    turns: list[Placed] = []
    for each in _chain(store, request):
        turns[:0] = [*_history(each), _reply(each)]
        if len(turns) > most:
            break
    return turns[-most:], len(turns) > most


def piece(request: Request, place: int, index: int) -> Piece:
    try:
        return (reply_of(request) if place < 0 else _turns(request)[place]).pieces[index]
    except IndexError:
        raise NotFound("the request has no such part") from None


def reply_of(request: Request) -> Turn:
    hosted, calls = logged_calls(request.hosted_calls), logged_calls(request.tool_calls)
    return Turn("assistant", [*hosted, *filter(None, [request.reply]), *calls])


def _reply(request: Request) -> Placed:
    return Placed(reply_of(request), request.id, -1, structs.replace(request, body=b""))


def _chain(store: Store, request: Request) -> Iterator[Request]:
    """The request, then those that it continues by a response's id or in a stored conversation."""
    found: Request | None = request
    while found:
        yield found
        wire, body = FORMATS[found.wire], client_request(found)
        if link := wire.previous(body):
            found = earlier_turn(store, link, found.key_hash)
        elif wire.stateful and body.get("conversation"):
            ids = pages.conversation(store, found.conversation)
            found = next(requests.each(store, ids[: ids.index(found.id)][-1:]), None)
        else:
            return


def _turns(request: Request) -> list[Turn]:
    turns = FORMATS[request.wire].turns(client_request(request))
    return turns or [Turn("user", [request.query] if request.query else [])]


def _history(request: Request) -> list[Placed]:
    """Without the message that holds the baseline."""
    turns = (Placed(turn, request.id, place) for place, turn in enumerate(_turns(request)))
    return [
        each for each in turns if (each.turn.role, each.turn.text) != ("system", request.baseline)
    ]


def _with_requests(turns: list[Placed], earlier: Sequence[Request]) -> list[Placed]:
    """The turns, with each reply tied to the latest of the requests that got it word for word."""
    marked, left = list[Placed](), list(earlier)
    for spoken, group in groupby(reversed(turns), lambda each: each.turn.role == "assistant"):
        run = list(group)
        if spoken and not run[0].reply_to:
            text = "".join(each.turn.text for each in reversed(run)).strip()
            calls = {call.id for each in run for call in each.turn.calls}
            for index, request in reversed(list(enumerate(left))):
                own = {call.id for call in logged_calls(request.tool_calls)}
                if (text or own) and request.reply.strip() == text and own <= calls:
                    run[0], left = structs.replace(run[0], reply_to=request), left[:index]
                    break
        marked += run
    return marked[::-1]


def _added(request: Request) -> list[Placed]:
    """What a request sent after the last reply in its history, with any prefill, and its reply."""
    history, new = _history(request), [_reply(request)]
    for spoken in (True, False):
        while history and (history[-1].turn.role == "assistant") is spoken:
            new.insert(0, history.pop())
    return new
