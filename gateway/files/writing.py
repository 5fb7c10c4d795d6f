"""Write triplets in the format that the file's name asks for."""

import csv
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from gateway.errors import CausewayError
from gateway.files.spreadsheets import COLUMNS, escape
from gateway.store.protocol import Row

Pages = Iterable[list[Row]]


def write_triplets(path: Path, pages: Pages) -> int:
    """Returns the number of rows."""
    writers: dict[str, Callable[[Path, Pages], None]]
    writers = {".csv": _csv, ".jsonl": _json_lines, ".parquet": _parquet}
    if (write := writers.get(path.suffix.lower())) is None:
        raise CausewayError(f"can't tell the format of {path}: end it in {', '.join(writers)}")
    written = 0

    def counted() -> Pages:
        nonlocal written
        for page in pages:
            written += len(page)
            yield [{name: row[name] for name in COLUMNS} for row in page]

    with _replacing(path) as partial:
        write(partial, counted())
    return written


def write_text(path: Path, text: str) -> None:
    with _replacing(path) as partial:
        partial.write_bytes(text.encode())


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A failed export leaves the file as it was."""
    if path.exists() and not path.is_file():
        raise CausewayError(f"can't write {path}: it is not a regular file")
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.touch()
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise CausewayError(f"can't write {path}: {error.strerror or error}") from None


def _csv(path: Path, pages: Pages) -> None:
    """Excel needs the byte-order mark, and quotes keep a `;` in the text from starting a cell."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(COLUMNS)
        for page in pages:
            for row in page:
                writer.writerow(escape(v) if isinstance(v, str) else v for v in row.values())


def _json_lines(path: Path, pages: Pages) -> None:
    with path.open("wb") as file:
        file.writelines(map(msgspec.json.Encoder().encode_lines, pages))


def _parquet(path: Path, pages: Pages) -> None:
    import pyarrow
    from pyarrow import parquet

    schema = pyarrow.schema((c, "float64" if c == "outcome" else "string") for c in COLUMNS)
    with parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for page in pages:
            writer.write_table(pyarrow.Table.from_pylist(page, schema))
