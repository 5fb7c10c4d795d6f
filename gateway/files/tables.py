"""Read the rows of a CSV, JSON Lines, Parquet or .xlsx file, whatever they mean."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from gateway.errors import CausewayError
from gateway.files import spreadsheets
from gateway.files.columns import NESTED, Columns
from gateway.wire.document import inner, loosely
from reward.numbers import is_number

MAX_LINE_CHARS = 64_000_000
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

_PACKED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".gz", ".zst")
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_TITLE_LINES = 20
_FENCE = "```"
_MARKDOWN_RULE = re.compile(r"\s*+\|?(?: *:?-+:? *\|)++(?: *:?-+:?)?\s*")
_OPENS_A_DOCUMENT = re.compile(r"\A\s*\[|[\[{,]\s*\Z")
_NOT_SPACE = re.compile(r"\S")
_OPENS_A_CHAT = re.compile(r'\[\s*+\{\s*+"role"')
_COUNT = r"(?:n ?= ?\d+|\d[\d,.]* (?:rows?|items?|records?|entries|lines?|zeilen?))"
_SUMMARY = re.compile(
    r"(?:(?:grand |sub-?)?totals?|sum|average|mean|(?:gesamt)?(?:summe|ergebnis)|gesamt|totaal"
    rf"|totale|total général|итого|合计|合計)(?:[ :(-]*+(?:of )?{_COUNT}\)?)? ?:?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class InputFile:
    """A file, with the options that say how to read it."""

    path: Path
    columns: Sequence[str] = ()
    encoding: str = "utf-8"
    sheet: str | None = None


class Row(NamedTuple):
    """`place` is where a person would look for it. A row with a `fault` has no values."""

    place: str
    names: tuple[str, ...] = ()
    values: Sequence[object] = ()
    fault: str = ""
    harmless: bool = False
    """Its fault is only that it isn't data, as a title or a total isn't."""


def read(source: InputFile, columns: Columns) -> Iterator[Row]:
    """The rows that aren't blank. `columns` picks a table's header from its first lines."""
    path, encoding, suffix = source.path, source.encoding, source.path.suffix.lower()
    if suffix in _PACKED_SUFFIXES:
        raise CausewayError(f"can't read a {suffix} file: save {path} as CSV, JSONL or .xlsx")
    try:
        if suffix in PARQUET_SUFFIXES:
            yield from _parquet(path)
        elif suffix in WORKBOOK_SUFFIXES:
            yield from _workbook(source, columns)
        else:
            with path.open(encoding=encoding, newline="") as file:
                yield from (_json if suffix in JSON_SUFFIXES else _csv)(_lines(file), columns)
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


def _csv(lines: Iterator[str], columns: Columns) -> Iterator[Row]:
    top = list(islice(lines, _TITLE_LINES))
    csv.field_size_limit(MAX_LINE_CHARS)
    splits = [max(((d, _cells(line, d)) for d in _DELIMITERS), key=_width) for line in top]
    at = _header_at([cells for _, cells in splits], columns)
    delimiter, header = splits[at]
    delimiter = delimiter if len(header) > 1 else _NO_DELIMITER
    padded = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    reader = csv.reader(
        chain(top[at + 1 :], lines), delimiter=delimiter, skipinitialspace=padded, strict=True
    )
    fenced = any(line.startswith(_FENCE) for line in top[:at])

    def body() -> Iterator[tuple[str, list[str]] | Row]:
        start = at + 2
        try:
            for cells in reader:
                place, start = f"line {start}", at + 2 + reader.line_num
                if reader.line_num == 1 and _MARKDOWN_RULE.fullmatch(delimiter.join(cells)):
                    yield Row(place, fault="it is the rule of a Markdown table; save it as CSV")
                elif delimiter == "\t" and _are_whole_rows(cells, len(header)):
                    fault = f"its quotes join the rows down to line {start - 1} into one"
                    yield Row(place, fault=f"{fault}; remove them, or save the file as CSV")
                elif "".join(cells[len(header) :]).strip():
                    fault = f"it has {len(cells)} cells and the header {len(header)}"
                    yield Row(place, fault=f"{fault}; put quotes round text with {delimiter!r}")
                elif not (fenced and "".join(cells).strip() == _FENCE):
                    yield place, cells
        except csv.Error as error:
            message = f"line {start} has a quote that doesn't close a cell ({error})"
            raise ValueError(message) from None

    yield from _titles("line", top[:at])
    yield from _table([name.strip().strip('"') for name in header], body())


def _are_whole_rows(cells: list[str], width: int) -> bool:
    """Whether each of a row's lines has a whole row's tabs. Many programs never quote in TSV."""
    lines = [line for line in re.split("[\r\n]", "\t".join(cells)) if line]
    return len(lines) > 1 and all(line.count("\t") == width - 1 for line in lines)


def _workbook(source: InputFile, columns: Columns) -> Iterator[Row]:
    from gateway.files import workbooks

    with workbooks.sheets(source.path) as sheets:
        tops = {name: [*islice(workbooks.cells(s), _TITLE_LINES)] for name, s in sheets.items()}
        fitting = [name for name, top in tops.items() if any(map(columns.is_header, top))]
        names = [source.sheet] if source.sheet else fitting or [*sheets][:1]
        if len(names) != 1 or names[0] not in sheets:
            raise ValueError(f"name one of its sheets with --sheet: {', '.join(sheets)}")
        sheet, top = sheets[names[0]], tops[names[0]]
        at = _header_at(top, columns)
        rows = enumerate(workbooks.cells(sheet, workbooks.merges(sheet)), 1)
        blanks = [""] * len(top[at])
        body = ((f"row {n}", row + blanks[len(row) :]) for n, row in islice(rows, at + 1, None))
        yield from _titles("row", map("".join, top[:at]))
        yield from _table([name.strip() for name in top[at]], body)


def _table(header: list[str], body: Iterable[tuple[str, list[str]] | Row]) -> Iterator[Row]:
    """What is the same in a CSV file and a sheet."""
    names, known = tuple(header), {name.casefold() for name in header} - {""}
    ours = set(spreadsheets.COLUMNS) <= set(names)
    for each in body:
        if isinstance(each, Row):
            yield each
            continue
        place, cells = each
        if not (filled := [text for cell in cells if (text := cell.strip())]):
            continue
        if filled[0].casefold() in known and {text.casefold() for text in filled} == known:
            names = tuple(map(str.strip, cells))  # files get concatenated
        elif len(known) > 1 and not ours and _is_summary(filled):
            yield Row(place, fault="it is a total", harmless=True)
        else:
            yield Row(place, names, [*map(spreadsheets.unescape, cells)] if ours else cells)


def _is_summary(filled: list[str]) -> bool:
    return bool(_SUMMARY.fullmatch(filled[0])) and all(
        is_number(cell) or _SUMMARY.fullmatch(f"total {cell}") or not any(map(str.isalpha, cell))
        for cell in filled[1:]
    )


def _titles(unit: str, lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if any(map(str.isalnum, line)) and not line.startswith(_FENCE):
            yield Row(f"{unit} {number}", fault="it is above the header", harmless=True)


def _header_at(top: Sequence[list[str]], columns: Columns) -> int:
    """A title may stand above the header, and may even hold a column's name."""
    if not (filled := [n for n, cells in enumerate(top) if "".join(cells).strip()]):
        raise ValueError("it is empty")
    first, *later = [n for n in filled if columns.is_header(top[n])] or filled[:1]
    if later and filled.index(later[0]) <= filled.index(first) + 2:
        one, other = top[first], top[later[0]]
        unlike = len(one) != len(other) or one[-1].startswith(" ") or later[0] > first + 1
        if columns.known(other) > 1 or (unlike and columns.known(one) < len(one)):
            return first if {*map(str.casefold, one)} == {*map(str.casefold, other)} else later[0]
    return first


