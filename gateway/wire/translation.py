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

# Without these, litellm reads `.env`, fetches files of its own, and downloads what a message links.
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
    return litellm


def arguments(provider: str, request: Mapping[str, Any]) -> dict[str, Any]:
    """litellm's arguments for one attempt at a request. Raises `ValueError` for a bad request."""
    model = str(request.get("model", "")).removeprefix(f"{provider}/")
    if not MODEL_NAME.fullmatch(model):
        raise ValueError(f"{model[:100]!r} is not a model's name")
    tools = request.get("tools")
    # litellm would itself connect to the server that such a tool names.
    if isinstance(tools, list) and any(isinstance(t, dict) and "server_url" in t for t in tools):
        raise ValueError(f"remote MCP tools are not translated for {provider}")
    fields = {name: value for name, value in request.items() if name in FIELDS}
    return fields | {"model": f"{provider}/{model}", "max_retries": 0, "drop_params": True}


def served_model(result: Any) -> str | None:
    """On streams litellm reports the requested model, and keeps the served one to itself."""
    served: str | None = getattr(result, "_hidden_params", {}).get("provider_response_model")
    return served
