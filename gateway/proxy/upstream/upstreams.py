"""A connection to each configured upstream. Hosts come from the configuration, never a request."""

from gateway.config import Config
from gateway.errors import ConfigError
from gateway.llm import catalog, endpoints
from gateway.proxy.client import Client, Refusal
from gateway.proxy.upstream.providers import Translated
from gateway.proxy.upstream.relay import Direct, Upstream

MODEL_PREFIXES = {"openai": "gpt", "anthropic": "claude"}


class Upstreams:
    def __init__(self, config: Config) -> None:
        self._config, self.several = config, bool(config.upstreams)
        self._by_name: dict[str | None, Upstream] = {n: _open(n, config) for n in config.upstreams}
        if config.upstream.url:
            self._by_name[None] = Direct(config.upstream.url)
        self._seller = catalog.provider_at(config.upstream.url)
        self._pinned = endpoints.deployment(config.upstream.url)
        self._own = {provider: _own(provider, config) for provider in MODEL_PREFIXES}

    def model(self, named: str, client: Client) -> str:
        """What a request will really ask for: Azure goes by the path, whatever the body says.

        Only a path under `/v1/` is put below the deployment in the upstream's URL.
        """
        if self._pinned and client.scope["path"].startswith("/v1/"):
            return named if self._config.upstream_of(named) else self._pinned
        return named

    def serving(self, model: str, client: Client | None = None) -> Upstream:
        """The upstream that lists the model, else `[upstream]`.

        But a request in one provider's protocol, with its key, never falls through to another.
        """
        name = self._config.upstream_of(model)
        if name is None and client:
            name = self._unlisted(model, client.protocol)
        if (upstream := self._by_name.get(name)) is None:
            raise _unserved(model)
        return upstream

    def relaying(self, model: str, client: Client) -> Direct:
        """The model's upstream, for a WebSocket, which can't be translated."""
        if not isinstance(upstream := self.serving(model, client), Direct):
            message = f"WebSockets aren't translated for {upstream.provider}"
            raise Refusal(404, "unsupported_endpoint", message)
        return upstream

    def _unlisted(self, model: str, protocol: str) -> str | None:
        """Many servers imitate OpenAI, Anthropic among them, so its protocol says less."""
        if protocol == self._seller:
            return None
        own = self._own[protocol]
        if protocol == "openai":
            return own if not model and self._seller == "anthropic" else None
        if (model and own) or (own is None and self._seller == "openai"):
            raise _unserved(model, " in Anthropic's protocol: list it under [upstreams]")
        return own

    async def close(self) -> None:
        for upstream in self._by_name.values():
            await upstream.close()


def _open(name: str, config: Config) -> Upstream:
    named = config.upstreams[name]
    if named.provider:
        return Translated(named, config.server)
    if named.url is None:
        raise ConfigError(f"upstreams.{name} needs a url or a provider")
    return Direct(named.url)


def _own(provider: str, config: Config) -> str | None:
    """The upstream that stands for a provider: by its host, else its name, else its models."""
    named, prefix = config.upstreams.items(), MODEL_PREFIXES[provider]
    found = (
        *(name for name, each in named if endpoints.at(each).seller == provider),
        *(name for name, _ in named if name == provider),
        *(name for name, each in named if any(m.startswith(prefix) for m in each.models)),
    )
    return next(iter(found), None)


def _unserved(model: str, how: str = "") -> Refusal:
    what = f"the model {model[:100]!r}" if model else "this request"
    return Refusal(404, "model_not_found", f"no upstream serves {what}{how}")
