"""What the rest of the gateway may ask of a wire format. `formats` lists those that there are."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from gateway.wire.document import Json, inner, objects
from gateway.wire.reply import Reply, Stream
from gateway.wire.request import ClientRequest, Wire
from gateway.wire.turns import Turn

DELIVERY = (
    *("stream", "stream_options", "background", "background_options", "storage_routing"),
    *("n", "metadata", "previous_response_id"),
)
"""Fields that say how a reply is delivered and kept, and not what it is."""
HARMLESS_TOOLS = ("function", "custom", "namespace")
HARMLESS_ITEMS = (
    *("message", "reasoning", "compaction", "additional_tools"),
    *("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output"),
)
SEARCHES = ("web_search_options", "data_sources", "search_parameters", "enable_search", "plugins")
"""How OpenAI, Azure, xAI, Alibaba and OpenRouter are asked to search with no tool."""
STORED = "rely on an item or file that the provider stores"


class Format(ABC):
    """The methods on `Json` read a logged request. They default to OpenAI's shapes."""

    name: Wire
    title: str
    path: str
    """Its endpoint, under a base URL."""
    provider = "openai"
    """Whose format it is, by litellm's name."""
    translator: str | None = None
    """litellm's function that serves it from other providers."""
    stateful = False
    """The provider can keep the conversation, so a later turn may bring no history or query."""
    held: tuple[str, ...] = ()
    """Fields that a turn which continues a `previous` one takes from it, and may not repeat."""

    @abstractmethod
    def read_request(self, data: bytes) -> ClientRequest | None:
        """None for a body that isn't a request of this format."""

    @abstractmethod
    def read_reply(self, data: bytes) -> Reply:
        """A plain reply. A body that is anything else gives one with an `error`."""

    @abstractmethod
    def stream(self) -> Stream: ...

    def error(self, status: int, code: str, message: str) -> Json:
        """An error of the gateway's own, in the shape that this format's clients read."""
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def headers(self, key: str | None) -> dict[str, str]:
        """What a background call needs, beside the key as a bearer token."""
        return {}

    @abstractmethod
    def turns(self, body: Json) -> list[Turn]:
        """The whole conversation in order, the system prompt included."""

    def entries(self, body: Json) -> list[Json]:
        """The conversation's messages or items."""
        return objects(body.get("messages") or body.get("input"))

    def tools(self, body: Json) -> dict[str, Json | None]:
        """Each tool's schema by name. A custom tool takes free text, and has none."""
        found: dict[str, Json | None] = {}
        for tool in objects(body.get("tools")) + objects(body.get("functions")):
            spec = inner(tool, "function", "custom") or tool
            free_text = tool.get("type", "function") != "function"
            found[str(spec.get("name"))] = None if free_text else inner(spec, "parameters")
        return found

    def schema(self, body: Json) -> Json | None:
        """The schema that the reply must fit. JSON mode asks for an object."""
        wanted = inner(body, "response_format") or inner(inner(body, "text"), "format")
        if wanted.get("type") == "json_object":
            return {"type": "object"}
        return inner(inner(wanted, "json_schema") or wanted, "schema") or None

    def obstacles(self, body: Json) -> Iterator[str]:
        """Why it can't be replayed. Each reason completes "these requests ..."."""
        entries = self.entries(body)
        for holder in (body, *entries):
            yield from unsafe_tools(holder)
        if any(body.get(key) not in (None, False, []) for key in SEARCHES):
            yield "offer a search that the provider runs"
        for key in ("conversation", "prompt"):
            if body.get(key):
                yield f"rely on a {key} that the provider stores"
        if any(map(_is_stored, entries)):
            yield STORED
        for entry in entries:
            if (kind := entry.get("type") or "message") not in HARMLESS_ITEMS:
                yield f"hold an item that may not be safe to repeat ({kind!s:.40})"

    def replay(self, body: Json, history: Sequence[Json]) -> Json:
        """The request for one plain reply that nobody stores, with `history` before its turns."""
        kept = {key: value for key, value in body.items() if key not in DELIVERY}
        return kept | {"store": False} if self.stateful or "store" in kept else kept

    def previous(self, body: Json) -> str | None:
        """The id of the reply that it continues, if the provider keeps the earlier turns."""
        return None

    def as_history(self, body: Json, reply: Reply) -> Iterator[Json]:
        """It and its reply, as entries of a request that continues them."""
        raise NotImplementedError


def unsafe_tools(holder: Json) -> Iterator[str]:
    """Only a tool that the client would have run is sure to do nothing in a replay."""
    for tool in objects(holder.get("tools")):
        if (kind := tool.get("type") or "function") not in HARMLESS_TOOLS:
            yield f"offer a tool that the provider runs ({kind!s:.40})"
        yield from unsafe_tools(tool)


def _is_stored(item: Json) -> bool:
    if item.get("type") == "reasoning":
        return not (item.get("encrypted_content") or item.get("content"))
    if item.get("type") == "item_reference" or item.keys() == {"id"} or item.get("audio"):
        return True
    parts = objects(item.get("content")) + objects(item.get("output"))
    return any(part.get("file_id") or inner(part, "file").get("file_id") for part in parts)
