"""The published traffic splits, and the operator's switches that bear on them."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from gateway.config import Mode
from gateway.store.protocol import Store
from policies.rollout.split import Split

Cursor = Mapping[tuple[str, str], int]  # the version last seen, by route and model


class Switches(NamedTuple):
    mode: Mode | None
    paused: bool
    tools: bool


def save(store: Store, route: str, model: str, split: Split) -> None:
    """Publish a split, unless it is the one already there."""
    sql = """
        INSERT INTO splits (route, model, version, document) VALUES (?, ?, 1, ?)
        ON CONFLICT (route, model) DO UPDATE
        SET version = splits.version + 1, document = excluded.document
        WHERE splits.document <> excluded.document"""
    store.execute(sql, [route, model, msgspec.json.encode(split, order="deterministic").decode()])


def load(store: Store, route: str, model: str) -> Split | None:
    rows = store.query("SELECT document FROM splits WHERE route = ? AND model = ?", [route, model])
    return msgspec.json.decode(rows[0]["document"], type=Split) if rows else None


def changed_since(
    store: Store, cursor: Cursor | None
) -> tuple[dict[tuple[str, str], Split], Cursor]:
    """The splits that changed, by route and model, and the cursor for the next call.

    The cursor holds a version for each split. One global counter would skip a change
    whose transaction commits after a later one's.
    """
    rows = store.query("SELECT route, model, version FROM splits")
    versions = {(row["route"], row["model"]): row["version"] for row in rows}
    seen = cursor or {}
    changed = {key: load(store, *key) for key in versions if seen.get(key) != versions[key]}
    return {key: split for key, split in changed.items() if split}, versions


def switches(store: Store, route: str) -> Switches:
    sql = """
        SELECT (SELECT mode FROM controls WHERE route = ?) AS mode,
               (SELECT paused FROM controls WHERE route = ?) AS paused,
               (SELECT tools FROM routes WHERE name = ?) AS tools"""
    [row] = store.query(sql, [route] * 3)
    return Switches(row["mode"], bool(row["paused"]), bool(row["tools"]))


def set_switches(store: Store, route: str, mode: Mode | None, *, paused: bool) -> None:
    sql = """
        INSERT INTO controls (route, mode, paused) VALUES (?, ?, ?)
        ON CONFLICT (route) DO UPDATE SET mode = excluded.mode, paused = excluded.paused"""
    store.execute(sql, [route, mode, paused])


def seen(store: Store, route: str) -> bool:
    return bool(store.query("SELECT 1 AS seen FROM routes WHERE name = ?", [route]))
