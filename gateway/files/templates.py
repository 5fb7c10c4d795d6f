"""A task's own shape round a file's rows: its user message, and the schema of its reply."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from gateway.errors import CausewayError
from gateway.wire.document import Json, inner

_NAME = r" *(\w[\w .-]{0,80}?) *"
_DOUBLE, _SINGLE = re.compile(rf"\{{\{{{_NAME}\}}\}}"), re.compile(rf"\{{{_NAME}\}}")


class MessageTemplate:
    """Text whose variables are written `{{name}}` or, if none is, `{name}`."""

    def __init__(self, text: str) -> None:
        self._pieces = (_DOUBLE if _DOUBLE.search(text) else _SINGLE).split(text)
        if not _DOUBLE.search(text) and "{{" in text:  # as Python's `format` escapes a brace
            self._pieces[::2] = [p.replace("{{", "{").replace("}}", "}") for p in self._pieces[::2]]
        self.variables = list(dict.fromkeys(self._pieces[1::2]))
        if not self.variables:
            raise CausewayError("the template has no variable: write a column's name as {{name}}")

    def fill(self, values: Mapping[str, str]) -> str:
        return "".join(values[each] if n % 2 else each for n, each in enumerate(self._pieces))


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise CausewayError(f"can't read {file} as UTF-8 text: {error}") from None


def response_format(file: Path) -> Json:
    """From a JSON Schema, or from OpenAI's `response_format` or its `json_schema` round one."""
    from jsonschema import Draft202012Validator, SchemaError

    try:
        if not isinstance(given := json.loads(read_text(file)), dict):
            raise ValueError("it is not an object")
        given = inner(given, "json_schema") or given
        named = given if inner(given, "schema") else {"schema": given}
        Draft202012Validator.check_schema(named["schema"])
    except (ValueError, RecursionError, SchemaError) as error:
        reason = getattr(error, "message", error)
        raise CausewayError(f"{file} is not a JSON Schema: {reason!s:.200}") from None
    named.pop("type", None)
    return {"type": "json_schema", "json_schema": {"name": "answer"} | named}
