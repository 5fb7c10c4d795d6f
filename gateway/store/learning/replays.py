"""Replays, and the logged or imported requests that they are drawn from."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gateway.store.engines import long_texts
from gateway.store.learning.labelled import ROWS
from gateway.store.log import requests, texts
from gateway.store.log.counting import BY_PEOPLE
from gateway.store.log.outcomes import REFERENCES
from gateway.store.protocol import Row, Store
from gateway.store.records import Request
from gateway.wire import complaints
from reward.triplets import MAX_QUERY_CHARS


class Replay(Struct, frozen=True):
    """One request sent again. `outcome` is None if no reply came, or the scorer failed."""

    id: str
    created_at: float
    route: str
    model: str
    baseline_version: str
    run: str
    purpose: str
    case_id: str
    query: str
    variant: str
    scorer: str
    model_version: str | None = None
    reply: str = ""
    outcome: float | None = None
    criteria: tuple[str, ...] = ()
    """What the reply missed, in words that a writer may see."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    error: str | None = None
    tool_calls: str | None = None
    latency_ms: float | None = None
    faulty: bool | None = None
    """It failed one of the free checks."""
    rejections: dict[str, str] = {}
    """Each change that the client's request needs, with the provider's message that says so."""


class Replayable(NamedTuple):
    id: str
    query: str
    reference: str | None
    created_at: float = 0
    request: str | None = None
    """Of a labelled row."""


class Flagged(NamedTuple):
    """What a provider has flagged or refused on a route, live or in a replay."""

    query_hashes: set[str]
    conversations: set[str]

    def covers(self, query: str, conversation: str | None = None) -> bool:
        """The other turns of a flagged conversation may carry the same text in their history."""
        digest = hashlib.md5(query.encode(), usedforsecurity=False).hexdigest()
        return digest in self.query_hashes or conversation in self.conversations


def add(store: Store, replay: Replay, prompt: str) -> None:
    """Unless its request was erased while it was under way."""
    row = msgspec.structs.asdict(replay) | {
        "reply": None if replay.error else replay.reply,
        "criteria": msgspec.json.encode(replay.criteria).decode(),
        "rejections": msgspec.json.encode(replay.rejections).decode(),
    }
    with store.transaction("log"):
        if unerased(store, [replay.case_id]):
            store.insert("replays", [row | {"prompt_hash": texts.save(store, [prompt])[prompt]}])


def unerased(store: Store, case_ids: Sequence[str]) -> set[str]:
    sql = f"""
        SELECT id FROM request_log WHERE id = ANY(?)
        UNION ALL SELECT id FROM {ROWS} AS given WHERE id = ANY(?)"""
    return {row["id"] for row in store.query(sql, [list(case_ids)] * 2)}


def flagged(store: Store, route: str) -> Flagged:
    digest = long_texts.md5("query")
    sql = f"""
        SELECT {digest} AS query, conversation, finish_reason, error FROM request_log
        WHERE route = ? AND (lower(finish_reason) = ANY(?)
                             OR (error IS NOT NULL AND status < 500 AND status NOT IN (401, 429)))
        UNION SELECT {digest}, '', NULL, error FROM replays
        WHERE route = ? AND error IS NOT NULL"""
    failed = store.query(sql, [route, list(complaints.FILTERED_REASONS), route])
    rows = [row for row in failed if complaints.flagged(row["finish_reason"], row["error"])]
    return Flagged({row["query"] for row in rows}, {row["conversation"] for row in rows} - {""})


def load(store: Store, ids: Sequence[str]) -> dict[str, Replay]:
    rows = store.query("SELECT * FROM replays WHERE id = ANY(?)", [list(ids)])
    return {row["id"]: _replay(row) for row in rows}


def of_run(store: Store, run: str) -> list[Replay]:
    return [_replay(row) for row in store.query("SELECT * FROM replays WHERE run = ?", [run])]


