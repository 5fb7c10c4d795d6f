"""The way into litellm, which translates the OpenAI wire for other providers.

litellm takes its own options (`api_base`, `fallbacks`, credentials) among a request's fields. A
client must not be able to set those, so only the API's fields are passed on.
"""

import functools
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
    *("prompt_cache_retention", "max_tool_calls", "context_management", "speed", "cache_control"),
)
ALWAYS = ("model", "messages", "input", "instructions", "stream", "stream_options")
OWN_FIELDS = {"anthropic": ("inference_geo", "output_config")}
"""Beyond those that litellm lists for a provider. It passes them on as they are."""
TAKES_METADATA = ("openai", "azure")
AS_CHAT = {
    "max_output_tokens": "max_tokens",
    "reasoning": "reasoning_effort",
    "text": "response_format",
}

CARRIED_HEADERS = (
    "anthropic-beta",
    "anthropic-workspace-id",
    "openai-organization",
    "openai-project",
)
"""What a request may need besides its body and key. Each starts with its provider's name."""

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


@functools.cache
def load() -> Any:
    """Import litellm, which takes seconds and some 200 MiB."""
    for name, value in ENVIRONMENT:
        os.environ.setdefault(name, value)
    litellm: Any = importlib.import_module("litellm")
    litellm.suppress_debug_info = True
    litellm.openai_key = NO_KEY  # Or any provider that lacks a key is sent OPENAI_API_KEY.
    return litellm


def arguments(
    provider: str, translator: str, request: Mapping[str, Any], headers: Mapping[str, str]
) -> tuple[dict[str, Any], list[str]]:
    """litellm's arguments for one attempt at a request, and the fields that won't arrive.

    Raises `ValueError` for a bad request.
    """
    model = str(request.get("model", "")).removeprefix(f"{provider}/")
    if not MODEL_NAME.fullmatch(model):
        raise ValueError(f"{model[:100]!r} is not a model's name")
    chained = () if provider in KEEP_RESPONSES else ("previous_response_id",)
    for name in ("conversation", "prompt", "background", *chained):
        if request.get(name):
            raise ValueError(
                f"`{name}` needs state that isn't kept for {provider}: send the whole request"
            )
    own = OWN_FIELDS.get(provider, ())
    fields = {name: value for name, value in request.items() if name in (*FIELDS, *own)}
    links = ("server_url",) if provider in FETCHES_LINKS_ITSELF else LINKS
    if _links_out([fields.get("messages"), fields.get("input"), fields.get("tools")], links):
        raise ValueError(
            f"links aren't followed for {provider}: send files inline, and no MCP tool"
        )
    arriving = {*ALWAYS, *own, *(fields.keys() & _supported(provider, model, translator))}
    fields = {name: value for name, value in fields.items() if name in arriving}
    if metadata := _metadata(provider, request.get("metadata")):
        fields |= metadata
        arriving.add("metadata")
    options = {"model": f"{provider}/{model}", "max_retries": 0, "drop_params": True}
    options |= {"extra_headers": dict(headers)} if headers else {}
    dropped = [
        name for name, value in request.items() if name not in arriving and value is not None
    ]
    return fields | options, dropped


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


def _supported(provider: str, model: str, translator: str) -> list[str]:
    """A provider with no Responses API of its own is sent Chat Completions."""
    litellm = load()
    chat = [*(litellm.get_supported_openai_params(model, provider) or ()), "top_k"]
    if translator == "completion":
        return chat
    configs = litellm.utils.ProviderConfigManager
    if native := configs.get_provider_responses_api_config(provider, model):
        return list(native.get_supported_openai_params(model))
    return chat + [name for name, as_chat in AS_CHAT.items() if as_chat in chat]


def _metadata(provider: str, metadata: object) -> dict[str, Any]:
    """litellm reads options of its own in an argument of this name, so it goes by another way."""
    if not isinstance(metadata, dict):
        return {}
    if provider in TAKES_METADATA:
        return {"extra_body": {"metadata": metadata}}
    only_user = provider == "anthropic" and metadata.keys() == {"user_id"}
    return {"user": metadata["user_id"]} if only_user else {}


def _links_out(value: object, links: tuple[str, ...], field: str = "") -> bool:
    match value:
        case dict():
            return any(_links_out(inner, links, name) for name, inner in value.items())
        case list():
            return any(_links_out(inner, links, field) for inner in value)
    return field in links and isinstance(value, str) and "://" in value
