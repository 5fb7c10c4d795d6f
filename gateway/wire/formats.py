"""Every wire format, by the name that the log stores. A new one is a module and an entry here."""

from functools import lru_cache

from gateway.wire.chat import Chat
from gateway.wire.interface import Format
from gateway.wire.messages import Messages
from gateway.wire.request import ClientRequest, Wire
from gateway.wire.responses import Responses

FORMATS = {each.name: each for each in (Chat(), Responses(), Messages())}
BY_PATH = {each.path: each for each in FORMATS.values()}


@lru_cache(256)
def at(path: str) -> Format:
    """The format that a client of this URL path speaks, on unlogged paths too."""
    endpoint = path.removeprefix("/v1").split("/")[1:2]
    return BY_PATH.get("".join(endpoint), FORMATS["chat"])


def read_request(wire: Wire, body: bytes) -> ClientRequest:
    return FORMATS[wire].read_request(body) or ClientRequest.unreadable(wire, body)


def with_prompt(wire: Wire, body: bytes, prompt: str) -> bytes:
    """Put a system prompt into a body, whether the client's or a logged one."""
    return read_request(wire, body).with_prompt(prompt)
