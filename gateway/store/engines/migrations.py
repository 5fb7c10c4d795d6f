"""Format versions. The files of `schema/N/`, in name order, turn version N - 1 into version N."""

import json
import runpy
from collections.abc import Iterator, Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

from gateway.errors import ConfigError
from gateway.store.protocol import Row, Store

SCHEMA = files("gateway.store") / "schema"


def latest(schema: Traversable = SCHEMA) -> int:
    return max(int(folder.name) for folder in schema.iterdir() if folder.name.isdigit())


def version(store: Store) -> int:
    """The store's format version, which is 0 for an empty database."""
    if "schema_version" not in tables(store):
        return 0
    [row] = store.query("SELECT coalesce(max(version), 0) AS version FROM schema_version")
    return int(row["version"])


def tables(store: Store) -> list[str]:
    rows = store.query(
        """SELECT table_name FROM information_schema.tables
           WHERE table_schema = current_schema() AND table_type = 'BASE TABLE' ORDER BY 1"""
    )
    return [row["table_name"] for row in rows]


def migrate(store: Store, engine: str, schema: Traversable = SCHEMA) -> None:
    """Bring the store to the latest version, all or nothing. A newer store is left untouched.

    A file named like `NAME.postgres.sql` is for that engine alone. A Python file has a function
    `migrate(store)`, for what SQL can't say. It uses none of today's records, which will change.
    """
    target = latest(schema)
    with store.transaction("migrate"):
        found = version(store)
        if found > target:
            raise ConfigError(
                f"the store has format version {found}, and this Causeway reads up to {target}: "
                "upgrade Causeway, or restore an older backup"
            )
        for number in range(found + 1, target + 1):
            for file in sorted((schema / str(number)).iterdir(), key=lambda file: file.name):
                if file.name.partition(".")[2] in ("sql", f"{engine}.sql"):
                    store.execute(file.read_text(encoding="utf-8"))
                elif file.name.endswith(".py"):
                    runpy.run_path(str(file))["migrate"](store)
            store.execute("INSERT INTO schema_version VALUES (?)", [number])


def documents(
    store: Store, table: str, column: str, key: Sequence[str] = ("id",), where: str = "TRUE"
) -> Iterator[tuple[Row, Any]]:
    """Each row's `key` columns and the JSON in its `column`, for a migration to change.

    What the loop changes in a document is written back. One document is in memory at a time.
    """
    this = " AND ".join(f"{name} = ?" for name in key)
    sql = f"SELECT {', '.join(key)} FROM {table} WHERE {column} IS NOT NULL AND ({where})"
    for row in store.query(sql):
        which = [row[name] for name in key]
        text = store.query(f"SELECT {column} FROM {table} WHERE {this}", which)[0][column]
        yield row, (document := json.loads(text))
        if document != json.loads(text):
            changed = json.dumps(document, separators=(",", ":"))
            store.execute(f"UPDATE {table} SET {column} = ? WHERE {this}", [changed, *which])
