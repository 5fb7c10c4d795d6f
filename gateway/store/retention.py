"""Deleting what people said: by age, by end user, or by request."""

import time
from typing import Any

import msgspec

from gateway.store.engines import long_texts
from gateway.store.folder import Folder
from gateway.store.learning import history, problems, traces
from gateway.store.log import bodies, reactions
from gateway.store.log.erasures import NAMED, QUERY_HASH, Erasure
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
    history.prune(store, age)
    sweep(store)
    for path in folder.set_aside.glob("*"):
        if path.stat().st_mtime < cutoff:
            path.unlink()
    return deleted


def erase(store: Store, folder: Folder, erasure: Erasure) -> None:
    """Delete its requests with their feedback, outcomes and replays. `sweep` frees their text."""
    params = erasure.names
    theirs = f"FROM request_log WHERE {NAMED}"
    with store.transaction("log"):
        store.execute("DELETE FROM feedback WHERE request_id = ANY(?)", [erasure.requests])
        store.execute(
            f"DELETE FROM sources WHERE query_hash IN (SELECT {QUERY_HASH} {theirs})", params
        )
        _blank_inherited_queries(store, theirs, params)
        sql = f"DELETE FROM announced_turns WHERE conversation IN (SELECT conversation {theirs})"
        store.execute(sql, params)
        sql = f"""
            SELECT error FROM replays WHERE case_id IN (SELECT id {theirs})
            EXCEPT SELECT error FROM replays WHERE case_id NOT IN (SELECT id {theirs})"""
        for row in store.query(sql, params * 2):
            if row["error"]:  # A provider's complaint may quote the request.
                traces.unquote(store, row["error"])
    _delete_requests(store, NAMED, params)
    names = [msgspec.msgpack.encode(name) for name in (*erasure.users, *erasure.requests)]
    for path in folder.set_aside.glob("*"):
        if any(name in path.read_bytes() for name in names):
            path.unlink()


def sweep(store: Store) -> None:
    """Delete the texts, parts and quotations that no row accounts for any longer."""
    with store.transaction("log"):
        store.execute(
            """DELETE FROM texts WHERE hash IN (
                   SELECT hash FROM texts
                   EXCEPT SELECT baseline_hash FROM request_log
                   EXCEPT SELECT prompt_hash FROM request_log
                   EXCEPT SELECT prompt_hash FROM replays
                   EXCEPT SELECT prompt_hash FROM imports)"""
        )
        bodies.sweep(store)
        long_texts.sweep(store)
        traces.prune_examples(store)


def _blank_inherited_queries(store: Store, theirs: str, params: list[Any]) -> None:
    """A conversation's tool turns are logged with a copy of the query that began them."""
    sql = f"""
        SELECT id FROM request_log
        JOIN (SELECT DISTINCT conversation, query {theirs}) AS erased USING (conversation, query)
        EXCEPT SELECT id {theirs}"""
    if ids := [row["id"] for row in store.query(sql, params * 2)]:
        store.execute("DELETE FROM replays WHERE case_id = ANY(?)", [ids])
        problems.erase(store, ids)
        store.execute("UPDATE request_log SET query = '' WHERE id = ANY(?)", [ids])


def _delete_requests(store: Store, condition: str, params: list[Any]) -> int:
    deleted = 0
    select = f"SELECT id FROM request_log WHERE {condition} LIMIT {BATCH}"
    while ids := [row["id"] for row in store.query(select, params)]:
        with store.transaction("log"):
            reactions.erase(store, ids)
            problems.erase(store, ids)
            store.execute("DELETE FROM replays WHERE case_id = ANY(?)", [ids])
            store.execute("DELETE FROM outcomes WHERE request_id = ANY(?)", [ids])
            store.execute("DELETE FROM feedback WHERE request_id = ANY(?)", [ids])
            store.execute("DELETE FROM request_log WHERE id = ANY(?)", [ids])
        deleted += len(ids)
    return deleted
