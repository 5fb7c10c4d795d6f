"""Deleting what people said: by age, by end user, or by request."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from gateway.store.folder import Folder
from gateway.store.learning import traces
from gateway.store.log import bodies, reactions
from gateway.store.protocol import Store

BATCH = 20_000
"""Requests deleted in one transaction, between which new rows can be logged."""

NAMED = "(end_user = ANY(?) OR id = ANY(?) OR reply_id = ANY(?) OR client_id = ANY(?))"


@dataclass
class Erased:
    """What the erased requests had, by route, for finding whatever was made from them."""

    requests: int = 0
    baselines: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """As hashes of `texts`."""
    variants: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Those whose writer had read one of them."""


def expire(store: Store, folder: Folder, age: float) -> int:
    """Delete what is older than `age` seconds, and return the number of requests."""
    cutoff = time.time() - age
    deleted = _delete_requests(store, "created_at < ?", [cutoff])
    with store.transaction("log"):
        for table in ("feedback", "replays", "imports", "labelled"):
            store.execute(f"DELETE FROM {table} WHERE created_at < ?", [cutoff])
    sweep(store)
    for path in folder.set_aside.glob("*"):
        if path.stat().st_mtime < cutoff:
            path.unlink()
    return deleted


def survey(store: Store, users: Sequence[str], requests: Sequence[str]) -> Erased:
    """What `erase` would take. A request is named by Causeway's id, its reply's or its client's."""
    erased, params = Erased(), [list(users), *[list(requests)] * 3]
    sql = f"SELECT route, baseline_hash, count(*) AS n FROM request_log WHERE {NAMED} GROUP BY 1, 2"
    for row in store.query(sql, params):
        erased.requests += row["n"]
        erased.baselines[row["route"]].add(row["baseline_hash"])
    sql = f"""
        SELECT DISTINCT route, variant FROM sources
        JOIN (SELECT route, md5(query) AS query_hash FROM request_log WHERE {NAMED}) AS erased
        USING (route, query_hash)"""
    for row in store.query(sql, params):
        erased.variants[row["route"]].add(row["variant"])
    return erased


def erase(store: Store, folder: Folder, users: Sequence[str], requests: Sequence[str]) -> None:
    """Delete those requests with their feedback, outcomes and replays. `sweep` frees their text."""
    params = [list(users), *[list(requests)] * 3]
    theirs = f"FROM request_log WHERE {NAMED}"
    with store.transaction("log"):
        store.execute("DELETE FROM feedback WHERE request_id = ANY(?)", [list(requests)])
        store.execute(
            f"DELETE FROM sources WHERE query_hash IN (SELECT md5(query) {theirs})", params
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
    names = [msgspec.msgpack.encode(name) for name in (*users, *requests)]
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
        traces.prune_examples(store)


def _blank_inherited_queries(store: Store, theirs: str, params: list[Any]) -> None:
    """A conversation's tool turns are logged with a copy of the query that began them."""
    sql = f"""
        SELECT id FROM request_log
        JOIN (SELECT DISTINCT conversation, query {theirs}) AS erased USING (conversation, query)
        EXCEPT SELECT id {theirs}"""
    if ids := [row["id"] for row in store.query(sql, params * 2)]:
        store.execute("DELETE FROM replays WHERE case_id = ANY(?)", [ids])
        store.execute("UPDATE request_log SET query = '' WHERE id = ANY(?)", [ids])


def _delete_requests(store: Store, condition: str, params: list[Any]) -> int:
    deleted = 0
    select = f"SELECT id FROM request_log WHERE {condition} LIMIT {BATCH}"
    while ids := [row["id"] for row in store.query(select, params)]:
        with store.transaction("log"):
            reactions.erase(store, ids)
            store.execute("DELETE FROM replays WHERE case_id = ANY(?)", [ids])
            store.execute("DELETE FROM outcomes WHERE request_id = ANY(?)", [ids])
            store.execute("DELETE FROM feedback WHERE request_id = ANY(?)", [ids])
            store.execute("DELETE FROM request_log WHERE id = ANY(?)", [ids])
        deleted += len(ids)
    return deleted
