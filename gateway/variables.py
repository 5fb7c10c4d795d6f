"""Settings from the environment: `CAUSEWAY_LEARNING__DAILY_CALLS` and the like."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from gateway.errors import ConfigError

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


def settings(model: type[BaseModel]) -> dict[str, Any]:
    """The variables, nested as the file is."""
    schema = type("Variables", (model, BaseSettings), {})
    source = EnvSettingsSource(schema, env_prefix=PREFIX, env_nested_delimiter="__")
    keys = {
        f"{section}__{key}": key
        for section, field in model.model_fields.items()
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
