"""Reading the settings. Flags beat `CAUSEWAY_*` variables, which beat the file."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError
from yarl import URL

from gateway.config import Config
from gateway.errors import ConfigError

DEFAULT_FILE = Path("causeway.toml")
SERVED_FILE, SERVED_SECTIONS = "settings.json", {"learning", "models", "routes", "storage"}
LLMS_FILE, LLM_SECTIONS = "llms.json", {"upstream", "upstreams", "writer", "judge"}
PREFIX = "causeway_"
SHORTHANDS = {
    "upstream": "upstream__url",
    "writer": "writer__model",
    "judge": "judge__model",
    "host": "server__host",
    "port": "server__port",
    "admin_token": "server__admin_token",
    "feedback_token": "server__feedback_token",
}
KUBERNETES = re.compile(r"service_(host|port)|port_\d+_(tcp|udp)|=tcp://")
"""What it sets in every pod, wherever a service is named causeway."""


def load(file: Path | None = None, **flags: Any) -> Config:
    """Read the configuration. Flags nest as the file does, and `None` means "not given"."""
    return Config().overlaid(_read(file), _variables(), flags)


def remember(config: Config) -> None:
    """Leave the settings that govern the data beside it, and the models, for commands."""
    llms = config.model_dump(include=LLM_SECTIONS, exclude_unset=True)
    for section in (*llms.values(), *llms.get("upstreams", {}).values()):
        section.pop("headers", None)  # These may hold a secret, and so may the URL.
        if isinstance(url := section.get("url"), str):
            section["url"] = str(URL(url).with_user(None).with_query(None))
    served = config.model_dump_json(include=SERVED_SECTIONS, exclude_unset=True)
    for name, text in ((SERVED_FILE, served), (LLMS_FILE, json.dumps(llms))):
        draft = config.data / f"{name}.{os.getpid()}"
        with suppress(OSError):  # A gateway starts even on a full disk.
            draft.write_text(text)
            draft.replace(config.data / name)


def with_served_llms(config: Config) -> Config:
    """For planning a job that the folder's running gateway will do. No call may go by it."""
    file = config.data / LLMS_FILE
    return config.overlaid(_read(file, json.loads)) if file.is_file() else config


def load_as_served(file: Path | None = None, **flags: Any) -> Config:
    """Like `load`, but where there is no file, the folder's last gateway stands in for one.

    Otherwise a command run from another shell would act on a reviewed route as if it were `auto`.
    """
    config = load(file, **flags)
    served = config.data / SERVED_FILE
    if file or DEFAULT_FILE.exists() or not served.is_file():
        return config
    return Config().overlaid(_read(served, json.loads), _variables(), flags)


def _read(
    file: Path | None, parse: Callable[[str], dict[str, Any]] = tomllib.loads
) -> dict[str, Any]:
    if file is None and not DEFAULT_FILE.exists():
        return {}
    file = file or DEFAULT_FILE
    try:
        return parse(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"can't read the config file {file}: {error}") from None


def _variables() -> dict[str, Any]:
    """`CAUSEWAY_LEARNING__DAILY_CALLS` and the like, nested as the file is."""
    schema = type("Variables", (Config, BaseSettings), {})
    source = EnvSettingsSource(schema, env_prefix=PREFIX, env_nested_delimiter="__")
    keys = {
        f"{section}__{key}": key
        for section, field in Config.model_fields.items()
        for key in getattr(field.annotation, "model_fields", ())
    }
    source.env_vars = {
        PREFIX + _spelled_out(name.removeprefix(PREFIX), keys): value
        for name, value in source.env_vars.items()
        if name.startswith(PREFIX) and value and not KUBERNETES.search(f"{name}={value}")
    }
    try:
        return source()
    except SettingsError as error:
        raise ConfigError(f"a CAUSEWAY_ variable must hold JSON: {error}") from None


def _spelled_out(name: str, keys: Mapping[str, str]) -> str:
    """One underscore will do for two. A near miss is an error, since it may be meant as a cap.

    Any other name is left alone: an application may have its own, such as `CAUSEWAY_URL`.
    """
    known = SHORTHANDS | {full.replace("__", "_"): full for full in keys}
    if name in known or "__" in name:
        return known.get(name, name)
    meant = known | {key: full for full, key in keys.items() if full.startswith("learning__")}
    for near in difflib.get_close_matches(name, meant, n=1, cutoff=0.88):
        wrong, right = (f"{PREFIX}{each}".upper() for each in (name, meant[near]))
        raise ConfigError(f"unknown variable {wrong}; the nearest known one is {right}")
    return name
