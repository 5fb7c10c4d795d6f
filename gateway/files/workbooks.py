"""The cells of an .xlsx workbook's sheets, as the text that a person sees in them."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import openpyxl
from openpyxl.utils import range_boundaries

MAX_BYTES = 1 << 30
MAX_HELD_BYTES = 128 << 20
"""Of the parts that are read whole, such as the table of texts. Sheets are streamed."""
MAX_RATIO, SMALL_BYTES = 200, 8 << 20
MAX_ROWS, MAX_COLUMNS = 1 << 20, 2000

Merged = dict[int, list[tuple[int, int]]]
"""By its first row, each merged cell's column and last row."""

_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})"')
_UNCOMPUTED = re.compile(rb'<c r="(\w{2,9})"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


@contextmanager
def sheets(path: Path) -> Iterator[dict[str, Any]]:
    """The visible sheets by name. Raises `ValueError` for a broken or oversized workbook."""
    try:
        _check_size(path)
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it drops
            book = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                yield {s.title: s for s in book.worksheets if s.sheet_state == "visible"}
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ParseError) as error:
        raise ValueError(f"it is not a whole .xlsx workbook, or has a password ({error})") from None


def cells(sheet: Any, merged: Merged | None = None) -> Iterator[list[str]]:
    """Each row from the first. A cell that is merged down over several rows is in each."""
    sheet.reset_dimensions()  # Some programs state them wrongly.
    carried: dict[int, tuple[int, str]] = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS or len(row) > MAX_COLUMNS:
            raise ValueError(f"a sheet may have {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns")
        texts = dict(enumerate(map(_shown, row)))
        carried = {column: held for column, held in carried.items() if number <= held[0]}
        for column, last in (merged or {}).get(number, ()):
            carried[column] = last, texts.get(column, "")
        texts |= {column: text for column, (_, text) in carried.items()}
        yield [texts.get(column, "") for column in range(max(texts, default=-1) + 1)]


def merges(sheet: Any) -> Merged:
    """openpyxl's streaming reader knows of no merged cell.

    Nor can it tell an empty cell from a formula that was never worked out, which this refuses.
    """
    found, tail = defaultdict(list), b""
    with sheet._get_source() as source:
        for chunk in iter(partial(source.read, 1 << 20), b""):
            if formula := _UNCOMPUTED.search(tail + chunk):
                raise ValueError(
                    f"the formula in {formula[1].decode()} has no saved value: "
                    "open the workbook in a spreadsheet, and save it"
                )
            for cells in _MERGED.findall(tail + chunk):
                column, first, _, last = (n or 1 for n in range_boundaries(cells.decode()))
                found[first].append((min(column, MAX_COLUMNS) - 1, last))
            tail = chunk[-1024:]
    return found


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
    size = sum(part.file_size for part in parts)
    held = sum(part.file_size for part in parts if "/worksheets/" not in part.filename)
    if size > MAX_BYTES or held > MAX_HELD_BYTES:
        raise ValueError(f"it unpacks to {size >> 20:,} MiB, which is too large: save it as CSV")
    if size > max(SMALL_BYTES, MAX_RATIO * sum(part.compress_size for part in parts)):
        raise ValueError(f"it is compressed more than {MAX_RATIO}-fold: save it as CSV")


def _shown(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float() if "%" in (cell.number_format or ""):
            return f"{100 * value:.15g}%"
        case int() if re.fullmatch("0{2,40}", cell.number_format or ""):  # a code such as 007
            return str(value).zfill(len(cell.number_format))
        case float():
            return f"{value:.15g}"
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case _:
            return str(value)
