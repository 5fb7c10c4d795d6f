"""One attempt at one call: straight over HTTP for the OpenAI wire, else through litellm."""

import contextlib
import functools
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from gateway.llm.endpoints import Endpoint
from gateway.wire import translation
from gateway.wire.request import Wire

TIMEOUT = 600.0
CONNECT_TIMEOUT = 10.0
MAX_REPLY_BYTES = 64 * 2**20
PATHS: Mapping[Wire, str] = {"chat": "/chat/completions", "responses": "/responses"}
SERVED_MODEL = "x-ms-served-model"  # Azure's header, since its body may name the deployment
NO_REPLY = 0  # the status of an attempt that got no HTTP response


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def retry_after(self) -> float | None:
        """The header's delay in seconds, whether it was given as a number or as a date."""
        value = self.headers.get("retry-after", "")
        if value.replace(".", "", 1).isdecimal():
            return float(value)
        with contextlib.suppress(ValueError):
            return parsedate_to_datetime(value).timestamp() - time.time()
        return None

    @property
    def complaint(self) -> str:
        """An error's message, on one short line."""
        text = self.body.decode(errors="replace")
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            text = str(json.loads(text)["error"]["message"])
        return " ".join(text.split())[:200]


def send(endpoint: Endpoint, wire: Wire, body: bytes) -> Response:
    if endpoint.provider:
        return _translate(endpoint, wire, json.loads(body))
    headers = {"content-type": "application/json"}
    if endpoint.key:
        headers["authorization"] = f"Bearer {endpoint.key}"
    return post(f"{endpoint.url}{PATHS[wire]}", body, headers, TIMEOUT)


def post(url: str, body: bytes, headers: Mapping[str, str], timeout: float) -> Response:
    patience = httpx.Timeout(timeout, connect=CONNECT_TIMEOUT)
    try:
        with _pool().stream("POST", url, content=body, headers=headers, timeout=patience) as reply:
            received = bytearray()
            for chunk in reply.iter_bytes():
                received += chunk
                if len(received) > MAX_REPLY_BYTES:
                    return Response(NO_REPLY, b"the reply is larger than 64 MiB")
            return Response(reply.status_code, bytes(received), reply.headers)
    except httpx.LocalProtocolError:  # its message would quote the header
        return Response(NO_REPLY, b"the key is not a valid HTTP header value")
    except httpx.RequestError as error:
        return Response(NO_REPLY, f"{type(error).__name__}: {error}".encode())


@functools.cache
def _pool() -> httpx.Client:
    return httpx.Client()


def _translate(endpoint: Endpoint, wire: Wire, request: dict[str, Any]) -> Response:
    try:
        arguments = translation.arguments(
            endpoint.provider or "", request | {"model": endpoint.model}
        )
    except ValueError as error:
        return Response(400, str(error).encode())
    litellm = translation.load()
    from openai import OpenAIError

    call = litellm.completion if wire == "chat" else litellm.responses
    unstored = {"store": False} if "store" in request else {}
    try:
        reply = call(
            **arguments | unstored, api_base=endpoint.url, api_key=endpoint.key, timeout=TIMEOUT
        )
    except OpenAIError as error:
        headers = getattr(error, "litellm_response_headers", None) or {}
        return Response(getattr(error, "status_code", NO_REPLY), str(error).encode(), headers)
    served = {SERVED_MODEL: translation.served_model(reply) or reply.model}
    return Response(200, reply.model_dump_json(warnings=False).encode(), served)
