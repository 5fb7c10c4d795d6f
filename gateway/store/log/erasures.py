"""The record of an erasure, written before anything is deleted so that it can be finished."""

import secrets
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from gateway.store.engines import long_texts
from gateway.store.protocol import Store

NAMED = "(end_user = ANY(?) OR id = ANY(?) OR reply_id = ANY(?) OR client_id = ANY(?))"
"""SQL for an erasure's requests, which takes `Erasure.names`."""
QUERY_HASH = long_texts.md5("query")


class Erasure(Struct):
    id: str
    users: list[str]
    requests: list[str]
    """Each is Causeway's id, the reply's or the client's."""
    count: int = 0
    baselines: dict[str, list[str]] = {}
    """For each route that is yet to be cleared, the hashes of those requests' baselines."""
    variants: dict[str, list[str]] = {}
    """For each route, the variants whose writer had read one of them."""

    @property
    def names(self) -> list[list[str]]:
        return [self.users, *[self.requests] * 3]


def begin(store: Store, users: Sequence[str], requests: Sequence[str]) -> Erasure:
    """Record what these requests had, by which whatever was made from them can be found."""
    erasure = Erasure(secrets.token_hex(8), list(users), list(requests))
    sql = f"SELECT route, baseline_hash, count(*) AS n FROM request_log WHERE {NAMED} GROUP BY 1, 2"
    for row in store.query(sql, erasure.names):
        erasure.count += row["n"]
        erasure.baselines.setdefault(row["route"], []).append(row["baseline_hash"])
    sql = f"""
        SELECT DISTINCT route, variant FROM sources
        JOIN (SELECT route, {QUERY_HASH} AS query_hash FROM request_log WHERE {NAMED}) AS erased
        USING (route, query_hash)"""
    for row in store.query(sql, erasure.names):
        erasure.variants.setdefault(row["route"], []).append(row["variant"])
    store.insert("erasures", [{"id": erasure.id, "document": _encode(erasure)}])
    return erasure


def save(store: Store, erasure: Erasure) -> None:
    store.execute("UPDATE erasures SET document = ? WHERE id = ?", [_encode(erasure), erasure.id])


def unfinished(store: Store) -> list[Erasure]:
    rows = store.query("SELECT document FROM erasures WHERE document IS NOT NULL")
    return [msgspec.json.decode(row["document"], type=Erasure) for row in rows]


def blank(store: Store, erasure: Erasure) -> None:
    """Its rows are gone. Its own names go too, before the space of them all is cleared."""
    store.execute("UPDATE erasures SET document = NULL WHERE id = ?", [erasure.id])


def blanked(store: Store) -> list[str]:
    return [row["id"] for row in store.query("SELECT id FROM erasures WHERE document IS NULL")]


def close(store: Store, ids: Sequence[str]) -> None:
    store.execute("DELETE FROM erasures WHERE id = ANY(?)", [list(ids)])


def any_open(store: Store) -> bool:
    return bool(store.query("SELECT 1 FROM erasures LIMIT 1"))


def _encode(erasure: Erasure) -> str:
    return msgspec.json.encode(erasure).decode()
