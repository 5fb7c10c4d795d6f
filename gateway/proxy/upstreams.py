"""Which upstream serves a model. The configuration alone supplies hosts."""

import fnmatch
import re

import aiohttp

from gateway.config import Config, NamedUpstream
from gateway.errors import ConfigError
from gateway.proxy.client import Refusal
from gateway.proxy.providers import Translated
from gateway.proxy.relay import Direct, Upstream


class Upstreams:
    """The first `[upstreams.NAME]` whose `models` match, else `[upstream]`."""

    def __init__(self, config: Config, session: aiohttp.ClientSession) -> None:
        self._default = Direct(session, config.upstream.url) if config.upstream.url else None
        self._named = [
            (re.compile(fnmatch.translate(pattern)), upstream)
            for named in config.upstreams.values()
            for upstream in [_open(named, config, session)]
            for pattern in named.models
        ]
        self.several = bool(self._named)

    def serving(self, model: str) -> Upstream:
        for pattern, upstream in self._named:
            if pattern.match(model):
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


def check(config: Config) -> None:
    for name, named in config.upstreams.items():
        if not (named.url or named.provider):
            raise ConfigError(f"upstreams.{name} needs a url or a provider")


def _open(named: NamedUpstream, config: Config, session: aiohttp.ClientSession) -> Upstream:
    return Translated(named, config.server) if named.provider else Direct(session, named.url or "")