def logged(
    store: Store, route: str, model: str, limit: int, *, referenced: bool, well_rated: float | None
) -> list[Replayable]:
    """The latest request for each distinct query, newest first.

    Only a request that the upstream answered is known to be from a client that it accepts.
    With `referenced`, only those that have a reference. A reply whose feedback is `well_rated` or
    more is its own, where nobody gave another.
    """
    sql = f"""
        WITH candidates AS (
            {_logged(well_rated)} WHERE r.route = ? AND r.model = ? AND r.ended = 'completed'
        ), recent AS (
            SELECT * FROM candidates {"WHERE reference IS NOT NULL" if referenced else ""}
            ORDER BY created_at DESC LIMIT ?
        )
        SELECT id, left(query, {MAX_QUERY_CHARS}) AS query, reference, created_at FROM (
            SELECT DISTINCT ON (query) * FROM recent ORDER BY query, created_at DESC
        ) AS latest ORDER BY created_at DESC, id LIMIT ?"""
    rows = store.query(sql, [route, well_rated, route, model, 50 * limit, limit])
    return [Replayable(**row) for row in rows]


def imported(store: Store, route: str, limit: int, *, referenced: bool) -> list[Replayable]:
    """Distinct imported queries, in an order that has nothing to do with their file's."""
    sql = f"""
        SELECT min(id) AS id, query, max(reference) AS reference, max(request) AS request
        FROM {ROWS} AS given
        WHERE route = ? {"AND reference IS NOT NULL" if referenced else ""}
        GROUP BY query ORDER BY md5(query) LIMIT ?"""
    return [Replayable(**row) for row in store.query(sql, [route, limit])]


def logged_by_id(
    store: Store, route: str, ids: Sequence[str], *, well_rated: float | None
) -> list[Replayable]:
    sql = f"""
        SELECT id, left(query, {MAX_QUERY_CHARS}) AS query, reference
        FROM ({_logged(well_rated)} WHERE r.id = ANY(?)) AS c"""
    return [Replayable(**row) for row in store.query(sql, [route, well_rated, list(ids)])]


def imported_by_id(store: Store, route: str, ids: Sequence[str]) -> list[Replayable]:
    sql = f"""
        SELECT chosen.id, query, max(alike.reference) AS reference, max(alike.request) AS request
        FROM {ROWS} AS chosen JOIN {ROWS} AS alike USING (route, query)
        WHERE route = ? AND chosen.id = ANY(?) GROUP BY chosen.id, query"""
    return [Replayable(**row) for row in store.query(sql, [route, list(ids)])]


def earlier_turn(store: Store, reply_id: str, key_hash: str | None) -> Request | None:
    """The request whose reply has this id, if exactly one of this client's does."""
    found = [each.id for each in requests.find(store, reply_id) if each.key_hash == key_hash]
    return next(iter(requests.load(store, found)), None) if len(found) == 1 else None


def _replay(row: Row) -> Replay:
    decoded = {
        "criteria": msgspec.json.decode(row["criteria"] or "[]"),
        "rejections": msgspec.json.decode(row["rejections"] or "{}"),
        "reply": row["reply"] or "",
    }
    return msgspec.convert(row | decoded, Replay)


def _logged(well_rated: float | None) -> str:
    """SQL that takes the route and `well_rated`. It reads replies, slowly, only if need be."""
    own = "NULL" if well_rated is None else "nullif(r.reply, '')"
    return f"""
        SELECT r.id, r.query, r.created_at, coalesce(
            given.reference, CASE WHEN rated.request_id IS NOT NULL THEN {own} END
        ) AS reference
        FROM request_log AS r
        LEFT JOIN ({REFERENCES}) AS given ON given.request_id = r.id
        LEFT JOIN (
            SELECT request_id FROM outcomes WHERE route = ? AND {BY_PEOPLE} AND NOT whole
              AND outcome >= CAST(? AS DOUBLE PRECISION)
        ) AS rated ON rated.request_id = r.id"""
