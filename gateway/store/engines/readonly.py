"""What `causeway sql` may ask: one SELECT, without functions that reach beyond the tables.

Each engine also runs the query in a read-only transaction, and DuckDB has file access off. These
checks close what that leaves open, such as reading the database's own file.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from gateway.errors import StoreError

ONE_SELECT = "causeway sql is read-only: give it one SELECT statement"

_TABLE_FUNCTIONS = (
    *("generate_series", "json_each", "json_tree", "range", "repeat", "unnest"),
    *("duckdb_columns", "duckdb_tables", "duckdb_views"),
    *("pragma_database_size", "pragma_table_info", "pragma_version"),
)


def check_syntax_tree(document: str) -> None:
    """Check DuckDB's `json_serialize_sql` of a query, which fails for anything but a SELECT."""
    try:
        tree = msgspec.json.decode(document)
    except (msgspec.DecodeError, RecursionError):
        raise StoreError("the query is nested too deeply, or has a number out of range") from None
    if tree.get("error_type") == "parser":
        raise StoreError(f"the query isn't valid SQL: {tree['error_message']}")
    if tree["error"] or len(tree["statements"]) != 1:
        raise StoreError(ONE_SELECT)
    for node in _nodes(tree):
        if node.get("type") == "TABLE_FUNCTION":
            name = node["function"].get("function_name", "")
            if name.lower() not in _TABLE_FUNCTIONS:
                raise _forbidden(name)
        elif node.get("type") == "BASE_TABLE" and re.search(r"[./\\]", node["table_name"]):
            raise _forbidden(node["table_name"])


def check_words(sql: str, forbidden: Collection[str]) -> None:
    """Check a query for PostgreSQL, which has many ways to call a function but needs its name."""
    if re.search(r'u&"', sql, re.IGNORECASE):
        raise _forbidden("a name written with escapes")
    for word in re.findall(r"[a-z_][a-z0-9_]*", sql.lower()):
        if word in forbidden:
            raise _forbidden(word)


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)


def _forbidden(name: str) -> StoreError:
    return StoreError(f"causeway sql reads only the store's tables, so it can't use {name}")
