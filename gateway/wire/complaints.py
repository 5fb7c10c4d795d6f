"""What an upstream says went wrong, whichever of the usual shapes it says it in."""

import html
import re

from gateway.wire import document

LOOKED_AT = 64 << 10
TITLE = re.compile(r"<title[^<>]*>([^<]+)", re.IGNORECASE)
TAG = re.compile(r"<[^<>]*>")
NO_MESSAGE = "the upstream reported an error, and gave no message"

FILTERED = "content_filter"
"""The finish reason of a reply that the provider's filter stopped, or that the model refused."""
FILTERED_REASONS = (FILTERED, "refusal", "safety", "prohibited_content", "guardrail_intervened")
# Providers give a request that breaks their policy no status of its own.
FLAGGED = re.compile(
    r"flagged|invalid_prompt|data_inspection|content exists risk|guardrail[ _](interven|polic)"
    r"|content[ _](policy|filter|management|moderation)|(usage|cyber|bio)[ _]polic"
    r"|safety (system|reasons|filter)|(prohibited|inappropriate)[ _]content",
    re.IGNORECASE,
)


def flagged(finish_reason: str | None, error: str | None) -> bool:
    """Whether the provider turned a request down for what it says."""
    return (finish_reason or "").lower() in FILTERED_REASONS or bool(FLAGGED.search(error or ""))


def in_body(body: bytes) -> str:
    """The message in a body that holds no reply: JSON, a web page or plain text."""
    text = body[:LOOKED_AT].decode(errors="replace").strip()
    if text.startswith("<"):
        title = TITLE.search(text)
        words = html.unescape(title[1] if title else TAG.sub(" ", text)).split()
        return f"the upstream sent a web page: {' '.join(words)}"
    return _message(document.loosely(body)) or text or "the upstream sent an empty body"


def in_field(error: object) -> str | None:
    """The message in the `error` field of a reply, a choice or an event. None if it is unset."""
    return _message(error) or NO_MESSAGE if error else None


def _message(value: object) -> str:
    """Gemini wraps its error in a list, and FastAPI's `detail` is a list of `msg`."""
    if isinstance(value, list):
        return "; ".join(filter(None, map(_message, value)))
    if not isinstance(value, dict):
        return value if isinstance(value, str) else ""
    found = (_message(value.get(key)) for key in ("message", "error", "detail", "msg", "code"))
    # OpenRouter's own message says only that its provider failed.
    beneath = _message(document.inner(value, "metadata").get("raw"))
    return ": ".join(filter(None, (next(filter(None, found), ""), beneath)))
