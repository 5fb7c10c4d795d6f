"""Finding reactions in new requests. This takes no model: a user's message is only noted here."""

import json
from collections.abc import Iterator, Sequence
from itertools import takewhile

from gateway.config import Config, Route
from gateway.scoring.answers import Answer, check
from gateway.scoring.reactions import validators
from gateway.scoring.reactions.tools import Results
from gateway.store.log import reactions, readings, requests
from gateway.store.log.reactions import LONGEST_TEXT, Kind, Reaction, Voice
from gateway.store.log.readings import Reading, Replied
from gateway.store.protocol import Store
from gateway.store.records import Request
from gateway.wire.formats import FORMATS
from gateway.wire.harness import own_words
from gateway.wire.turns import Turn

FORM_CHECKS = ("schema", "tool_call")
REGENERATED = "the user asked for another reply to the same request"
CHAT_WINDOW = 5000
"""A route is a chat if an end user's message is among so many of its latest reactions."""


def find(
    store: Store, config: Config, route: str, reading: Reading, after: int, last: int
) -> list[Reaction]:
    """The reactions that a route's requests bring, from one serial number to another.

    A reply keeps its first reaction, unless a later one tells more: any failure than a message
    that is yet to be read, a validator's or a tool's own words than a broken schema, and the
    latest verdict on a tool's result than the one before.
    """
    found: dict[str, Reaction] = {}
    chat = "message" in readings.kinds(store, route, CHAT_WINDOW)
    brought = list(_brought(store, config, route, reading, after, last, chat=chat))
    if not chat and {"message", "validator"} <= {each.kind for each in brought}:
        brought = list(_brought(store, config, route, reading, after, last, chat=True))
    brought = [each for each in brought if _may_pass(config.route(route), config.route(each.route))]
    known = reactions.load(store, [each.request_id for each in brought])
    for new in brought:
        old = found.get(new.request_id) or known.get(new.request_id)
        if old is None or _tells_more(new, old):
            found[new.request_id] = new
    return list(found.values())


def _may_pass(source: Route, target: Route) -> bool:
    """After a handoff, words that one route was sent are a reaction to another route's reply."""
    return target.store_text and (source.evidence or not target.evidence)


def _tells_more(new: Reaction, old: Reaction) -> bool:
    if old.kind == "tool":
        return new.kind == "tool" or not old.failed
    explains = old.kind == "schema" and new.kind in ("validator", "tool")
    return bool(new.failed) and (old.failed is None or explains)


def _brought(
    store: Store, config: Config, route: str, reading: Reading, after: int, last: int, *, chat: bool
) -> Iterator[Reaction]:
    if not (new := readings.arrivals(store, route, after, last)):
        return
    settings, since = config.route(route), min(each.created_at for each in new)
    repeats = readings.repeats(store, route, after, last, since)
    earlier_ids = {*repeats.values(), *(each.follows for each in new if each.follows)}
    earlier = readings.replies(store, earlier_ids, since)
    for id, regenerated in repeats.items():
        if regenerated in earlier:
            yield _reaction(earlier[regenerated], "regenerated", "user", id, cause=REGENERATED)
    worth_opening = [
        each.id
        for each in new
        if each.follows
        or each.shaped
        or each.unprompted
        or settings.json_schema
        or validators.may_open(each.opening)
    ]
    results = Results(store, reading, [each.id for each in new if each.follows], since)
    for request in requests.each(store, worth_opening, ends=True, since=since):
        answer = Answer.logged(request)
        if request.ended == "completed" and (fault := form_fault(answer, settings)):
            own = Replied(request.id, route, request.created_at)
            yield _reaction(own, "schema", "application", None, cause=fault[0], wanted=fault[1])
        reply = earlier.get(request.follows or "")
        by_tools = request.id in results
        yield from _responses(store, request, answer, reply, by_tools=by_tools, chat=chat)
    yield from results.reactions()


def form_fault(answer: Answer, settings: Route) -> tuple[str, str] | None:
    """How a reply fails its request's schema, or that of the tool it calls, and what was wanted."""
    wire = FORMATS[answer.wire]
    for name in FORM_CHECKS:
        if name in settings.checks and (fault := check(name, answer, settings)):
            schema = settings.json_schema or wire.schema(answer.request)
            if name == "tool_call":
                tools = wire.tools(answer.request)
                schema = next(filter(None, (tools.get(t) for t, _ in answer.tool_calls)), None)
            return fault, f"JSON that fits this schema: {json.dumps(schema)}" if schema else ""
    return None


def _responses(
    store: Store,
    request: Request,
    answer: Answer,
    reply: Replied | None,
    *,
    by_tools: bool,
    chat: bool,
) -> Iterator[Reaction]:
    """What the request says to the reply before it, apart from the results of real tools."""
    turns = FORMATS[request.wire].turns(answer.request)
    after = list(takewhile(lambda turn: turn.role != "assistant", reversed(turns)))[::-1]
    after = [turn for turn in after if not (by_tools and turn.role == "tool")]
    tools = {call.id: call.name for turn in turns for call in turn.calls}
    for turn in reversed(after):
        found = validators.complaint(turn.text, tools.get(turn.answers, ""))
        if found and turn.role != "system":
            if reply := reply or _rejected(store, request, after, found):
                voice = _voice(turn, answer, found, chat=chat)
                error = found.error or "the application's validator rejected the reply"
                yield _reaction(reply, "validator", voice, request.id, turn.text, error)
            return
    if reply and request.query and any(t.role == "user" and own_words(t.text) for t in after):
        yield _reaction(reply, "message", "user", request.id, request.query, failed=None)


def _rejected(
    store: Store, retry: Request, turns: Sequence[Turn], complaint: validators.Complaint
) -> Replied | None:
    """Some retries leave the rejected reply out of the history, and so follow nothing."""
    users = (turn.text for turn in reversed(turns) if turn.role == "user")
    asked = next((text for text in users if not validators.complaint(text)), "")
    return readings.rejected(store, retry.id, retry.created_at, asked, complaint.quoted)


def _voice(turn: Turn, answer: Answer, complaint: validators.Complaint, *, chat: bool) -> Voice:
    """An end user could type a validator's words into a chat, or as a whole first message."""
    typed = chat or complaint.quoted is not None or not FORMATS[answer.wire].schema(answer.request)
    return "user" if typed and turn.role != "tool" else "application"


def _reaction(
    reply: Replied,
    kind: Kind,
    voice: Voice,
    next_id: str | None,
    said: str = "",
    cause: str = "",
    *,
    wanted: str = "",
    failed: bool | None = True,
) -> Reaction:
    said, cause, wanted = (text[:LONGEST_TEXT] for text in (said, cause, wanted))
    return Reaction(*reply, kind, voice, next_id, said, failed, cause, wanted)
