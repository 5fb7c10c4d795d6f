"""What is known of a model: its row in the table that ships with litellm, or in `[models]`.

The table is read as a file because importing litellm takes seconds.
"""

import functools
import re
from collections.abc import Iterator, Mapping
from datetime import date
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw, Struct

TABLE = "litellm/model_prices_and_context_window_backup.json"
# Providers that front other people's models, and so have no row of their own.
UNLISTED_PROVIDERS = ("hosted_vllm", "huggingface", "litellm_proxy", "lm_studio", "ollama_chat")
# Domains that aren't their provider's name.
DOMAINS = (("googleapis", "gemini"), ("x", "xai"), ("amazonaws", "bedrock"), ("z", "zai"))
VERTEX = re.compile(r"(?:(?P<region>[\w-]+)-)?aiplatform\.(?:(?P<zone>\w+)\.rep\.)?googleapis\.com")
CUSTOMERS_HOST = re.compile(r"\.cloudapp\.azure\.com$|^(?!.*bedrock).*\.amazonaws\.com$")
"""A team's own machine or load balancer, under its cloud's domain."""
OPENAI = re.compile(r"(?P<region>\w+)\.api\.openai\.com")

Row = Mapping[str, Any]


class _Listing(Struct):
    litellm_provider: str = ""


def row(model: str, provider: str | None = None) -> Row:
    """The table's row for a model, or an empty one. Each provider has its own prices and dates."""
    for name in _spellings(model, provider):
        if name in _table():
            found: Row = msgspec.json.decode(_table()[name])
            return row(found["alias_of"], provider) if "alias_of" in found else found
    return {}


def lists(provider: str | None, model: str) -> bool:
    """Whether the provider serves a model under exactly this name. OpenRouter serves them all."""
    return provider == "openrouter" or f"{provider}/{model}" in _table()


def provider_of(model: str) -> str | None:
    """The provider in litellm's "provider/model". "HuggingFaceTB/SmolLM2" names none."""
    prefix, slash, _ = model.partition("/")
    return prefix if slash and prefix in _providers() else None


def provider_at(url: str | None) -> str | None:
    """The provider whose own API is at this URL: "groq" for api.groq.com."""
    if VERTEX.fullmatch(host := urlsplit(url or "").hostname or ""):
        return "vertex_ai"
    if CUSTOMERS_HOST.search(host):
        return None
    domain = "".join(host.split(".")[-2:-1])
    names = (dict(DOMAINS).get(domain, domain), f"{domain}_ai")
    return next((name for name in names if name in _providers()), None)


def is_sold_by(row: Row, provider: str | None) -> bool:
    """Whether it is the provider's own row, and not that of the model's maker."""
    return str(row.get("litellm_provider", "")).startswith(provider or "")


def regional_factor(row: Row, url: str | None) -> float:
    """By how much OpenAI and Vertex raise the price at a host that keeps data in one region."""
    host, key = urlsplit(url or "").hostname or "", ""
    if found := OPENAI.fullmatch(host):
        key = f"regional_processing_uplift_multiplier_{found['region']}"
        key = "fedramp_uplift_multiplier" if found["region"] == "gov" else key
    elif (found := VERTEX.fullmatch(host)) and any(found.groups()):
        key = "regional_endpoint_uplift_multiplier"
    return float(row.get(key, 1))


@functools.cache
def edition() -> str:
    """The table in words. It carries no date, so its age is told by its newest model's."""
    days = (day for name in _table() for day in re.findall(r"\b20\d\d-[01]\d-[0-3]\d\b", name))
    newest = max((day for day in days if day <= str(date.today())), default="an unknown day")
    return f"the table of litellm {distribution('litellm').version} (models up to {newest})"


def _spellings(model: str, provider: str | None) -> Iterator[str]:
    if model.startswith("ft:"):  # ft:BASE:ORGANIZATION:SUFFIX:ID
        model = ":".join(model.split(":")[:2])
    names = [model]
    while bare := names[-1].partition("/")[2]:
        names.append(bare)
    sellers = ("azure", "azure_ai") if provider == "azure" else filter(None, [provider])
    yield from (f"{seller}/{name}" for seller in sellers for name in names)
    yield from names


@functools.cache
def _providers() -> frozenset[str]:
    listings = (msgspec.json.decode(raw, type=_Listing) for raw in _table().values())
    return frozenset(each.litellm_provider for each in listings).union(UNLISTED_PROVIDERS) - {""}


@functools.cache
def _table() -> Mapping[str, Raw]:
    data = Path(str(distribution("litellm").locate_file(TABLE))).read_bytes()
    return msgspec.json.decode(data, type=dict[str, Raw])
