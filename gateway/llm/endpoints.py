"""Where a background call goes, and with which key."""

import ipaddress
import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from gateway.config import Config, Llm
from gateway.errors import ConfigError
from gateway.llm.prices import provider_of


@dataclass(frozen=True)
class Endpoint:
    model: str
    url: str | None
    key_env: str | None
    """Unset where litellm finds the provider's credentials itself, and "" for no key."""
    provider: str | None = None
    """The litellm provider that translates the call; unset for the OpenAI wire."""

    @property
    def key(self) -> str | None:
        return os.environ.get(self.key_env or "", "").strip() or None

    @property
    def lacks_key(self) -> bool:
        """A server on loopback or plain HTTP is taken to need no key, until it answers 401."""
        if not self.key_env or self.key:
            return False
        return self.url is None or (self.url.startswith("https:") and not _is_loopback(self.url))


def subject(config: Config, model: str) -> Endpoint:
    """The upstream that the proxy would send this model's requests to."""
    if (name := config.upstream_of(model)) is not None:
        named = config.upstreams[name]
        bare = model.removeprefix(f"{named.provider}/") if named.provider else model
        return Endpoint(bare, named.url, named.key_env, named.provider)
    if config.upstream.url is None:
        raise ConfigError(f"no upstream serves the model {model!r}: set upstream.url")
    return Endpoint(model, config.upstream.url, config.upstream.api_key_env)


def named(config: Config, role: str) -> Endpoint:
    """Where the writer or the judge is called. No other server gets the upstream's key."""
    llm: Llm = getattr(config, role)
    if not llm.model:
        raise ConfigError(f"no {role} is named: pass --{role} MODEL or set {role}.model")
    if provider := provider_of(llm.model):
        return Endpoint(llm.model.partition("/")[2], llm.url, llm.api_key_env, provider)
    if llm.url in (None, config.upstream.url):
        shared = subject(config, llm.model)
        key_env = shared.key_env if llm.api_key_env is None else llm.api_key_env
        return Endpoint(llm.model, shared.url, key_env, shared.provider)
    return Endpoint(llm.model, llm.url, llm.api_key_env or "")


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
