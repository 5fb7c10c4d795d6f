"""Printing to a terminal, where other people's text must not act as markup or as escape codes."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console, RenderableType
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Table
from rich.text import Text

Lines = Iterator[RenderableType]

PIPE_WIDTH = 200
LINE_SECONDS = 60
"""Off a terminal, progress is a line this often."""

# C0 and C1 controls but for tab and newline, the bidirectional overrides, and lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text, with each character that a terminal would obey spelled out as an escape."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def plain(value: object, style: str = "") -> Text:
    """Any value as literal text; None is blank. Styled text passes through."""
    if isinstance(value, Text):
        return value
    return Text("" if value is None else printable(str(value)), style)


def show(*parts: RenderableType, stderr: bool = False) -> None:
    """Print each part on its own line. Strings are literal, and are never wrapped."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    for part in parts:
        if isinstance(part, str | Text):
            console.print(plain(part), soft_wrap=True)
        else:
            console.print(part)


def heading(title: str) -> Text:
    return plain(f"\n{title}", "bold")


def table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], whole: Sequence[str] = ()
) -> Table:
    """The `whole` columns are never folded, so that an id in one can be copied."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        result.add_column(plain(column), overflow="fold", no_wrap=column in whole)
    for row in rows:
        result.add_row(*map(plain, row))
    return result


def facts(pairs: Iterable[tuple[str, object]]) -> Table:
    """Labels and values in two columns, without the pairs that have no value."""
    result = Table.grid(padding=(0, 2))
    result.add_column(style="dim", no_wrap=True)
    result.add_column(overflow="fold")
    for label, value in pairs:
        if value not in (None, ""):
            result.add_row(plain(label), plain(value))
    return result


@contextmanager
def progress(title: str) -> Iterator[Callable[[str, float, float | None], None]]:
    """Yields `update(step, done, total)`. It writes to stderr, so that `--json` stays clean."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _occasional_lines(title)
        return
    step = TextColumn("{task.description}", markup=False)
    columns = (SpinnerColumn(), step, BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(one_line(title), total=None)
        yield lambda step, done, total: bar.update(
            task,
            description=one_line(step or title),
            completed=done,
            total=total or None,
        )


def _occasional_lines(title: str) -> Callable[[str, float, float | None], None]:
    said_at = time.monotonic()

    def update(step: str, _done: float, _total: float | None) -> None:
        nonlocal said_at
        if time.monotonic() > said_at + LINE_SECONDS:
            said_at = time.monotonic()
            show(one_line(step or title), stderr=True)

    return update
