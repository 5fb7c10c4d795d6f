"""The text that Causeway itself sends to an LLM, from the files in `templates/`."""

import functools
import re
import tomllib
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_OUR_TAGS = re.compile(
    r"<(?=\s*+/?\s*(?:prompt|score|instructions|conversation|request|reply|addition|conflict"
    r"|reference|comment|reason|winner|next|worked|case|title)\b)",
    re.IGNORECASE,
)


def render(name: str, **values: object) -> str:
    return _environment().get_template(f"{name}.txt").render(values).strip()


def example() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "templates/example.toml").read_text("utf-8"))


def without_reasoning(reply: str) -> str:
    """Open-weight reasoning models put their drafts in the reply, ahead of `</think>`."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


def _quoted(text: str, limit: int) -> str:
    """Someone else's text, cut to `limit` in the middle, and unable to open or close our tags."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} […] {text[-(limit // 2) :]}"
    return _OUR_TAGS.sub("&lt;", text)


def _line(text: str, limit: int) -> str:
    """The first `limit` characters, on one line."""
    return _OUR_TAGS.sub("&lt;", " ".join(text[:limit].split()))


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(quoted=_quoted, line=_line)
    return environment
