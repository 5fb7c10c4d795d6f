"""A diff in a terminal."""

from rich.text import Text

from gateway.cli.terminal import plain
from gateway.views import diffs


def marked(before: str, after: str) -> Text:
    """Marked as `git diff --word-diff` does it, so that it reads without colour."""
    looks = {
        "same": ("{}", ""),
        "added": ("{{+{}+}}", "green"),
        "removed": ("[-{}-]", "red"),
        "skipped": ("({}) ", "dim"),
    }
    spans = diffs.changes(before, after)
    return Text.assemble(*(plain(looks[k][0].format(text), looks[k][1]) for k, text in spans))
