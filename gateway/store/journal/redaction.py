"""Taking text out of records before they are written anywhere."""

import re
from bisect import bisect_left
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
SECONDS, SECONDS_PER_CHAR = 0.2, 1e-6
"""An operator's pattern may backtrack. A text that it can't finish in time is redacted whole."""

# Some scripts put no space between a word and an address, so their letters are never its edge.
_UNSPACED = r"[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Hang}\p{Thai}\p{Laoo}\p{Khmr}\p{Mymr}]"
_SPACED = rf"[\w--{_UNSPACED}]"
_MAILBOX, _LABEL = rf"[{_SPACED}.+%\-]", rf"[{_SPACED}\-]{{1,63}}"

# Every repeat is bounded or can't backtrack, so the time is linear in the text.
PATTERNS = MappingProxyType(
    {
        "email": (
            rf"(?V1)(?:(?<!{_MAILBOX}){_MAILBOX}++|{_UNSPACED}{{1,8}}+)"
            rf"@(?:{_LABEL}(?:\.{_LABEL}){{1,8}}|[\w\-]{{1,16}}\.\w{{2,4}})"
        ),
        "phone": (
            r"(?<![a-zA-Z\d+])"
            r"(?:\+\d(?:[ ().-]{0,2}\d){7,14}|\(?\d{3}\)?[ .-]\d{3,4}[ .-]\d{4})(?!\d)"
        ),
        "card": r"(?<!\d)\d(?:[ -]?\d){12,18}(?!\d)",
        "secret": r"(?a)(?<![^\W_])(?:sk-|gh[pousr]_|xox[abp]-|AKIA|AIza|eyJ)[\w.-]{15,}[\w-]",
    }
)
_ESCAPE = re.compile(r"(?<!\\)\\++(?:[bfnrt]|u([0-9a-fA-F]{4}))")

SAID = MappingProxyType({"query": "", "baseline": "", "prompt": None, "reply": "", "error": None})
"""A request's fields of plain text that can quote a person, each with its value when empty."""

CALLS = ("tool_calls", "hosted_calls")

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
            return replace(record, body=b"", **dict.fromkeys(CALLS), **SAID)
        if not self._patterns:
            return record
        given = {name: text for name in CALLS if (text := getattr(record, name))}
        calls = {name: self._document(t.encode()).decode() or None for name, t in given.items()}
        record = replace(record, body=self._document(record.body), **calls)
        return self._redacted(record, *SAID)

    def text(self, text: str) -> str:
        for pattern in self._patterns:
            try:
                if "\\" in text:
                    text = _through_escapes(pattern, text)
                text = pattern.sub(MARK, text, **_limits(pattern, text))
            except TimeoutError:
                return MARK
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


def _limits(pattern: regex.Pattern[str], text: str) -> dict[str, Any]:
    linear = pattern.pattern in PATTERNS.values()
    timeout = None if linear else SECONDS + SECONDS_PER_CHAR * len(text)
    return {"concurrent": len(text) > LONG_TEXT, "timeout": timeout}


def _through_escapes(pattern: regex.Pattern[str], text: str) -> str:
    """Redact what the text says once JSON's escapes are read, and leave the rest as it is.

    A tool call's arguments are JSON inside a string, and may be nested or cut short.
    """
    places, dropped = list[int](), [0]

    def read(escape: re.Match[str]) -> str:
        places.append(escape.start() - dropped[-1])
        dropped.append(dropped[-1] + len(escape[0]) - 1)
        return chr(int(escape[1], 16)) if escape[1] else "\n"

    kept, done = [], 0
    for found in pattern.finditer(_ESCAPE.sub(read, text), **_limits(pattern, text)):
        start, end = (at + dropped[bisect_left(places, at)] for at in found.span())
        kept.append(text[done:start])
        done = end
    return MARK.join([*kept, text[done:]])


def scrubber(config: Config) -> Scrub | None:
    """A `Redactor`, unless the configuration leaves it nothing to do."""
    if config.storage.redact or not all(route.store_text for route in config.routes.values()):
        return Redactor(config)
    return None
