"""Every setting, as one typed object."""

import difflib
import re
from collections.abc import Mapping
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from gateway.errors import ConfigError
from policies.routes.sketches import FRAMED_NAME, UNPROMPTED

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
SCORERS = (
    "exact",
    "f1",
    "contains",
    "choice",
    "number",
    "fields",
    "assertions",
    "judge",
    "similar",
)
PICKED = "reference"  # stands for the scorer that is picked from a route's references
CHECKS = ("json", "schema", "tool_call", "regex", "complete")


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smhd])", value.strip().lower()):
        return float(match[1]) * SECONDS[match[2]]
    raise ValueError(f'{value!r} is not a duration such as "2s", "15m", "6h" or "30d"')


def _url(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"{value!r} is not a URL such as http://127.0.0.1:8000/v1")
    return value.rstrip("/")


def _secret_url(value: SecretStr) -> SecretStr:
    try:
        _url(value.get_secret_value())
    except ValueError:
        raise ValueError("it is not an http or https URL") from None
    return value


def _pattern(value: str) -> str:
    try:
        re.compile(value)
    except re.error as error:
        raise ValueError(f"{value!r} is not a regular expression: {error}") from error
    return value


def _scorer(value: str) -> str:
    if value in SCORERS + CHECKS or re.fullmatch(r"https?://.+|[\w.]+:[\w.]+", value):
        return value
    known = ", ".join(SCORERS + CHECKS)
    raise ValueError(f'{value!r} is not a scorer: use {known}, "module:function" or a URL')


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
Url = Annotated[str, AfterValidator(_url)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Scorer = Annotated[str, AfterValidator(_scorer)]
Share = Annotated[float, Field(ge=0, le=1)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Mode = Literal["observe", "review", "auto"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Upstream(Section):
    url: Url | None = Field(None, description="An OpenAI `base_url`")
    api_key_env: str | None = Field(None, description="Holds the key for background calls")
    headers: dict[str, str] = Field({}, description="Sent with each background call")


class NamedUpstream(Upstream):
    models: list[str] = Field(description="Model names that go here; `*` is a wildcard")
    provider: str | None = Field(None, description="A litellm provider; unset for OpenAI wire")


class Llm(Section):
    model: str | None = Field(None, description="A model of the upstream, or `provider/model`")
    url: Url | None = Field(None, description="Its own `base_url`, if not the upstream's")
    api_key_env: str | None = Field(None, description="Holds its key, if not the upstream's")
    max_tokens: int | None = Field(None, ge=1, description="Caps each of its replies")


class Model(Section):
    input_usd: Dollars | None = Field(None, description="Dollars for a million tokens of input")
    output_usd: Dollars | None = Field(None, description="The same for output")
    cached_usd: Dollars | None = Field(None, description="The same for cached input")
    retires_on: date | None = Field(None, description="The day on which it stops answering")
    successor: str | None = Field(None, description="The model to move to")

    @model_validator(mode="after")
    def _price_is_whole(self) -> "Model":
        stated = (self.input_usd, self.output_usd, self.cached_usd)
        if None in stated[:2] and stated != (None, None, None):
            raise ValueError("a price needs both input_usd and output_usd")
        return self


class Server(Section):
    host: str = Field("127.0.0.1", description="The address to listen on")
    port: int = Field(4000, ge=0, le=65535, description="The port to listen on")
    workers: int = Field(1, ge=1, description="Proxy processes")
    learner: bool = Field(True, description="Whether `serve` also runs a learner")
    admin_token: SecretStr | None = Field(None, description="Required off loopback")
    feedback_token: SecretStr | None = Field(None, description="May rate any reply")
    client_token: SecretStr | None = Field(None, description="May spend a provider's held key")
    max_body_mb: int = Field(128, ge=1, description="Largest body that is read, once decompressed")


class Learning(Section):
    mode: Mode = Field("auto", description="`observe`, `review` or `auto`")
    refit_every: Seconds = Field(900, description="Time between learning cycles")
    daily_calls: int = Field(2000, ge=0, description="Background calls a UTC day, all routes")
    daily_usd: float = Field(10, ge=0, description="The same in dollars")
    calls_per_minute: int = Field(60, ge=1, description="Background calls a minute, all routes")
    concurrency: int = Field(4, ge=1, description="Background calls in flight for one job")
    explore: Share = Field(0.10, description="Traffic that may see an unproven variant")
    test_share: Share = Field(0.50, description="Traffic that a challenger's share ramps up to")
    holdout: Share = Field(0.05, description="Traffic that always gets the baseline")
    max_cost_increase: float | None = Field(
        None, ge=0, description="Allowed rise in cost, 0.2 = 20%. Unset: 50% or 200 input tokens"
    )
    expire_after: Seconds = Field(259200, description="How long a release lasts with no outcome")
    upgrade_budget: int = Field(250, ge=46, description="BudgetAPO's subject calls")
    optimizer: Literal["racing", "paper"] = Field("racing", description="`paper` is Algorithm 1")
    rehearse: bool = Field(True, description="Try a retiring model's successor, unasked")
    probes: int = Field(16, ge=0, le=64, description="Queries that watch for a hidden model swap")
    probe_every: Seconds | None = Field(None, description="Unset: 24 times `refit_every`")
    pool: int = Field(14, ge=1, description="Variants in the first pool")
    max_variants: int = Field(64, ge=2, description="Variants that a route's tree keeps")
    cycle_replays: int = Field(600, ge=1, description="Replays that one cycle spends on the fit")
    embedder: str = Field(
        "sentence-transformers/all-MiniLM-L6-v2",
        description="A sentence-transformers model or folder",
    )
    features: Literal["cheap", "full"] = Field(
        "cheap", description="`full` runs the embedder on each request"
    )

    @model_validator(mode="after")
    def _shares_fit(self) -> "Learning":
        if self.holdout + max(self.explore, self.test_share) > 1:
            raise ValueError("holdout plus the larger of explore and test_share is more than 1")
        return self


class Storage(Section):
    retention: Seconds | None = Field(None, description="Age at which logged rows are deleted")
    redact: list[Pattern] = Field(
        [], description="`email`, `phone`, `card`, `secret` or patterns, removed before storage"
    )
    memory_mb: int = Field(384, ge=128, description="DuckDB's memory limit, indexes aside")


class Notify(Section):
    webhook: Annotated[SecretStr, AfterValidator(_secret_url)] | None = Field(
        None, description="A Slack-compatible webhook URL"
    )
    console_url: Url | None = Field(None, description="The console's address, for links")


class Route(Section):
    task: str = Field("", description="What a good reply is, in a sentence, for the writer")
    match: Pattern | None = Field(None, description="System prompts that belong to this route")
    mode: Mode | None = Field(None, description="Overrides `learning.mode`")
    score: Scorer | dict[Scorer, Annotated[float, Field(gt=0)]] | None = Field(
        None, description="A scorer, or weights by scorer. Unset: picked from the references"
    )
    rubric: str = Field("", description="How the judge should score a reply")
    judge_share: Share | None = Field(
        None, description="Conversations that are judged. Unset: all during a test, else 0.2"
    )
    checks: list[Literal["json", "schema", "tool_call", "regex", "complete"]] = Field(
        ["complete", "schema", "tool_call"], description="Free checks that can veto a release"
    )
    json_schema: dict[str, Any] | None = Field(
        None, description="For `schema`, if not the request's"
    )
    regex: Pattern | None = Field(None, description="What a reply must contain, for `regex`")
    well_rated: Share | None = Field(None, description="A reply rated this high is a reference")
    rewrite: Literal["append", "replace"] = Field("append", description="How a variant is applied")
    on_edit: Literal["continue", "restart"] = Field(
        "continue", description="What a small edit of the prompt does to what was proved"
    )
    estimator: Literal["auto", "pooled", "forest"] = Field("auto", description="The reward model")
    protect: list[str] = Field([], description="Text that every variant keeps word for word")
    max_variant_chars: int = Field(2000, ge=1, description="Characters that a variant may add")
    add_system_prompt: bool = Field(False, description="Rewrite requests that have no such prompt")
    evidence: bool = Field(True, description="Off: the writer is shown no user's text")
    store_text: bool = Field(True, description="Off: log counts and scores, but no text")
    examples: Path | None = Field(None, description="A file of `query` and `reference` examples")


class Telemetry(Section):
    logs: Literal["auto", "text", "json"] = Field("auto", description="`auto`: JSON off a terminal")
    log_requests: bool = Field(False, description="A log line for each request, without its text")
    otlp_url: Url | None = Field(None, description="An OTLP/HTTP collector that takes spans")


class Config(Section):
    data: Path = Field(Path("causeway-data"), description="The data folder")
    store: SecretStr | None = Field(None, description="A PostgreSQL URL; unset for DuckDB")
    server: Server = Server()
    upstream: Upstream = Upstream()
    upstreams: dict[str, NamedUpstream] = {}
    writer: Llm = Llm()
    judge: Llm = Llm()
    models: dict[str, Model] = {}
    learning: Learning = Learning()
    storage: Storage = Storage()
    notify: Notify = Notify()
    telemetry: Telemetry = Telemetry()
    routes: dict[str, Route] = {}

    def route(self, name: str) -> Route:
        """`[routes.NAME]` laid over `[routes.default]`.

        Between the two lies `[routes.no-system-prompt]`, for the routes that were found in it.
        """
        default = self.routes.get("default") or Route()
        if FRAMED_NAME.fullmatch(name):
            default = self.route(UNPROMPTED)
        if (own := self.routes.get(name)) is None:
            return default
        return default.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})

    def overlaid(self, *layers: Mapping[str, Any]) -> "Config":
        """With these settings, nested as the file is, in place of its own. The last layer wins."""
        try:
            return Config.model_validate(_merge(self.model_dump(exclude_unset=True), *layers))
        except ValidationError as error:
            raise ConfigError(_explain(error.errors()[0])) from None

    def learns_rules(self, route: str) -> bool:
        """Whether the writer reads whole cases, and not just what the papers show it."""
        return self.learning.optimizer != "paper" and self.route(route).evidence

    def upstream_of(self, model: str) -> str | None:
        """The NAME of the first `[upstreams.NAME]` that lists the model. None is `[upstream]`."""
        for name, named in self.upstreams.items():
            if any(fnmatchcase(model, pattern) for pattern in named.models):
                return name
        return None

    def score(self, route: str) -> str | dict[str, float]:
        """The route's `score` setting, with its default applied."""
        return self.route(route).score or ("judge" if self.judge.model else PICKED)


def _merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                below = merged.get(key, {})
                merged[key] = _merge(below, value) if isinstance(below, Mapping) else below
            elif value is not None:
                merged[key] = value
    return merged


def _explain(error: ErrorDetails) -> str:
    *path, key = (str(part) for part in error["loc"] if "[" not in str(part))
    name = ".".join([*path, key])
    if error["type"] != "extra_forbidden":
        return f"bad setting {name}: {error['msg'].removeprefix('Value error, ')}"
    section: type[BaseModel] = Config
    if path:
        annotation: Any = Config.model_fields[path[0]].annotation
        section = (get_args(annotation) or [annotation])[-1]
    [nearest] = difflib.get_close_matches(key, section.model_fields, n=1, cutoff=0)
    return f"unknown setting {name}; the nearest known one is {'.'.join([*path, nearest])}"
