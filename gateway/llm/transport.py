"""One attempt at one call: over HTTP in the upstream's own format, else through litellm."""

import json
import re
from typing import Any
from urllib.parse import quote

from gateway.llm.endpoints import Endpoint
from gateway.llm.http import NO_REPLY, Response, below, fetch
from gateway.wire import translation
from gateway.wire.formats import FORMATS
from gateway.wire.request import Wire

TIMEOUT = 600.0
ENTRA_TOKEN = "eyJ"  # as any JSON web token starts. Azure takes one only as a bearer token
SERVED_MODEL = "x-ms-served-model"  # Azure's header, since its body may name the deployment
_AZURE = re.compile(
    r"(https?://[^/?]+|[^?]*(?=/openai))(?:/openai(/deployments/[^/?]+)?)?/?(\?.*)?"
)
# litellm reports some providers' missing credentials as a server's error.
_NO_CREDENTIALS = re.compile(r"api[ _]key|credentials", re.IGNORECASE)


def send(endpoint: Endpoint, wire: Wire, body: bytes) -> Response:
    form, url, key = FORMATS[wire], endpoint.url or "", endpoint.key
    if provider := endpoint.provider:
        if form.translator:
            request = json.loads(body) | {"model": endpoint.model}
            return _translate(endpoint, form.translator, request)
        if provider != form.provider:
            return Response(404, f"{form.title} isn't translated for {provider}".encode())
        url, key = (
            translation.own_api(provider, url),
            translation.held_key(provider, endpoint.key_env),
        )
    headers = form.headers(key)
    # Servers that imitate a provider with a key header of its own often read only a bearer token.
    bearer = None if headers and endpoint.seller == form.provider else key
    if key and endpoint.is_azure and not key.startswith(ENTRA_TOKEN):
        headers["api-key"] = key
    headers |= {name: value for name, value in endpoint.headers if value}
    url = _azure_base(url, wire, endpoint.model) if endpoint.is_azure else url
    return fetch(below(url, form.path), body, key=bearer, headers=headers, timeout=TIMEOUT)


def _azure_base(url: str, wire: Wire, model: str) -> str:
    """Its dated API has Chat below a deployment, and Responses beside them. `v1` has both."""
    if not (found := _AZURE.fullmatch(url)):
        return url
    root, deployment, query = found[1], found[2], found[3] or ""
    if "api-version=2" not in query:
        return url if deployment and wire == "chat" else f"{root}/openai/v1{query}"
    path = deployment or f"/deployments/{quote(model, safe='')}"
    return f"{root}/openai{path if wire == 'chat' else ''}{query}"


def _translate(endpoint: Endpoint, translator: str, request: dict[str, Any]) -> Response:
    try:
        provider, headers = endpoint.provider or "", dict(endpoint.headers)
        arguments, _ = translation.arguments(provider, translator, request, headers)
    except ValueError as error:
        return Response(400, str(error).encode())
    litellm = translation.load()
    from openai import OpenAIError

    call = getattr(litellm, translator)
    unstored = {"store": False} if "store" in request else {}
    key = translation.NO_KEY if endpoint.key_env == "" else endpoint.key
    try:
        reply = call(**arguments | unstored, api_base=endpoint.url, api_key=key, timeout=TIMEOUT)
    except OpenAIError as error:
        if not key and _NO_CREDENTIALS.search(str(error)):
            return Response(401, str(error).encode())
        headers = getattr(error, "litellm_response_headers", None) or {}
        return Response(getattr(error, "status_code", NO_REPLY), str(error).encode(), headers)
    served = {SERVED_MODEL: translation.served_model(reply) or reply.model}
    return Response(200, reply.model_dump_json(warnings=False).encode(), served)
