"""What a call costs, from the table that ships with litellm.

The table is read as a file because importing litellm takes seconds.
"""

import functools
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import msgspec

TABLE = "litellm/model_prices_and_context_window_backup.json"
# Providers that front other people's models, and so have no row of their own.
UNPRICED_PROVIDERS = ("hosted_vllm", "huggingface", "litellm_proxy", "lm_studio", "ollama_chat")


def price(model: str, input_tokens: float, output_tokens: float) -> float | None:
    """Dollars at list price, with no discount for cached input. None for an unknown model."""
    table = _table()
    row = table.get(model) or table.get(model.partition("/")[2]) or {}
    if "input_cost_per_token" not in row:
        return None
    reading, writing = row["input_cost_per_token"], row.get("output_cost_per_token", 0)
    return float(reading * input_tokens + writing * output_tokens)


def provider_of(model: str) -> str | None:
    """The provider in litellm's "provider/model". "HuggingFaceTB/SmolLM2" names none."""
    prefix, slash, _ = model.partition("/")
    if not slash:
        return None
    listed = {row.get("litellm_provider") for row in _table().values()}
    return prefix if prefix in listed or prefix in UNPRICED_PROVIDERS else None


@functools.cache
def _table() -> Mapping[str, Mapping[str, Any]]:
    data = Path(str(distribution("litellm").locate_file(TABLE))).read_bytes()
    return msgspec.json.decode(data, type=dict[str, dict[str, Any]])
