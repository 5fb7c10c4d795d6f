"""Outcomes that the learner gives live replies, and which replies still want one."""

import time
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from gateway.store.log.counting import BY_PEOPLE, COUNTS, LEADER_FIRST
from gateway.store.protocol import Store

REFERENCES = """
    SELECT DISTINCT ON (request_id) request_id, reference, created_at FROM feedback
    WHERE reference IS NOT NULL AND request_id IS NOT NULL ORDER BY request_id, created_at DESC"""


class Outcome(NamedTuple):
    request_id: str
    scorer: str
    outcome: float | None
    reason: str | None = None


class Pending(NamedTuple):
    """Which of an experiment's replies are due a scorer's outcome."""

    route: str
    model: str
    scorer: str
    since: float
    share: float = 1.0
    """The share of conversations to score, picked by a hash of their id whatever their arm."""


def save(store: Store, route: str, outcomes: Iterable[Outcome]) -> None:
    """Record outcomes, each in place of any that its reply had from the same scorer."""
    now = time.time()
    rows = [(each.request_id, each.scorer, route, now, *each[2:]) for each in outcomes]
    if rows:
        sql = f"""
            INSERT INTO outcomes (request_id, scorer, route, created_at, outcome, reason)
            VALUES {", ".join(["(?, ?, ?, ?, ?, ?)"] * len(rows))}
            ON CONFLICT (request_id, scorer)
            DO UPDATE SET created_at = excluded.created_at, outcome = excluded.outcome,
                          reason = excluded.reason"""
        store.execute(sql, [value for row in rows for value in row])


def discard(store: Store, scorer: str, ids: Collection[str]) -> None:
    if ids:
        sql = "DELETE FROM outcomes WHERE scorer = ? AND request_id = ANY(?)"
        store.execute(sql, [scorer, list(ids)])


def leading(store: Store, ids: Sequence[str]) -> dict[str, float]:
    """The one outcome that stands for each of these replies, for those that have any."""
    sql = f"""
        SELECT DISTINCT ON (request_id) request_id, outcome FROM outcomes
        WHERE request_id = ANY(?) AND {COUNTS} ORDER BY request_id, {LEADER_FIRST}"""
    return {row["request_id"]: row["outcome"] for row in store.query(sql, [list(ids)])}


def unscored(store: Store, pending: Pending, limit: int) -> list[str]:
    """The newest whole replies that the scorer hasn't seen."""
    sql = """
        SELECT id FROM request_log AS r
        WHERE route = ? AND model = ? AND created_at > ? AND ended = 'completed'
          AND substr(md5(conversation), 1, 4) <= ?
          AND NOT EXISTS (
              SELECT 1 FROM outcomes
              WHERE request_id = r.id AND scorer = ? AND outcomes.created_at > ?)
        ORDER BY created_at DESC LIMIT ?"""
    route, model, scorer, since, share = pending
    rows = store.query(sql, [route, model, since, _last_hash(share), scorer, since, limit])
    return [row["id"] for row in rows]


def newly_referenced(store: Store, pending: Pending, limit: int) -> list[str]:
    """Replies whose latest reference is newer than any outcome from the scorer."""
    sql = f"""
        SELECT r.id FROM ({REFERENCES}) AS given
        JOIN request_log AS r ON r.id = given.request_id
        LEFT JOIN outcomes AS o ON o.request_id = r.id AND o.scorer = ?
        WHERE r.route = ? AND r.model = ? AND r.ended = 'completed' AND given.created_at > ?
          AND given.created_at > coalesce(o.created_at, 0) AND substr(md5(conversation), 1, 4) <= ?
        ORDER BY given.created_at DESC LIMIT ?"""
    route, model, scorer, since, share = pending
    rows = store.query(sql, [scorer, route, model, since, _last_hash(share), limit])
    return [row["id"] for row in rows]


def references(store: Store, ids: list[str]) -> dict[str, str]:
    sql = f"SELECT request_id, reference FROM ({REFERENCES}) AS given WHERE request_id = ANY(?)"
    return {row["request_id"]: row["reference"] for row in store.query(sql, [ids])}


def only_failures(store: Store, route: str, scorer: str, since: float) -> bool:
    """Whether the scorer has been asked since then, and has failed every time."""
    sql = """
        SELECT count(*) AS asked, count(outcome) AS scored FROM outcomes
        WHERE route = ? AND scorer = ? AND created_at > ?"""
    [row] = store.query(sql, [route, scorer, since])
    return bool(row["asked"] and not row["scored"])


def beside_feedback(store: Store, route: str, scorer: str, limit: int) -> list[tuple[float, float]]:
    """(The scorer's outcome, a person's) for the newest replies that have both."""
    sql = f"""
        SELECT machine.outcome AS machine, person.outcome AS person
        FROM outcomes AS machine JOIN outcomes AS person USING (request_id)
        WHERE machine.route = ? AND machine.scorer = ? AND machine.outcome IS NOT NULL
          AND person.{BY_PEOPLE} AND NOT person.whole AND person.outcome IS NOT NULL
        ORDER BY machine.created_at DESC LIMIT ?"""
    return [(row["machine"], row["person"]) for row in store.query(sql, [route, scorer, limit])]


def _last_hash(share: float) -> str:
    return f"{round(share * 0xFFFF):04x}" if share else ""


def recent_mean(store: Store, route: str, scorer: str, rows: int = 5000) -> float | None:
    sql = """
        SELECT avg(outcome) AS mean FROM (
            SELECT outcome FROM outcomes WHERE route = ? AND scorer = ?
            ORDER BY created_at DESC LIMIT ?
        ) AS latest"""
    mean: float | None = store.query(sql, [route, scorer, rows])[0]["mean"]
    return mean
