"""Which replies failed, and all that is said of why. The `failures` table keeps their causes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from gateway.store.engines import long_texts
from gateway.store.log.counting import (
    BY_PEOPLE,
    COUNTS,
    IS_CHECK,
    IS_MARK,
    IS_REACTION,
    LEADER_FIRST,
)
from gateway.store.protocol import Store

CauseKind = Literal["tool", "check", "provider", "regenerated", "reference", "complaint", "rating"]
"""Only failures of one kind can be one problem. A `rating` is any low score with no reason."""

PASS_MARK = 0.5
READ = 1000
"""Characters of each text."""

_OWN = "route, created_at, serial, conversation, model, arm, release, epoch, stamp, next_id"
# Takes the route four times, then a time. A person or a reference overrules everything else.
_FAILED = f"""
    SELECT r.*, scorer, why.kind, why.next_id, why.chance, why.said,
           coalesce(nullif(why.cause, ''), why.said) AS reaction, faults.fault, scored.reason,
           md5(concat(scorer, outcome, why.cause, faults.fault, told.pieces)) AS stamp
    FROM request_log AS r
    LEFT JOIN (
        SELECT DISTINCT ON (request_id) request_id, scorer, outcome, reason, whole FROM outcomes
        WHERE route = ? AND {COUNTS} AND NOT {IS_REACTION} ORDER BY request_id, {LEADER_FIRST}
    ) AS scored ON scored.request_id = r.id
    LEFT JOIN (
        SELECT request_id, min(coalesce(reason, scorer)) AS fault FROM outcomes
        WHERE route = ? AND {IS_CHECK} AND outcome = 0 GROUP BY request_id
    ) AS faults ON faults.request_id = r.id
    LEFT JOIN reactions AS why ON why.request_id = r.id AND why.route = ? AND why.failed
    LEFT JOIN (SELECT request_id, count(*) AS pieces FROM feedback GROUP BY request_id) AS told
        ON told.request_id = r.id
    WHERE r.route = ? AND r.created_at >= ? AND (
        ended IN ('upstream_error', 'upstream_cut') OR outcome < {PASS_MARK}
        OR coalesce(why.kind, faults.fault) IS NOT NULL
           AND NOT coalesce(({BY_PEOPLE} OR {IS_MARK}) AND NOT whole, FALSE))"""


class Failure(Struct, frozen=True):
    """A failed reply. The fields up to `epoch` are its request's."""

    request_id: str
    route: str
    created_at: float
    serial: int | None
    conversation: str
    model: str
    arm: str | None
    release: int | None
    epoch: int | None
    stamp: str
    """It changes when anything new is said of the reply."""
    source: CauseKind
    weight: float = 1.0
    """How many it stands for. One that a sample passed over has 0, and no cause."""
    next_id: str | None = None
    """The later request that its cause may quote."""
    query_hash: str = ""
    cause: str = ""
    pattern: str = ""
    """The cause as it is compared with others."""


class Report(Struct, frozen=True):
    """All that is said of why a reply failed."""

    query: str
    reply: str
    status: int
    ended: str
    error: str | None
    scorer: str | None
    reason: str | None
    kind: str | None
    reaction: str | None
    said: str | None
    chance: float | None
    fault: str | None
    """What a free check found."""


class Changes(NamedTuple):
    new: list[str]
    """The requests whose replies are newly known to have failed, or for a new reason."""
    cleared: list[str]


def changes(store: Store, route: str, since: float) -> Changes:
    """How the table differs from what the log now says of the requests since then."""
    sql = f"""
        SELECT found.id, kept.request_id FROM (SELECT id, stamp FROM ({_FAILED}) AS failed) AS found
        FULL JOIN (SELECT * FROM failures WHERE route = ? AND created_at >= ?) AS kept
            ON kept.request_id = found.id
        WHERE found.stamp IS DISTINCT FROM kept.stamp"""
    rows = store.query(sql, [*[route] * 4, since, route, since])
    new = [row["id"] for row in rows if row["id"]]
    return Changes(new, [row["request_id"] for row in rows if not row["id"]])


def reports(
    store: Store, route: str, since: float, ids: Sequence[str]
) -> list[tuple[Failure, Report]]:
    """Each of these failures, still with no cause, and what is said of it."""
    texts = (f"left({name}, {READ}) AS {name}" for name in ("query", "reply", "error", "reason"))
    sql = f"""
        SELECT id AS request_id, {_OWN}, {long_texts.md5("query")} AS query_hash,
               'rating' AS source, {", ".join(texts)},
               status, ended, scorer, kind, reaction, said, chance, fault
        FROM ({_FAILED}) AS failed WHERE id = ANY(?)"""
    rows = store.query(sql, [*[route] * 4, since, list(ids)])
    return [(msgspec.convert(row, Failure), msgspec.convert(row, Report)) for row in rows]


def judged_share(store: Store, route: str, first: int, last: int) -> float:
    """The share of the replies with these serial numbers that the judge scored."""
    sql = """
        SELECT count(DISTINCT request_id) AS judged, count(DISTINCT id) AS replies FROM request_log
        LEFT JOIN outcomes ON request_id = id AND scorer LIKE 'judge:%'
        WHERE request_log.route = ? AND serial BETWEEN ? AND ?"""
    [row] = store.query(sql, [route, first, last])
    return float(row["judged"] / row["replies"]) if row["judged"] else 1.0


def save(store: Store, found: Sequence[Failure]) -> None:
    """Record failures, each in place of any that its reply had, unless a request was erased."""
    named = {id for each in found for id in (each.request_id, each.next_id) if id}
    with store.transaction("log"):
        sql = "SELECT id FROM request_log WHERE id = ANY(?)"
        left = {None, *(row["id"] for row in store.query(sql, [list(named)]))}
        clear(store, [each.request_id for each in found])
        kept = (each for each in found if {each.request_id, each.next_id} <= left)
        store.insert("failures", [msgspec.structs.asdict(each) for each in kept])


def pass_over(store: Store, route: str, since: float, ids: Sequence[str]) -> None:
    """Record failures that a sample left out, so that they aren't taken for new again."""
    sql = f"""
        INSERT INTO failures ({_OWN}, request_id, source, weight, query_hash, cause, pattern)
        SELECT {_OWN}, id, 'rating', 0, '', '', '' FROM ({_FAILED}) AS failed
        WHERE id IN (SELECT unnest(string_to_array(?, ' '))) ON CONFLICT DO NOTHING"""
    if ids:
        clear(store, ids)
        store.execute(sql, [*[route] * 4, since, " ".join(ids)])


def clear(store: Store, ids: Sequence[str]) -> None:
    if ids:
        sql = "DELETE FROM failures WHERE request_id IN (SELECT unnest(string_to_array(?, ' ')))"
        store.execute(sql, [" ".join(ids)])


def load(store: Store, ids: Sequence[str]) -> dict[str, Failure]:
    rows = store.query("SELECT * FROM failures WHERE request_id = ANY(?)", [list(ids)])
    return {row["request_id"]: msgspec.convert(row, Failure) for row in rows}
