"""Free checks on the form of a reply. Each returns what is wrong with it, or "" if nothing is.

They are easy to game, since an empty object is valid JSON: good for a veto, poor as a goal.
"""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec
import regex

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

Schema = Mapping[str, Any]

MOST_ERRORS, LONGEST_RULE = 4, 400
PATTERN_SECONDS = 1.0

CUT_SHORT = frozenset(
    {
        *("length", "max_tokens", "MAX_TOKENS", "max_output_tokens", "token_limit", "time_limit"),
        *("model_length", "model_context_window_exceeded", "max_messages", "pause_turn"),
        *("incomplete", "content_filter", "abort", "insufficient_system_resource"),
    }
)
"""Providers' finish reasons for a reply that stopped before its end."""


class BadSchema(ValueError):
    """The schema itself is at fault, so the reply can't be checked."""


def complete(finish_reason: str | None) -> str:
    return "the reply was cut off before its end" if finish_reason in CUT_SHORT else ""


def finds(pattern: str, text: str) -> bool:
    """For a pattern that isn't ours. One that backtracks for too long has found nothing."""
    try:
        return bool(regex.search(pattern, text, concurrent=True, timeout=PATTERN_SECONDS))
    except TimeoutError:
        return False


def matches(reply: str, pattern: str) -> str:
    return "" if finds(pattern, reply) else f"the reply does not match the pattern {pattern}"


def valid_json(reply: str, schema: Schema | None = None) -> str:
    """Strict JSON, as the application's parser would read it: no code fence, and no NaN."""
    try:
        value = msgspec.json.decode(reply)
    except (ValueError, RecursionError):
        return "the reply is not valid JSON"
    return "" if schema is None else _violation(value, schema)


def valid_tool_calls(calls: Sequence[tuple[str, str]], tools: Mapping[str, Schema | None]) -> str:
    """Each (name, arguments) names one of `tools` and fits its schema, where it has one."""
    for name, arguments in calls:
        if name not in tools:
            return f"the reply calls {name}, which is not one of its tools"
        if (schema := tools[name]) is not None and (fault := valid_json(arguments or "{}", schema)):
            return f"in the arguments of {name}, {fault}"
    return ""


def _violation(value: Any, schema: Schema) -> str:
    from jsonschema import SchemaError
    from referencing.exceptions import Unresolvable

    try:
        validator = _validator(msgspec.json.encode(dict(schema)))
        errors = list(islice(validator.iter_errors(value), MOST_ERRORS))
    except (
        SchemaError,
        Unresolvable,
        RecursionError,
        TypeError,
        AttributeError,
        re.error,
        regex.error,
    ) as fault:
        raise BadSchema(f"the JSON schema can't be used: {fault}".splitlines()[0]) from None
    return "; ".join(dict.fromkeys(map(_wanted, errors)))


@functools.lru_cache(maxsize=64)
def _validator(encoded: bytes) -> "Validator":
    """Checking a schema takes far longer than checking a reply against it."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = msgspec.json.decode(encoded)
    dialect: type[Validator] = validators.validator_for(schema, default=Draft202012Validator)
    dialect.check_schema(schema)
    schema.pop("$schema", None)  # or a `$ref` to the root would go back to the plain dialect
    timed: type[Validator] = validators.extend(dialect, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    # Schemas come from clients, and the default registry would fetch any URL in a `$ref`.
    return timed(schema, registry=Registry())


def _pattern(_: "Validator", pattern: str, value: Any, __: Schema) -> Iterator["ValidationError"]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not finds(pattern, value):
        yield ValidationError("it doesn't match")


def _wanted(error: "ValidationError") -> str:
    """In the schema's words alone: the reply's own may have come from a user."""
    if error.validator == "required":
        return f"in the JSON at {error.json_path}, {error.message}"
    if error.validator == "enum" and isinstance(allowed := error.validator_value, list):
        choices = " or ".join(msgspec.json.encode(each).decode() for each in allowed)
        return f"{error.json_path.removeprefix('$.')} must be {choices[:LONGEST_RULE]}"
    rule = msgspec.json.encode({str(error.validator): error.validator_value}).decode()
    return f"the JSON at {error.json_path} must fit {rule[:LONGEST_RULE]}"