def _width(split: tuple[str, list[str]]) -> int:
    return len(split[1])


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter))


def _json(lines: Iterator[str], columns: Columns) -> Iterator[Row]:
    """One object a line, or documents of many lines: arrays of objects, or indented objects."""
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    for count, (number, line) in enumerate(numbered):
        if count == 0 and _OPENS_A_DOCUMENT.search(line):
            documents = _documents(chain(["\n" * (number - 1) + line], lines))
            rows = (item for each in documents for item in _items(each, columns))
            yield from (_object(f"item {n}", item) for n, item in enumerate(rows, 1))
            return
        try:
            value = json.loads(line)
            items = _items(value, columns)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            yield Row(f"line {number}", fault=f"it is not one whole JSON object ({reason})")
            continue
        for n, item in enumerate(items, 1):
            yield _object(f"line {number}" + ("" if item is value else f", item {n}"), item)


def _documents(lines: Iterator[str]) -> Iterator[object]:
    """Each document or, of an outermost array, each item, with little more than that in memory."""
    decoder, text, at, passed, in_array = json.JSONDecoder(), "", 0, 0, False

    def read_on() -> bool:
        nonlocal text, at, passed
        more = list(islice(lines, 1000 + text.count("\n", at)))
        passed += text.count("\n", 0, at)
        text, at = text[at:] + "".join(more), 0
        return bool(more)

    while (found := _NOT_SPACE.search(text, at)) or read_on():
        if not found:
            continue
        at = found.start()
        if found[0] in ("]," if in_array else "[") and not _OPENS_A_CHAT.match(text, at):
            in_array, at = found[0] != "]", at + 1
            continue
        try:
            document, at = decoder.raw_decode(text, at)
        except (json.JSONDecodeError, RecursionError) as error:
            line = passed + text.count("\n", 0, getattr(error, "pos", at)) + 1
            # An error is real unless it is at the end of what has been read.
            if _NOT_SPACE.search(text, getattr(error, "pos", at)) or not read_on():
                reason = getattr(error, "msg", "it nests too deeply")
                raise ValueError(f"the JSON breaks at line {line}: {reason}") from None
        else:
            yield document
    if in_array:
        raise ValueError(f"the JSON array is still open at the end, after line {max(passed, 1)}")


def _items(document: object, columns: Columns) -> Sequence[object]:
    """The rows of an array, of a wrapper such as `{"results": [...]}`, or the one that it is."""
    match document:
        case [{"role": _}, *_]:
            return [{"messages": document}]
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    fields = dict(_flatten(document))
    lists = {
        name: value
        for name, value in fields.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
        if not value[0].keys() & {"role", "from"}  # messages are part of a row
    }
    if not lists or columns.is_header(tuple(fields)):
        return [document]
    fitting = {
        name: rows for name, rows in lists.items() if columns.is_header(_object("", rows[0]).names)
    }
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


def class_names(file: InputFile, column: str) -> list[str]:
    """What a column's numbers stand for, where Hugging Face's `datasets` wrote the file."""
    if file.path.suffix.lower() not in PARQUET_SUFFIXES:
        return []
    from pyarrow import parquet

    about = loosely((parquet.read_schema(file.path).metadata or {}).get(b"huggingface", b""))
    feature = inner(inner(about if isinstance(about, dict) else {}, "info"), "features").get(column)
    match feature:
        case {"names": [*names]}:
            return [*map(str, names)]
    return []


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
