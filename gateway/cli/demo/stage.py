"""Everything that the demo needs running: a model, a provider's alias for it, and the gateway."""

import os
import secrets
import signal
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gateway.cli.demo import processes
from gateway.cli.demo.provider import Provider, listening
from gateway.cli.demo.shop import MODEL, Shop
from gateway.config import Config
from gateway.errors import CausewayError
from gateway.proxy.access import sign_in_link
from gateway.store.connect import open_store
from gateway.store.protocol import Store

KEY_ENV = "DEMO_PROVIDER_KEY"
WRITER = "shop-writer"
CAPS = {"daily_calls": 1500, "calls_per_minute": 600}
# Small and hasty, so that two cores finish in minutes.
LEARNING = {"cycle_replays": 40, "upgrade_budget": 46, "refit_every": "5s", "probes": 0}
LOCAL_WRITER_TOKENS = 60
AT_ONCE = 12  # requests, or replays


@dataclass(frozen=True)
class Cast:
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    next_model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    writer: str = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    upstream: str | None = None
    """Unset, the models run here."""
    key_env: str = ""


@dataclass(frozen=True)
class Stage:
    cast: Cast
    provider: Provider
    direct: Shop
    """The shop as it was, with the provider's `base_url`."""
    shop: Shop
    store: Store
    config: Config
    console: str


@contextmanager
def set_up(cast: Cast, keep: Path | None, store_url: str | None) -> Iterator[Stage]:
    """Start it all, and stop it all afterwards. Nothing is left on disk, unless in `keep`."""
    if keep and keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        raise CausewayError(f"the demo needs a new or empty folder, and {keep} is not")
    with ExitStack() as stack:
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, as on Ctrl-C
        stack.callback(signal.signal, signal.SIGTERM, previous)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="causeway-demo-")))
        local, key = cast.upstream is None, secrets.token_urlsafe()
        provider = Provider({MODEL: cast.model, WRITER: cast.writer}, cast.upstream, cast.key_env)
        stack.enter_context(listening(provider, key))

        settings: dict[str, object] = {
            "data": os.fspath((keep or folder / "data").resolve()),
            "store": store_url,
            "upstream": {"url": provider.url, "api_key_env": KEY_ENV},
            "writer": {"model": WRITER, "max_tokens": LOCAL_WRITER_TOKENS if local else None},
            "learning": CAPS | LEARNING | {"concurrency": AT_ONCE},
        }
        url = stack.enter_context(processes.gateway(folder, _variables(settings) | {KEY_ENV: key}))
        config = Config.model_validate(settings)
        direct, shop = (
            stack.enter_context(closing(Shop(base_url, key, local=local)))
            for base_url in (provider.url, f"{url}/v1")
        )
        store = stack.enter_context(open_store(config))
        yield Stage(cast, provider, direct, shop, store, config, sign_in_link(config, url))


def _variables(settings: Mapping[str, object], prefix: str = "CAUSEWAY_") -> dict[str, str]:
    variables: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            variables |= _variables(value, f"{prefix}{key.upper()}__")
        elif value is not None:
            variables[f"{prefix}{key.upper()}"] = str(value)
    return variables
