"""Taking text out of records before they are written anywhere."""

from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import msgspec
import regex
from msgspec.structs import replace

from gateway.config import Config
from gateway.store.records import Feedback, Request
from gateway.wire.document import mend
from gateway.wire.pieces import is_attachment

MARK = "[redacted]"
LONG_TEXT = 4000
"""Other threads run while a longer text is searched."""

# Every repeat is bounded or can't backtrack, so the time is linear in the text.
PATTERNS = MappingProxyType(
    {
        "email": r"(?<![\w.+%-])[\w.+%-]++@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}",
        "phone": (
            r"(?<![\w+])(?:\+\d(?:[ ().-]{0,2}\d){7,14}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4})(?!\d)"
        ),
        "card": r"(?<!\d)\d(?:[ -]?\d){12,18}(?!\d)",
        "secret": r"\b(?:sk-|gh[pousr]_|xox[abp]-|AKIA|AIza|eyJ)[\w.-]{15,}[\w-]",
    }
)

SAID = MappingProxyType({"query": "", "baseline": "", "prompt": None, "reply": "", "error": None})
"""A request's fields of plain text that can quote a person, each with its value when empty."""

Scrub = Callable[[Request | Feedback], Request | Feedback]


class Redactor:
    """Applies `storage.redact`, and `store_text = false` on the routes that have it."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._patterns = [regex.compile(PATTERNS.get(name, name)) for name in config.storage.redact]

    def __call__(self, record: Request | Feedback) -> Request | Feedback:
        if isinstance(record, Feedback):
            return self._redacted(record, "reference", "comment")
        if not self._config.route(record.route).store_text:
            return replace(record, body=b"", tool_calls=None, **SAID)
        if not self._patterns:
            return record
        calls = record.tool_calls and self._document(record.tool_calls.encode()).decode()
        record = replace(record, body=self._document(record.body), tool_calls=calls or None)
        return self._redacted(record, *SAID)

    def text(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(MARK, text, concurrent=len(text) > LONG_TEXT)
        return text

    def _redacted(self, record: Request | Feedback, *fields: str) -> Request | Feedback:
        return replace(record, **{name: self._value(getattr(record, name)) for name in fields})

    def _document(self, document: bytes) -> bytes:
        """Strings are redacted decoded, so no escape hides one. What can't be read is dropped."""
        try:
            return msgspec.json.encode(self._value(msgspec.json.decode(mend(document))))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return b""

    def _value(self, value: Any, key: str = "") -> Any:
        if isinstance(value, str):
            return value if is_attachment(key, value) else self.text(value)
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if isinstance(value, dict):
            return {key: self._value(item, key) for key, item in value.items()}
        return value


def scrubber(config: Config) -> Scrub | None:
    """A `Redactor`, unless the configuration leaves it nothing to do."""
    if config.storage.redact or not all(route.store_text for route in config.routes.values()):
        return Redactor(config)
    return None
