"""A connection to each configured upstream. Hosts come from the configuration, never a request."""

from gateway.config import Config
from gateway.errors import ConfigError
from gateway.proxy.client import Refusal
from gateway.proxy.upstream.providers import Translated
from gateway.proxy.upstream.relay import Direct, Upstream


class Upstreams:
    def __init__(self, config: Config) -> None:
        self._config, self.several = config, bool(config.upstreams)
        self._by_name: dict[str | None, Upstream] = {n: _open(n, config) for n in config.upstreams}
        if config.upstream.url:
            self._by_name[None] = Direct(config.upstream.url)

    def serving(self, model: str) -> Upstream:
        if (upstream := self._by_name.get(self._config.upstream_of(model))) is None:
            raise Refusal(404, "model_not_found", f"no upstream serves the model {model[:100]!r}")
        return upstream

    def relaying(self, model: str) -> Direct:
        """The model's upstream, for a WebSocket, which can't be translated."""
        if not isinstance(upstream := self.serving(model), Direct):
            message = f"WebSockets aren't translated for {upstream.provider}"
            raise Refusal(404, "unsupported_endpoint", message)
        return upstream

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
