"""Turning a logged request into one that can be sent again faithfully, with no side effects."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from gateway.store.records import Request
from gateway.wire.request import Wire, with_prompt

Json = dict[str, Any]

CLIENT_RUN_TOOLS = ("function", "custom")
DELIVERY = ("stream", "stream_options", "background", "n", "metadata", "previous_response_id")
LONGEST_CHAIN = 100


class NotReplayable(Exception):
    """The message completes "these requests ..."."""


@dataclass(frozen=True)
class Case:
    """A request that can be sent again and scored. `id` is its row in the log or the imports."""

    id: str
    query: str
    baseline: str
    wire: Wire
    body: bytes
    reference: str | None = None
    history: tuple[Json, ...] = ()
    """The input items that `previous_response_id` stood for."""

    @classmethod
    def logged(
        cls, request: Request, reference: str | None, earlier: Callable[[str], Request | None]
    ) -> "Case":
        """`earlier` finds the request whose reply has an id. Raises `NotReplayable`."""
        history: list[Json] = []
        link = _checked(request).get("previous_response_id")
        for _ in range(LONGEST_CHAIN):
            if not link:
                facts = (request.id, request.query, request.baseline, request.wire, request.body)
                return cls(*facts, reference, tuple(history))
            if (turn := earlier(link)) is None or turn.ended != "completed":
                raise NotReplayable("continue a response that isn't in the log")
            body = _checked(turn)
            history[:0] = [*_items(body), *_reply_items(turn, body)]
            link = body.get("previous_response_id")
        raise NotReplayable(f"continue a chain of {LONGEST_CHAIN} responses or more")

    @classmethod
    def imported(cls, id: str, query: str, baseline: str, reference: str | None) -> "Case":
        messages = [{"role": "user", "content": query}]
        return cls(
            id, query, baseline, "chat", json.dumps({"messages": messages}).encode(), reference
        )

    def request(self, model: str, prompt: str) -> Json:
        """The client's request under this prompt, for one plain reply that nobody stores."""
        body = _with_prompt(self.wire, self.body, prompt)
        kept = {key: value for key, value in body.items() if key not in DELIVERY} | {"model": model}
        if self.history:
            kept["input"] = [*self.history, *_items(body)]
        if self.wire == "responses" or "store" in kept:  # Responses are stored by default.
            kept["store"] = False
        return kept


def tool_calls(logged: str | None) -> list[Json]:
    return list(json.loads(logged or "[]"))


def objects(value: object) -> list[Json]:
    """The objects in what should be a list of them. The upstream, not we, validated the request."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def client_request(request: Request) -> Json:
    """A logged request as the client sent it; empty if the log doesn't have it."""
    try:
        return _with_prompt(request.wire, request.body, request.baseline)
    except (ValueError, RecursionError):
        return {}


def _with_prompt(wire: Wire, body: bytes, prompt: str) -> Json:
    return dict(json.loads(with_prompt(wire, body, prompt) if prompt else body))


def _checked(request: Request) -> Json:
    if not (body := client_request(request)):
        raise NotReplayable("have no body in the log")
    if reason := next(_obstacles(body), None):
        raise NotReplayable(reason)
    return body


def _obstacles(body: Json) -> Iterator[str]:
    for tool in objects(body.get("tools")):
        if (kind := tool.get("type", "function")) not in CLIENT_RUN_TOOLS:
            yield f"offer a tool that the provider runs ({str(kind)[:40]})"
    if body.get("web_search_options") is not None or body.get("data_sources"):
        yield "offer a search that the provider runs"
    for key in ("conversation", "prompt"):
        if body.get(key):
            yield f"rely on a {key} that the provider stores"
    for item in objects(body.get("messages") or body.get("input")):
        if _is_stored(item):
            yield "rely on an item or file that the provider stores"


def _is_stored(item: Json) -> bool:
    if item.get("type") == "reasoning":
        return not (item.get("encrypted_content") or item.get("content"))
    if item.get("type") == "item_reference" or item.keys() == {"id"} or item.get("audio"):
        return True
    parts = objects(item.get("content"))
    files = parts + objects([part.get("file") for part in parts])
    return any(file.get("file_id") for file in files)


def _items(body: Json) -> list[Json]:
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)


def _reply_items(turn: Request, body: Json) -> Iterator[Json]:
    """A logged reply as input items, without its hidden reasoning, which the log never had."""
    if turn.reply:
        yield {"role": "assistant", "content": turn.reply}
    custom = [
        tool.get("name") for tool in objects(body.get("tools")) if tool.get("type") == "custom"
    ]
    for call in tool_calls(turn.tool_calls):
        kind, key = (
            ("custom_tool_call", "input")
            if call["name"] in custom
            else ("function_call", "arguments")
        )
        yield {"type": kind, "call_id": call["id"], "name": call["name"], key: call["arguments"]}
