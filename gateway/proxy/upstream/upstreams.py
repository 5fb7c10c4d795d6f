"""Which upstream serves a model. The configuration alone supplies hosts."""

from fnmatch import fnmatchcase

from gateway.config import Config
from gateway.errors import ConfigError
from gateway.proxy.client import Refusal
from gateway.proxy.upstream.providers import Translated
from gateway.proxy.upstream.relay import Direct, Upstream


class Upstreams:
    """The first `[upstreams.NAME]` whose `models` match, else `[upstream]`."""

    def __init__(self, config: Config) -> None:
        self._default = Direct(config.upstream.url) if config.upstream.url else None
        self._named = [
            (named.models, _open(name, config)) for name, named in config.upstreams.items()
        ]
        self.several = bool(self._named)

    def serving(self, model: str) -> Upstream:
        for patterns, upstream in self._named:
            if any(fnmatchcase(model, pattern) for pattern in patterns):
                return upstream
        if self._default is None:
            raise Refusal(404, "model_not_found", f"no upstream serves the model {model[:100]!r}")
        return self._default

    def relaying(self, model: str) -> Direct:
        """For the paths that are never translated."""
        if not isinstance(upstream := self.serving(model), Direct):
            message = f"only Chat Completions and Responses are translated for {upstream.provider}"
            raise Refusal(404, "unsupported_endpoint", message)
        return upstream

    async def close(self) -> None:
        for upstream in (self._default, *(upstream for _, upstream in self._named)):
            if isinstance(upstream, Direct):
                await upstream.close()


def _open(name: str, config: Config) -> Upstream:
    named = config.upstreams[name]
    if named.provider:
        return Translated(named, config.server)
    if named.url is None:
        raise ConfigError(f"upstreams.{name} needs a url or a provider")
    return Direct(named.url)
