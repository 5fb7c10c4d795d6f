"""Where a background call goes, and with which key. A key goes only to its own URL."""

import ipaddress
import os
import re
from dataclasses import dataclass, replace
from urllib.parse import quote, urlsplit

from gateway.config import Config, Llm, NamedUpstream, Upstream
from gateway.errors import ConfigError
from gateway.llm import catalog

STAND_INS = ("gpt-4", "gpt-3.5-turbo")
"""What local servers call their own models, for clients that ask for nothing else."""
DEPLOYMENT = re.compile(r"(?<=/openai/deployments/)[^/?]+")

Headers = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Endpoint:
    model: str
    url: str | None
    key_env: str | None
    """Unset where litellm finds the provider's credentials itself, and "" for no key."""
    provider: str | None = None
    """The litellm provider that translates the call; unset for the OpenAI wire."""
    headers: Headers = ()

    def with_headers(self, headers: Headers) -> "Endpoint":
        """With a request's own, unless the settings give another value."""
        return replace(self, headers=tuple((dict(headers) | dict(self.headers)).items()))

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}" if self.provider else self.model

    @property
    def seller(self) -> str | None:
        """The provider whose prices and retirement dates apply, where that can be told."""
        return self.provider or catalog.provider_at(self.url)

    @property
    def server(self) -> str | None:
        """The same for endpoints that may share a rate limit."""
        return self.seller or self.url

    @property
    def key(self) -> str | None:
        return os.environ.get(self.key_env or "", "").strip() or None

    @property
    def is_azure(self) -> bool:
        """Behind a gateway of the team's own, only its paths show it."""
        paths = re.search(r"/openai/(v1|deployments)\b", self.url or "")
        return self.seller == "azure" if self.seller else bool(paths)

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.url or "").hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @property
    def lacks_key(self) -> bool:
        """A server on loopback or plain HTTP is taken to need no key, until it answers 401."""
        if not self.key_env or self.key:
            return False
        return self.url is None or (self.url.startswith("https:") and not self.is_local)

    def names(self, served: str | None) -> list[str]:
        """What the model may be listed as, the most exact name first."""
        return list(dict.fromkeys(filter(None, (served, self.name, self.model))))

    def rows(self, served: str | None) -> list[catalog.Row]:
        """Its rows in the table, the most exact first.

        Where a listed model answered, the requested name counts only if it is an alias of that
        one: a deployment may be called anything.
        """
        names = [n for n in self.names(served) if not (self.is_local and n in STAND_INS)]
        found = {name: row for name in names if (row := catalog.row(name, self.seller))}
        if served in found and not re.fullmatch(rf"{re.escape(self.model)}-[\d-]+", served):
            return [found[served]]
        return list(found.values())


def subject(config: Config, model: str) -> Endpoint:
    """The upstream that the proxy would send this model's requests to."""
    if not ((endpoint := listed(config, model)).url or endpoint.provider):
        raise ConfigError(f"no upstream serves the model {model!r}: set upstream.url")
    return endpoint


def listed(config: Config, model: str) -> Endpoint:
    """Like `subject`, but for looking a model up, which needs no upstream."""
    name = config.upstream_of(model)
    return at(config.upstream if name is None else config.upstreams[name], model)


def at(upstream: Upstream, model: str = "") -> Endpoint:
    """A model at one upstream, whose key is by default the one that its host's provider issues.

    An unknown host is taken for the team's gateway to OpenAI only if it is `[upstream]`.
    """
    extra = isinstance(upstream, NamedUpstream)
    provider = upstream.provider if isinstance(upstream, NamedUpstream) else None
    usual: str | None
    if provider:
        model = model.removeprefix(f"{provider}/")
        usual = usual_key(provider) if provider == "openai" else None
    elif seller := catalog.provider_at(upstream.url):
        usual = usual_key(seller)
    else:
        usual = "" if extra else usual_key("openai")
    key_env = usual if upstream.api_key_env is None else upstream.api_key_env
    url = upstream.url
    if url and model and not extra:  # Azure goes by the path, whatever the body says.
        url = DEPLOYMENT.sub(quote(model, safe=""), url)
    headers = tuple((name.lower(), value) for name, value in upstream.headers.items())
    return Endpoint(model, url, key_env, provider, headers)


def deployment(url: str | None) -> str | None:
    """The one Azure deployment that a base URL leads to."""
    return found[0] if (found := DEPLOYMENT.search(url or "")) else None


def usual_key(provider: str) -> str:
    """The variable that a provider's own SDK reads, where it is set, else litellm's."""
    names = {"azure": "AZURE_OPENAI", "gemini": "GOOGLE", "together_ai": "TOGETHER"}
    if provider in names and os.environ.get(own := f"{names[provider]}_API_KEY"):
        return own
    return f"{provider.upper()}_API_KEY"


def settings_of(config: Config, role: str) -> Llm:
    """A role's settings. Where no judge is named, the writer's model reads in its place."""
    return config.judge if role == "judge" and config.judge.model else config.writer


def named(config: Config, role: str) -> Endpoint:
    """Where the writer or the judge is called."""
    llm = settings_of(config, role)
    if not llm.model:
        raise ConfigError(f"no {role} is named: pass --{role} MODEL or set {role}.model")
    if provider := catalog.provider_of(llm.model):
        return _through(provider, llm.model, llm, config)
    if llm.url not in (None, config.upstream.url):
        return Endpoint(llm.model, llm.url, llm.api_key_env or "")
    shared = subject(config, llm.model)
    return shared if llm.api_key_env is None else replace(shared, key_env=llm.api_key_env)


def _through(provider: str, model: str, llm: Llm, config: Config) -> Endpoint:
    """`provider/model` is litellm's name for a model, but OpenRouter and its like use it too."""
    usual = f"{provider.upper()}_API_KEY"
    key_env = usual if llm.api_key_env is None else llm.api_key_env
    given = usual if provider == "openai" and llm.api_key_env is None else llm.api_key_env
    direct = Endpoint(model.partition("/")[2], llm.url, given, provider)
    upstream = listed(config, model)
    if not (upstream.url and key_env):
        return direct
    shares_key = key_env == upstream.key_env
    if llm.url not in (None, upstream.url):
        return replace(direct, key_env="") if shares_key and not llm.api_key_env else direct
    if upstream.seller == provider:
        return direct
    if catalog.lists(upstream.seller, model) and (llm.url or not os.environ.get(key_env)):
        return upstream
    return upstream if shares_key and not llm.url else direct
