"""Triplets that come from a file, and triplets on their way to one."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from gateway.store.log import texts
from gateway.store.log.traffic import unknown_route
from gateway.store.protocol import Row, Store, by_bytes

_PAGE = 5000


class Imported(msgspec.Struct, frozen=True, gc=False):
    query: str
    prompt: str
    outcome: float
    model: str = ""
    reference: str | None = None


def add(store: Store, route: str, rows: Iterable[Imported], *, replace: bool = False) -> int:
    """Store the rows that aren't there yet, and return how many that was.

    A row's id is its content and how many times that content has come before it in `rows`. So a
    file that is imported again adds nothing, and a log that has grown adds only its new rows.
    With `replace`, the route's other rows go once these are all stored.
    """
    now, before = time.time(), count(store, route)
    hashes = texts.save(store, {row.prompt for row in rows})
    store.insert("routes", [{"name": route, "created_at": now, "last_seen": now}])
    seen: Counter[int] = Counter()

    def record(row: Imported) -> Row:
        content = {"route": route, **msgspec.structs.asdict(row), "prompt_hash": hashes[row.prompt]}
        del content["prompt"]
        seen[alike := hash(row)] += 1
        digest = hashlib.blake2b(msgspec.json.encode([content, seen[alike]]), digest_size=16)
        return content | {"id": digest.hexdigest(), "created_at": now}

    for page in by_bytes(map(record, rows)):
        store.insert("imports", page)
        if replace:
            sql = "UPDATE imports SET created_at = ? WHERE created_at < ? AND id = ANY(?)"
            store.execute(sql, [now, now, [row["id"] for row in page]])
    added = count(store, route) - before
    if replace:
        store.execute("DELETE FROM imports WHERE route = ? AND created_at < ?", [route, now])
    return added


def has_traffic(store: Store, route: str) -> bool:
    return bool(store.query("SELECT 1 FROM routes WHERE name = ? AND requests > 0", [route]))


def first_request(store: Store, route: str) -> float | None:
    sql = "SELECT min(created_at) AS first FROM request_log WHERE route = ?"
    first: float | None = store.query(sql, [route])[0]["first"]
    return first


def logged(store: Store, route: str, names: list[str]) -> dict[str, str]:
    """The ids of those of a file's calls that an earlier import put in the log, by their names."""
    sql = "SELECT client_id, id FROM request_log WHERE route = ? AND client_id = ANY(?)"
    return {row["client_id"]: row["id"] for row in store.query(sql, [route, names])}


def triplet_pages(store: Store, route: str) -> Iterator[list[Row]]:
    """All of a route's triplets, with their references, a page at a time."""
    if not store.query("SELECT 1 FROM routes WHERE name = ?", [route]):
        raise unknown_route(store, route)
    sql = f"""
        SELECT t.id, t.query, t.prompt, t.outcome, t.model_version AS model, t.source,
               coalesce(i.reference, f.reference) AS reference
        FROM (SELECT * FROM triplets WHERE route = ? AND id > ? ORDER BY id LIMIT {_PAGE}) AS t
        LEFT JOIN imports AS i ON i.id = t.id
        LEFT JOIN (
            SELECT DISTINCT ON (request_id) request_id, reference FROM feedback
            WHERE reference IS NOT NULL ORDER BY request_id, created_at DESC
        ) AS f ON f.request_id = t.id
        ORDER BY t.id"""
    after = ""
    while page := store.query(sql, [route, after]):
        yield page
        after = page[-1]["id"]


def count(store: Store, route: str) -> int:
    return int(store.query("SELECT count(*) AS n FROM imports WHERE route = ?", [route])[0]["n"])
