"""Read the rows of a CSV, JSON Lines or Parquet file, whatever they mean."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from gateway.errors import CausewayError
from gateway.files import spreadsheets
from gateway.files.columns import NESTED

MAX_LINE_CHARS = 64_000_000
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")

_PACKED_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".zip", ".gz", ".zst")
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_TITLE_LINES = 20
_FENCE = "```"
_MARKDOWN_RULE = re.compile(r"\s*+\|?(?: *:?-+:? *\|)++(?: *:?-+:?)?\s*")
_OPENS_A_DOCUMENT = re.compile(r"\A\s*\[|[\[{,]\s*\Z")
_NOT_SPACE = re.compile(r"\S")

IsHeader = Callable[[Sequence[str]], bool]


class Row(NamedTuple):
    """`place` is where a person would look for it. A row with a `fault` has no values."""

    place: str
    names: tuple[str, ...] = ()
    values: Sequence[object] = ()
    fault: str = ""


def read(path: Path, is_header: IsHeader, encoding: str = "utf-8") -> Iterator[Row]:
    """The rows that aren't blank. `is_header` picks a CSV file's header from its first lines."""
    suffix = path.suffix.lower()
    if suffix in _PACKED_SUFFIXES:
        raise CausewayError(f"can't read a {suffix} file: save {path} as CSV, JSONL or Parquet")
    try:
        if suffix in PARQUET_SUFFIXES:
            yield from _parquet(path)
            return
        with path.open(encoding=encoding, newline="") as file:
            lines = _lines(file)
            yield from (_json if suffix in JSON_SUFFIXES else _csv)(lines, is_header)
    except UnicodeError:
        advice = "save it as UTF-8, or name its encoding with --encoding"
        raise CausewayError(f"{path} is not {encoding} text: {advice}") from None
    except OSError as error:
        raise CausewayError(f"can't read {path}: {error.strerror or error}") from None
    except (LookupError, ValueError, RecursionError) as error:
        raise CausewayError(f"can't read {path}: {error}") from None


def _lines(file: TextIO) -> Iterator[str]:
    """A byte-order mark is dropped from each line, since files get concatenated."""
    while line := file.readline(MAX_LINE_CHARS):
        if len(line) == MAX_LINE_CHARS:
            raise ValueError(f"a line is longer than {MAX_LINE_CHARS:,} characters")
        yield line.removeprefix("\ufeff")


def _csv(lines: Iterator[str], is_header: IsHeader) -> Iterator[Row]:
    top = list(islice(lines, _TITLE_LINES))
    csv.field_size_limit(MAX_LINE_CHARS)
    skipped, delimiter, header = _find_header(top, is_header)
    padded = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    names = tuple(name.strip().strip('"') for name in header)
    ours = set(spreadsheets.COLUMNS) <= set(names)
    reader = csv.reader(
        chain(top[skipped + 1 :], lines), delimiter=delimiter, skipinitialspace=padded, strict=True
    )
    fenced = any(line.startswith(_FENCE) for line in top[:skipped])
    known = {name.casefold() for name in names}
    start = skipped + 2
    try:
        for cells in reader:
            place, start = f"line {start}", skipped + 2 + reader.line_num
            if not (joined := "".join(cells).strip()) or (fenced and joined == _FENCE):
                continue
            if {cell.strip().casefold() for cell in cells} == known:  # files get concatenated
                names = tuple(map(str.strip, cells))
            elif reader.line_num == 1 and _MARKDOWN_RULE.fullmatch(delimiter.join(cells)):
                yield Row(place, fault="it is the rule of a Markdown table; save the table as CSV")
            elif "".join(cells[len(names) :]).strip():
                fault = f"it has {len(cells)} cells and the header {len(names)}"
                yield Row(place, fault=f"{fault}; put quotes round text that holds {delimiter!r}")
            else:
                yield Row(place, names, [*map(spreadsheets.unescape, cells)] if ours else cells)
    except csv.Error as error:
        raise ValueError(f"line {start} has a quote that doesn't close a cell ({error})") from None


def _find_header(top: list[str], is_header: IsHeader) -> tuple[int, str, list[str]]:
    """The header's index, its delimiter and its cells. A title may stand above it."""
    splits = [
        (index, *max(((d, _cells(line, d)) for d in _DELIMITERS), key=lambda s: len(s[1])))
        for index, line in enumerate(top)
        if line.strip()
    ]
    if not splits:
        raise ValueError("it is empty")
    index, delimiter, header = next((s for s in splits if is_header(s[2])), splits[0])
    return index, delimiter if len(header) > 1 else _NO_DELIMITER, header


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter))


def _json(lines: Iterator[str], is_header: IsHeader) -> Iterator[Row]:
    """One object a line, or documents of many lines: arrays of objects, or indented objects."""
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    for count, (number, line) in enumerate(numbered):
        if count == 0 and _OPENS_A_DOCUMENT.search(line):
            documents = _documents("\n" * (number - 1) + line + "".join(lines))
            rows = (item for each in documents for item in _items(each, is_header))
            yield from (_object(f"item {n}", item) for n, item in enumerate(rows, 1))
            return
        try:
            value = json.loads(line)
            items = _items(value, is_header)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            yield Row(f"line {number}", fault=f"it is not one whole JSON object ({reason})")
            continue
        for n, item in enumerate(items, 1):
            yield _object(f"line {number}" + ("" if item is value else f", item {n}"), item)


def _documents(text: str) -> Iterator[object]:
    decoder, at = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, at):
        try:
            document, at = decoder.raw_decode(text, start.start())
        except RecursionError:
            line = text.count("\n", 0, start.start()) + 1
            raise ValueError(f"the JSON from line {line} on nests too deeply") from None
        yield document


def _items(document: object, is_header: IsHeader) -> Sequence[object]:
    """The rows of an array, of a wrapper such as `{"results": [...]}`, or the one that it is."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    fields = dict(_flatten(document))
    lists = {
        name: value
        for name, value in fields.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
        if "role" not in value[0]  # messages are part of a row
    }
    if not lists or is_header(tuple(fields)):
        return [document]
    fitting = {name: rows for name, rows in lists.items() if is_header(_object("", rows[0]).names)}
    if len(fitting) > 1:
        raise CausewayError(f"the file has rows under each of {', '.join(fitting)}: keep one list")
    return max((fitting or lists).values(), key=len)


def _parquet(path: Path) -> Iterator[Row]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            items = chain.from_iterable(batch.to_pylist() for batch in file.iter_batches(1024))
            yield from (_object(f"row {number}", item) for number, item in enumerate(items, 1))
    except pyarrow.ArrowException as error:
        raise ValueError(str(error)) from None


def _object(place: str, item: object) -> Row:
    if not isinstance(item, dict):
        return Row(place, fault="it is not a JSON object")
    fields = dict(_flatten(item))
    return Row(place, tuple(fields), list(fields.values()))


def _flatten(item: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """A nested field is a column with a dotted name, such as `metadata.score`."""
    for key, value in item.items():
        if isinstance(value, dict) and value:
            yield f"{prefix}{key}{NESTED}", value
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
