"""Deleting what people said: by age, by end user, or by request."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec

from gateway.store.engines.engine import Engine
from gateway.store.folder import Folder
from gateway.store.protocol import Store

BATCH = 20_000
"""Requests deleted in one transaction, between which new rows can be logged."""


def expire(store: Store, folder: Folder, age: float) -> int:
    """Delete what is older than `age` seconds, and return the number of requests."""
    cutoff = time.time() - age
    deleted = _delete_requests(store, "created_at < ?", [cutoff])
    with store.transaction("log"):
        for table in ("feedback", "replays", "imports", "labelled"):
            store.execute(f"DELETE FROM {table} WHERE created_at < ?", [cutoff])
        _delete_unused_texts(store)
        _delete_quotations(store)
    for path in folder.set_aside.glob("*"):
        if path.stat().st_mtime < cutoff:
            path.unlink()
    return deleted


def forget(
    store: Engine, folder: Folder, *, users: Sequence[str] = (), requests: Sequence[str] = ()
) -> int:
    """Erase these end users' requests and these requests, and return how many there were.

    A request is named by Causeway's id or by its reply's.
    """
    named = "end_user = ANY(?) OR id = ANY(?) OR reply_id = ANY(?)"
    deleted = _delete_requests(store, named, [list(users), list(requests), list(requests)])
    with store.transaction("log"):
        store.execute("DELETE FROM feedback WHERE request_id = ANY(?)", [list(requests)])
        _delete_unused_texts(store)
        _delete_quotations(store)
    names = [msgspec.msgpack.encode(name) for name in (*users, *requests)]
    for path in folder.set_aside.glob("*"):
        if any(name in path.read_bytes() for name in names):
            path.unlink()
    store.purge()
    return deleted


def _delete_requests(store: Store, condition: str, params: list[Any]) -> int:
    """Delete the requests that meet the condition, with everything that was made from them."""
    deleted = 0
    select = f"SELECT id FROM request_log WHERE {condition} LIMIT {BATCH}"
    while ids := [row["id"] for row in store.query(select, params)]:
        with store.transaction("log"):
            store.execute("DELETE FROM replays WHERE case_id = ANY(?)", [ids])
            store.execute("DELETE FROM outcomes WHERE request_id = ANY(?)", [ids])
            store.execute("DELETE FROM feedback WHERE request_id = ANY(?)", [ids])
            store.execute("DELETE FROM request_log WHERE id = ANY(?)", [ids])
        deleted += len(ids)
    return deleted


def _delete_unused_texts(store: Store) -> None:
    """A prompt can hold a user's details too, in its variable parts."""
    store.execute(
        """DELETE FROM texts WHERE hash IN (
               SELECT hash FROM texts
               EXCEPT SELECT baseline_hash FROM request_log
               EXCEPT SELECT prompt_hash FROM request_log
               EXCEPT SELECT prompt_hash FROM replays
               EXCEPT SELECT prompt_hash FROM imports)"""
    )


def _delete_quotations(store: Store) -> None:
    """A fit's report shows example queries. Keep only those that are still in the store."""
    rows = store.query("SELECT route, number, report FROM releases WHERE report IS NOT NULL")
    reports = [msgspec.json.decode(row["report"]) for row in rows]
    quoted = [query for report in reports for s in report["segments"] for query in s["examples"]]
    if not quoted:
        return
    stored = store.query(
        """SELECT query FROM request_log WHERE query = ANY(?)
           UNION SELECT query FROM imports WHERE query = ANY(?)""",
        [quoted, quoted],
    )
    kept = {row["query"] for row in stored}
    for row, report in zip(rows, reports, strict=True):
        for segment in report["segments"]:
            segment["examples"] = [query for query in segment["examples"] if query in kept]
        if (document := msgspec.json.encode(report).decode()) != row["report"]:
            store.execute(
                "UPDATE releases SET report = ? WHERE route = ? AND number = ?",
                [document, row["route"], row["number"]],
            )
