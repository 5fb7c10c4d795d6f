"""The team's own scorer: a Python function named as "module:function", or a webhook."""

import functools
import inspect
import json
import logging
import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, SupportsFloat

from gateway.errors import ConfigError
from gateway.llm.http import fetch
from gateway.scoring.answers import Answer

log = logging.getLogger(__name__)

FIELDS = ("query", "reply", "reference", "baseline", "tool_calls", "finish_reason", "request")
WEBHOOK_TIMEOUT = 30.0
MAX_REASON_CHARS = 2000


def is_webhook(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def is_function(name: str) -> bool:
    return ":" in name and not is_webhook(name)


def needs_reference(name: str) -> bool:
    """Whether it is a function that takes `reference` and gives it no default."""
    try:
        parameter = _parameters(load(name)).get("reference") if is_function(name) else None
    except ConfigError:
        return False
    return parameter is not None and parameter.default is parameter.empty


@functools.cache
def load(name: str) -> Callable[..., object]:
    """Import the function, from the working directory if it isn't installed."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        function: Callable[..., object] = pkgutil.resolve_name(name)
        parameters = _parameters(function)
    except Exception as error:  # importing runs the team's code, which may raise anything
        raise ConfigError(f"can't load the scorer {name}: {error!r}") from error
    for key, parameter in parameters.items():
        named = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if named and key not in FIELDS and parameter.default is parameter.empty:
            raise ConfigError(f"the scorer {name} takes {key!r}; it may take {', '.join(FIELDS)}")
    return function


def score(name: str, answer: Answer) -> tuple[float | None, str]:
    """The outcome and the reason for it, if one was given.

    This is the fail-open boundary round the team's code: whatever goes wrong is a missing outcome.
    """
    fields = {key: getattr(answer, key) for key in FIELDS}
    try:
        return _outcome(_post(name, fields) if is_webhook(name) else _call(load(name), fields))
    except Exception as error:  # noqa: BLE001
        log.warning("the %s gave no outcome: %r", "webhook" if is_webhook(name) else name, error)
        return None, ""


def _call(function: Callable[..., object], fields: dict[str, Any]) -> object:
    parameters = _parameters(function)
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return function(**{key: fields[key] for key in FIELDS if takes_all or key in parameters})


def _post(url: str, fields: dict[str, Any]) -> object:
    response = fetch(url, json.dumps(fields).encode(), timeout=WEBHOOK_TIMEOUT)
    if response.status != 200:
        raise ValueError(f"status {response.status}: {response.complaint}")
    return json.loads(response.body)


def _outcome(value: object) -> tuple[float | None, str]:
    reason = None
    if isinstance(value, Mapping):
        value, reason = value["score"], value.get("reason")
    elif isinstance(value, tuple):
        value, reason = value
    if value is None:
        return None, ""
    if not isinstance(value, SupportsFloat) or not 0 <= float(value) <= 1:
        raise ValueError(f"{value!r:.80} is not a number from 0 to 1")
    return float(value), str(reason or "")[:MAX_REASON_CHARS]


def _parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters
