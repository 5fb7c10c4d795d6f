"""The way into litellm, which translates the OpenAI wire for other providers.

litellm takes its own options (`api_base`, `fallbacks`, credentials) among a request's fields. A
client must not be able to set those, so only the API's fields are passed on.
"""

import importlib
import os
import re
from collections.abc import Mapping
from typing import Any

FIELDS = (
    *("messages", "input", "instructions", "previous_response_id", "stream", "stream_options"),
    *("n", "temperature", "top_p", "top_k", "seed", "stop", "logit_bias", "logprobs", "store"),
    *("top_logprobs", "presence_penalty", "frequency_penalty", "prediction", "truncation"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "response_format", "text"),
    *("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"),
    *("reasoning", "reasoning_effort", "thinking", "verbosity", "modalities", "audio", "include"),
    *("web_search_options", "service_tier", "user", "safety_identifier", "prompt_cache_key"),
)

MODEL_NAME = re.compile(r"(?!.*(?:\.\.|//))[\w.:@/-]{1,300}", re.ASCII)
"""Providers put the name in a URL's path, and some read a URL in it as the host to call."""

LINKS = ("url", "image_url", "video_url", "file_url", "file_id", "file_data", "server_url")
"""Fields whose address litellm would itself connect to, from the gateway's place in the network."""
FETCHES_LINKS_ITSELF = ("anthropic",)
NO_KEY = "none"
KEEP_RESPONSES = ("openai", "azure", "xai", "litellm_proxy")
"""For any other provider, litellm answers a `previous_response_id` without the earlier turns."""

# Without these, litellm reads `.env`, fetches files of its own, and downloads linked images.
ENVIRONMENT = (
    ("LITELLM_MODE", "PRODUCTION"),
    ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
    ("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True"),
    ("MAX_IMAGE_URL_DOWNLOAD_SIZE_MB", "0"),
)


def load() -> Any:
    """Import litellm, which takes seconds and some 200 MiB."""
    for name, value in ENVIRONMENT:
        os.environ.setdefault(name, value)
    litellm: Any = importlib.import_module("litellm")
    litellm.suppress_debug_info = True
    litellm.openai_key = NO_KEY  # Or any provider that lacks a key is sent OPENAI_API_KEY.
    return litellm


def arguments(provider: str, request: Mapping[str, Any]) -> dict[str, Any]:
    """litellm's arguments for one attempt at a request. Raises `ValueError` for a bad request."""
    model = str(request.get("model", "")).removeprefix(f"{provider}/")
    if not MODEL_NAME.fullmatch(model):
        raise ValueError(f"{model[:100]!r} is not a model's name")
    chained = () if provider in KEEP_RESPONSES else ("previous_response_id",)
    for name in ("conversation", "prompt", "background", *chained):
        if request.get(name):
            raise ValueError(
                f"`{name}` needs state that isn't kept for {provider}: send the whole request"
            )
    fields = {name: value for name, value in request.items() if name in FIELDS}
    links = ("server_url",) if provider in FETCHES_LINKS_ITSELF else LINKS
    if _links_out([fields.get("messages"), fields.get("input"), fields.get("tools")], links):
        raise ValueError(
            f"links aren't followed for {provider}: send files inline, and no MCP tool"
        )
    return fields | {"model": f"{provider}/{model}", "max_retries": 0, "drop_params": True}


def own_api(provider: str, api_base: str | None) -> str:
    """The base URL at which litellm would call a provider, for a request in its own format."""
    origin = api_base or f"https://api.{provider}.com"
    return origin.removesuffix("/messages").removesuffix("/v1") + "/v1"


def held_key(provider: str, key_env: str | None) -> str:
    """The gateway's own key for such a request, from where litellm would take it."""
    return os.environ.get(f"{provider.upper()}_API_KEY" if key_env is None else key_env, "").strip()


def served_model(result: Any) -> str | None:
    """litellm may report the requested model, and keep the served one in a private attribute.

    `result` is a plain reply or a stream. A Responses stream wraps the Chat stream that has it.
    """
    stream = getattr(result, "litellm_custom_stream_wrapper", result)
    hidden = getattr(result, "_hidden_params", {}).get("provider_response_model")
    served: str | None = getattr(stream, "_provider_response_model", None) or hidden
    return served


def _links_out(value: object, links: tuple[str, ...], field: str = "") -> bool:
    match value:
        case dict():
            return any(_links_out(inner, links, name) for name, inner in value.items())
        case list():
            return any(_links_out(inner, links, field) for inner in value)
    return field in links and isinstance(value, str) and "://" in value
