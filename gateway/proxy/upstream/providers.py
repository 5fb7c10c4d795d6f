"""Anthropic, Gemini, Bedrock and the rest, translated by litellm, which loads on first use."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

import msgspec

from gateway.config import NamedUpstream, Server
from gateway.llm import endpoints
from gateway.proxy.access import presents
from gateway.proxy.client import Client, Headers, Refusal
from gateway.proxy.upstream.pool import Cut
from gateway.proxy.upstream.relay import Direct, Outgoing, UpstreamReply
from gateway.wire import formats, translation
from gateway.wire.document import mend

# A client's key is passed only to these. Others might ignore it, and use the machine's identity.
TAKES_CLIENT_KEYS = ("anthropic", "gemini", "mistral", "cohere_chat", "groq", "deepseek", "xai")

KEY_HEADERS = {"anthropic": (b"x-api-key", b""), "openai": (b"authorization", b"Bearer ")}
RELAYED_HEADERS = ("retry-after", "request-id", "x-request-id", "x-ratelimit-", "anthropic-rate")
DROPPED = b"x-causeway-dropped"
JSON: Headers = [(b"content-type", b"application/json")]


class Translated:
    def __init__(self, named: NamedUpstream, server: Server) -> None:
        self.provider = named.provider or ""
        self._named, self._server = named, server
        self._key_env = endpoints.at(named).key_env
        self._litellm: Any = None
        self._direct: Direct | None = None

    async def send(self, outgoing: Outgoing) -> UpstreamReply:
        if outgoing.wire and (translator := formats.FORMATS[outgoing.wire].translator):
            return await self._translate(outgoing, translator)
        if outgoing.client.protocol == self.provider:
            return await self._relay(outgoing)
        message = f"only Chat Completions and Responses are translated for {self.provider}"
        raise Refusal(404, "unsupported_endpoint", message)

    async def close(self) -> None:
        if self._direct:
            await self._direct.close()

    async def _relay(self, outgoing: Outgoing) -> UpstreamReply:
        """A request in the provider's own format needs no translation."""
        self._direct = self._direct or Direct(translation.own_api(self.provider, self._named.url))
        if presents(outgoing.client.key, self._server.client_token):
            held = translation.held_key(self.provider, self._key_env)
            name, scheme = KEY_HEADERS[self.provider]
            outgoing.credentials = [(name, scheme + held.encode())]
        return await self._direct.send(outgoing)

    async def _translate(self, outgoing: Outgoing, translator: str) -> UpstreamReply:
        key = self._key(outgoing.client)
        fields, dropped = await self._arguments(outgoing, translator)
        translate = getattr(self._litellm, f"a{translator}")
        told = [(DROPPED, ", ".join(dropped).encode())] if dropped else []
        try:
            result = await translate(**fields, api_base=self._named.url, api_key=key)
            if not fields.get("stream"):
                return Converted(200, JSON + told, _document(result, result))
            first = await _next_event(result)
        except _failures() as error:
            return _error(error, key)
        return Converted(200, [(b"content-type", b"text/event-stream"), *told], first, result)

    def _key(self, client: Client) -> str | None:
        """The gateway's own credentials go only to a caller who shows the client token."""
        if presents(client.key, self._server.client_token):
            return os.environ.get(self._key_env or "")
        if self.provider not in TAKES_CLIENT_KEYS:
            message = f"{self.provider} uses the gateway's credentials: send server.client_token"
            raise Refusal(401, "invalid_api_key", message)
        if not client.key:
            raise Refusal(401, "invalid_api_key", f"send your {self.provider} key as the API key")
        return client.key.decode("latin-1")

    async def _arguments(
        self, outgoing: Outgoing, translator: str
    ) -> tuple[dict[str, Any], list[str]]:
        client, body = outgoing.client, outgoing.body
        assert isinstance(body, bytes)
        if not outgoing.rewritten:
            body = await client.decompress(body, self._server.max_body_mb << 20)
        self._litellm = self._litellm or await asyncio.to_thread(translation.load)
        headers = {n: v for n, v in client.carried.items() if n.startswith(self.provider)}
        try:
            request = msgspec.json.decode(mend(body), type=dict)
            fields, dropped = translation.arguments(self.provider, translator, request, headers)
        except ValueError as error:
            raise Refusal(400, "invalid_request", f"can't translate the request: {error}") from None
        return fields, [quote(name[:64], safe="") for name in dropped[:32]]


class Converted:
    """litellm's result as the bytes that OpenAI would have sent."""

    def __init__(
        self, status: int, headers: Headers, first: bytes, rest: AsyncIterator[Any] | None = None
    ) -> None:
        self.status, self.headers = status, headers
        self._first, self._rest = first, rest
        self._ended = rest is None

    async def read(self) -> bytes:
        if self._first:
            chunk, self._first = self._first, b""
            return chunk
        if self._ended or self._rest is None:
            return b""
        try:
            return await _next_event(self._rest)
        except StopAsyncIteration:
            self._ended = True
            return b"data: [DONE]\n\n"
        except _failures() as error:
            raise Cut(type(error).__name__) from error

    async def close(self) -> None:
        if close := getattr(self._rest, "aclose", None):
            await close()


def _failures() -> tuple[type[Exception], ...]:
    from openai import OpenAIError

    return OpenAIError, StopAsyncIteration


def _document(result: Any, source: Any) -> bytes:
    """A reply, or an event of the stream `source`, naming the model that served it."""
    fields = result.model_dump(mode="json", exclude_none=True, warnings=False)
    reply = fields.get("response", fields)
    if "model" in reply:
        reply["model"] = translation.served_model(source) or reply["model"]
    return json.dumps(fields).encode()


async def _next_event(stream: AsyncIterator[Any]) -> bytes:
    return b"data: " + _document(await anext(stream), stream) + b"\n\n"


def _error(error: Exception, key: str | None) -> Converted:
    status = getattr(error, "status_code", 502)
    message = str(getattr(error, "message", error)).partition("\nTraceback")[0]
    refusal = Refusal(status, "upstream_error", message.replace(key, "[key]") if key else message)
    headers = [
        (name.lower().encode(), str(value).encode())
        for name, value in (getattr(error, "litellm_response_headers", None) or {}).items()
        if name.lower().startswith(RELAYED_HEADERS)
    ]
    return Converted(status, JSON + headers, refusal.body())
