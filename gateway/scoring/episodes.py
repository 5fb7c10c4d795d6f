"""An episode: one query, each call that an agent made for it with its result, and its last reply.

An agent sends its whole history with every turn. Only the ends of each request are read, so the
work grows with an episode's length and not with its square.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from msgspec import Struct

from gateway.llm.cases import client_request
from gateway.scoring.reactions.validators import OUTPUT_TOOL
from gateway.store.log import requests
from gateway.store.log.episodes import Chains
from gateway.store.protocol import Store
from gateway.store.records import Request
from gateway.wire.answer import forces_a_call
from gateway.wire.document import Json, inner, objects
from gateway.wire.formats import FORMATS
from gateway.wire.harness import own_words
from gateway.wire.reply import ToolCall, logged_calls
from gateway.wire.turns import Turn

LONGEST_RESULT = 4000


class Tool(NamedTuple):
    description: str
    schema: Json | None
    takes_the_answer: bool
    """A call of it is only a way to get structured output, so its result is a validator's."""


class Step(Struct, frozen=True):
    """One call. A reply that makes several has a step for each."""

    request_id: str
    call: ToolCall
    offered: Mapping[str, Tool]
    """The tools that the request had, by name. Empty if that isn't known."""
    next_id: str | None = None
    """The request that brought the result."""
    result: str | None = None
    """None where the client never sent one back."""
    flagged: bool = False
    """The client marked the result as an error."""

    @property
    def tool(self) -> Tool | None:
        return self.offered.get(self.call.full_name)

    @property
    def is_unknown(self) -> bool:
        return bool(self.offered) and self.tool is None

    def __str__(self) -> str:
        return f"{self.call.full_name}({self.call.arguments})"


class Episode(Struct, frozen=True):
    query: str
    steps: list[Step]
    reply: str
    """The last one's text."""
    request_ids: list[str]


class _Read(NamedTuple):
    id: str
    query: str
    reply: str
    calls: list[ToolCall]
    offered: Mapping[str, Tool]
    results: list[Turn]


def around(store: Store, ids: Collection[str]) -> dict[str, Episode]:
    """The whole episode that each of these requests is part of."""
    chains = Chains(store, ids)
    found = {id: chain for id in ids if (chain := chains.whole(id))}
    # The last calls' results may have come with the user's next message.
    ends = {id: [*chain, chains.answer(chain[-1])] for id, chain in found.items()}
    return _episodes(store, ends, since=0)


def answered_by(store: Store, ids: Collection[str], most: int, since: float) -> dict[str, Episode]:
    """For each of these requests that brings results, the `most` latest turns that they are for."""
    chains = Chains(store, ids, since)
    callers = {id: caller for id in ids if (caller := chains.answered(id))}
    ends = {id: [*chains.before(caller, most), id] for id, caller in callers.items()}
    return _episodes(store, ends, since)


def _episodes(
    store: Store, chains: Mapping[str, Sequence[str | None]], since: float
) -> dict[str, Episode]:
    """A chain's last request is read only for the results that it brings."""
    wanted = list(dict.fromkeys(id for chain in chains.values() for id in chain if id))
    read: dict[str | None, _Read] = {
        each.id: _read(each) for each in requests.each(store, wanted, ends=True, since=since)
    }
    found = {}
    for name, chain in chains.items():
        if turns := [(read[a], read.get(b)) for a, b in pairwise(chain) if a in read]:
            held = turns[0][0].offered  # In a thread, only the first turn lists the tools.
            steps = [step for turn in turns for step in _steps(*turn, held)]
            last, _ = turns[-1]
            found[name] = Episode(last.query, steps, last.reply, [turn.id for turn, _ in turns])
    return found


def _read(request: Request) -> _Read:
    wire, body = FORMATS[request.wire], client_request(request)
    new = takewhile(lambda turn: turn.role != "assistant", reversed(wire.turns(body)))
    results = [
        Turn("tool", [own_words(turn.text)[:LONGEST_RESULT]], turn.answers, turn.failed)
        for turn in new
        if turn.role == "tool"
    ]
    calls = logged_calls(request.tool_calls)
    offered = _offered(request, body) if calls else {}
    return _Read(request.id, request.query, request.reply, calls, offered, results[::-1])


def _offered(request: Request, body: Json) -> dict[str, Tool]:
    specs = (inner(tool, "function", "custom") or tool for tool in objects(body.get("tools")))
    described = {str(spec.get("name")): str(spec.get("description") or "") for spec in specs}
    schemas = FORMATS[request.wire].tools(body)
    only = len(schemas) == 1 and forces_a_call(body)
    return {
        name: Tool(described.get(name, ""), schema, only or name.startswith(OUTPUT_TOOL))
        for name, schema in schemas.items()
    }


def _steps(turn: _Read, following: _Read | None, held: Mapping[str, Tool]) -> Iterator[Step]:
    """Results are matched by their order where a server gives its calls no ids, or all the same."""
    results, offered = following.results if following else [], turn.offered or held
    by_id = {result.answers: result for result in results}
    for place, call in enumerate(turn.calls):
        result = by_id.get(call.id) if len(by_id) == len(results) else None
        if result is None and len(results) == len(turn.calls):
            result = results[place]
        if following and result:
            yield Step(turn.id, call, offered, following.id, result.text, result.failed)
        else:
            yield Step(turn.id, call, offered)
