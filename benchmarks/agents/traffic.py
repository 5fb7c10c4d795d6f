"""Agents' requests. Their text is random words, which compress less than prose does."""

import base64
import json
import random
import string
import time
from collections.abc import Iterator

from gateway.store.records import Request

SYSTEM = "You are a coding agent. Use the tools, and say what you changed."
_rng = random.Random(0)
WORDS = ["".join(_rng.choices(string.ascii_lowercase, k=_rng.randint(2, 9))) for _ in range(20_000)]


def text(rng: random.Random, size: int) -> str:
    return " ".join(rng.choices(WORDS, k=size // 6))[:size]


def tools(size: int = 60_000) -> list[dict]:
    rng = random.Random(1)
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    return [
        {
            "type": "function",
            "function": {"name": f"tool_{n}", "description": text(rng, 1860), "parameters": schema},
        }
        for n in range(size // 2000)
    ]


TOOLS = tools()


def turns(seed: int, count: int, size: int = 3500) -> Iterator[tuple[dict, str, str]]:
    """Each request of a conversation with its query and reply. A turn adds `size` characters."""
    rng, messages = random.Random(seed), [{"role": "system", "content": SYSTEM}]
    for _ in range(count):
        query, reply = text(rng, size * 2 // 3), text(rng, size // 3)
        messages.append({"role": "user", "content": query})
        yield {"model": "agent", "messages": messages, "tools": TOOLS}, query, reply
        messages.append({"role": "assistant", "content": reply})


def conversation(seed: int, count: int, size: int = 3500) -> Iterator[Request]:
    for number, (body, query, reply) in enumerate(turns(seed, count, size)):
        yield _request(f"c{seed}", number, body, query, reply)


def with_image(seed: int, size: int = 2_000_000) -> Request:
    rng = random.Random(seed)
    url = "data:image/png;base64," + base64.b64encode(rng.randbytes(size * 3 // 4)).decode()
    query = text(rng, 100)
    parts = [{"type": "text", "text": query}, {"type": "image_url", "image_url": {"url": url}}]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": parts}]
    return _request(f"i{seed}", 0, {"model": "agent", "messages": messages}, query, "A chart.")


def _request(name: str, number: int, body: dict, query: str, reply: str) -> Request:
    facts = f"{name}-{number}", time.time(), "agent", "chat", "agent", query, SYSTEM
    return Request(*facts, json.dumps(body).encode(), name, reply=reply, end_user=f"user-{name}")
