"""What the rest of the gateway may ask of a wire format. `formats` lists those that there are."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from gateway.wire.document import Json, inner, objects
from gateway.wire.reply import Reply, Stream
from gateway.wire.request import ClientRequest, Wire
from gateway.wire.turns import Turn

DELIVERY = ("stream", "stream_options", "background", "n", "metadata", "previous_response_id")


class Format(ABC):
    """The methods on `Json` read a logged request. They default to OpenAI's shapes."""

    name: Wire
    title: str
    path: str
    """Its endpoint, under a base URL."""
    translator: str
    """litellm's function for it."""
    stateful = False
    """The provider can keep the conversation, so a later turn may bring no history or query."""

    @abstractmethod
    def read_request(self, data: bytes) -> ClientRequest | None:
        """None for a body that isn't a request of this format."""

    @abstractmethod
    def read_reply(self, data: bytes) -> Reply:
        """A plain reply. A body that is anything else gives one with an `error`."""

    @abstractmethod
    def stream(self) -> Stream: ...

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
        for tool in objects(body.get("tools")):
            if (kind := tool.get("type", "function")) not in ("function", "custom"):
                yield f"offer a tool that the provider runs ({str(kind)[:40]})"
        if body.get("web_search_options") is not None or body.get("data_sources"):
            yield "offer a search that the provider runs"
        for key in ("conversation", "prompt"):
            if body.get(key):
                yield f"rely on a {key} that the provider stores"
        if any(map(_is_stored, self.entries(body))):
            yield "rely on an item or file that the provider stores"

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


def _is_stored(item: Json) -> bool:
    if item.get("type") == "reasoning":
        return not (item.get("encrypted_content") or item.get("content"))
    if item.get("type") == "item_reference" or item.keys() == {"id"} or item.get("audio"):
        return True
    parts = objects(item.get("content"))
    return any(part.get("file_id") or inner(part, "file").get("file_id") for part in parts)
