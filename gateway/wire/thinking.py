"""Signed thinking in a request's history, which a provider takes back only as it was made.

Claude binds each block to the system prompt and the messages before it, and refuses the request
if either has changed. It accepts a history whose first blocks, or all of them, are left out.
"""

from typing import NamedTuple

from msgspec import Raw
from msgspec.json import Decoder, encode

from gateway.wire import document
from gateway.wire.document import Json, inner, objects

BLOCKS = ("thinking", "redacted_thinking")

_FIELDS = Decoder(dict[str, Raw])
_ITEMS = Decoder(list[Raw])


class Stripped(NamedTuple):
    body: bytes
    messages: int
    """How many lost their thinking."""


def strip(body: bytes, first: int | None = None) -> Stripped:
    """The body without the signed thinking of the `first` messages that have any, or of all."""
    if b"thinking" not in body and b"reasoning" not in body:
        return Stripped(body, 0)
    fields = document.decode(_FIELDS, body) or {}
    key = "messages" if "messages" in fields else "input"
    kept: list[Raw | Json] = []
    count, orphaned, last_lost = 0, False, False
    for raw in document.decode(_ITEMS, fields.get(key, b"")) or ():
        if not isinstance(entry := document.loosely(bytes(raw)), dict):
            return Stripped(body, 0)
        bare = entry if count == first else _without_thinking(entry)
        count += (lost := bare != entry)
        if entry.get("role") == "assistant":
            last_lost = lost
        if entry.get("type") == "reasoning":
            orphaned = lost
        elif orphaned and len(bare) > 2:
            bare = _without(bare, "id")  # By its id, OpenAI would miss the item's reasoning.
        if bare:
            kept.append(raw if bare == entry else bare)
    if not count:
        return Stripped(body, 0)
    if last_lost and _must_have_thought(fields, kept):
        del fields["thinking"]
    return Stripped(encode(fields | {key: kept}), count)


def _without_thinking(entry: Json) -> Json:
    """Empty if it held nothing else. Thinking that has no signature stays: some servers need it."""
    if entry.get("type") == "reasoning":
        return entry if entry.get("content") and not entry.get("encrypted_content") else {}
    if entry.get("role") != "assistant":
        return entry
    if entry.get("thinking_blocks"):  # litellm's place for Claude's blocks
        entry = _without(entry, "thinking_blocks")
    details = objects(entry.get("reasoning_details"))  # OpenRouter's
    if any(str(detail.get("format")).startswith("anthropic") for detail in details):
        entry = _without(entry, "reasoning_details")
    blocks = objects(entry.get("content"))
    if len(others := [block for block in blocks if block.get("type") not in BLOCKS]) < len(blocks):
        return entry | {"content": others} if others or entry.get("tool_calls") else {}
    return entry


def _must_have_thought(fields: dict[str, Raw], entries: list[Raw | Json]) -> bool:
    """With a fixed budget for thinking, a tool's result must answer a turn that shows some."""
    view = document.loosely(encode({"thinking": fields.get("thinking"), "last": entries[-1:]}))
    if not isinstance(view, dict) or inner(view, "thinking").get("type") != "enabled":
        return False
    return any(
        last.get("role") == "tool" or any("tool_use_id" in b for b in objects(last.get("content")))
        for last in objects(view["last"])
    )


def _without(entry: Json, key: str) -> Json:
    return {name: value for name, value in entry.items() if name != key}
