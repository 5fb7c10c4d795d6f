"""What the console's pages ask of the log: sums over a span of time, and one request's ties."""

from typing import NamedTuple

import msgspec
from msgspec import Struct

from gateway.store.log.counting import BY_PEOPLE, COUNTS
from gateway.store.protocol import Store
from gateway.store.records import Feedback

QUEUE_DEPTH = 2000
"""The latest requests of a route, from which one is drawn for a rating."""


class VariantUse(NamedTuple):
    variant: str
    requests: int
    tokens: float | None


class Size(Struct, frozen=True):
    """The mean tokens of the requests that got one variant from one release, or from none."""

    variant: str
    release: int | None
    requests: int
    input: float
    output: float
    cached: float
    cache_write: float


class Bucket(NamedTuple):
    """The outcomes of one arm's requests in one stretch of time, which `at` is the mean of."""

    scorer: str
    arm: str | None
    slot: float
    at: float
    size: int
    total: float
    squares: float


class Scored(Struct, frozen=True):
    scorer: str
    outcome: float | None
    whole: bool


def traffic(store: Store, since: float) -> dict[str, int]:
    sql = "SELECT route, count(*) AS requests FROM request_log WHERE created_at >= ? GROUP BY route"
    return {row["route"]: row["requests"] for row in store.query(sql, [since])}


def latest_baseline(store: Store, route: str) -> str:
    """For a route whose template the learner has yet to work out."""
    sql = """
        SELECT text FROM texts WHERE hash = (
            SELECT baseline_hash FROM request_log WHERE route = ? ORDER BY created_at DESC LIMIT 1
        )"""
    return next((row["text"] for row in store.query(sql, [route])), "")


def usage(store: Store, route: str, model: str, since: float) -> list[VariantUse]:
    """How often each variant was sent, and the mean tokens of those requests."""
    sql = """
        SELECT variant, count(*) AS requests, avg(input_tokens + output_tokens) AS tokens
        FROM request_log WHERE route = ? AND model = ? AND created_at >= ? GROUP BY variant"""
    return [VariantUse(**row) for row in store.query(sql, [route, model, since])]


def buckets(store: Store, route: str, model: str | None, since: float, step: float) -> list[Bucket]:
    """Live outcomes by scorer, arm and the time of their request, oldest first."""
    sql = f"""
        SELECT o.scorer, r.arm, floor(r.created_at / ?) AS slot, avg(r.created_at) AS at,
               count(*) AS size, sum(o.outcome) AS total, sum(o.outcome * o.outcome) AS squares
        FROM request_log AS r JOIN outcomes AS o ON o.request_id = r.id
        WHERE r.route = ? AND r.model = coalesce(?, r.model) AND r.created_at >= ?
          AND o.route = ? AND {COUNTS}
        GROUP BY 1, 2, 3 ORDER BY 3"""
    return [Bucket(**row) for row in store.query(sql, [step, route, model, since, route])]


def picks(store: Store, route: str, release: int, epoch: int) -> dict[str, int]:
    """How often a release sent each variant from `epoch` on, among the route's latest requests."""
    sql = """
        SELECT variant, count(*) AS picks FROM (
            SELECT variant, release, epoch, first_turn FROM request_log WHERE route = ?
            ORDER BY created_at DESC LIMIT 2000
        ) AS latest WHERE release = ? AND epoch >= ? AND first_turn GROUP BY variant"""
    return {row["variant"]: row["picks"] for row in store.query(sql, [route, release, epoch])}


def sizes(store: Store, route: str, model: str, version: str | None, since: float) -> list[Size]:
    """Of the latest requests that this version answered. Without usage, four bytes are a token."""
    sql = """
        SELECT variant, release, count(*) AS requests, avg(input)::FLOAT8 AS input,
               avg(output)::FLOAT8 AS output, avg(coalesce(cached_tokens, 0))::FLOAT8 AS cached,
               avg(coalesce(cache_write_tokens, 0))::FLOAT8 AS cache_write
        FROM (
            SELECT variant, release, cached_tokens, cache_write_tokens,
                   coalesce(input_tokens, coalesce(size, length(query)) / 4.0) AS input,
                   coalesce(output_tokens, length(concat(reply, tool_calls)) / 4.0) AS output
            FROM request_log WHERE route = ? AND model = ? AND created_at >= ? AND status < 400
              AND coalesce(model_version = ?, TRUE)
            ORDER BY created_at DESC LIMIT 2000
        ) AS latest GROUP BY variant, release"""
    return msgspec.convert(store.query(sql, [route, model, since, version]), list[Size])


def latest_errors(store: Store, route: str, limit: int) -> list[tuple[int, str]]:
    """The status and message of a route's latest requests, if every one of them failed."""
    sql = """
        SELECT status, coalesce(error, '') AS error FROM request_log WHERE route = ?
        ORDER BY created_at DESC LIMIT ?"""
    found = [(row["status"], row["error"]) for row in store.query(sql, [route, limit])]
    return found if all(status >= 400 for status, _ in found) else []


def run_ids(store: Store, route: str | None, limit: int, kind: str) -> list[str]:
    sql = """
        SELECT id FROM jobs WHERE kind = ? AND route = coalesce(?, route)
        ORDER BY created_at DESC LIMIT ?"""
    return [row["id"] for row in store.query(sql, [kind, route, limit])]


def conversation(store: Store, name: str) -> list[str]:
    """Its requests, oldest first."""
    sql = "SELECT id FROM request_log WHERE conversation = ? ORDER BY created_at, id"
    return [row["id"] for row in store.query(sql, [name])]


def conversation_score(store: Store, request_id: str) -> float | None:
    sql = """
        SELECT score FROM feedback WHERE score IS NOT NULL
          AND conversation IN (SELECT conversation FROM request_log WHERE id = ?)
        ORDER BY created_at DESC LIMIT 1"""
    return next((row["score"] for row in store.query(sql, [request_id])), None)


def unrated(store: Store, route: str) -> list[str]:
    """Recent whole replies in conversations that nobody has rated. Those in a test come alone."""
    sql = f"""
        WITH recent AS (
            SELECT id, conversation, arm, ended, length(reply) > 0 OR tool_calls IS NOT NULL AS said
            FROM request_log WHERE route = ? ORDER BY created_at DESC LIMIT {QUEUE_DEPTH}
        ) SELECT id, arm FROM recent WHERE ended = 'completed' AND said AND conversation NOT IN (
            SELECT conversation FROM recent JOIN outcomes ON request_id = id WHERE {BY_PEOPLE}
        ) AND id NOT IN (SELECT request_id FROM feedback WHERE request_id IS NOT NULL)"""
    rows = store.query(sql, [route])
    return [row["id"] for row in rows if row["arm"]] or [row["id"] for row in rows]


def outcomes(store: Store, request_id: str) -> list[Scored]:
    sql = "SELECT scorer, outcome, whole FROM outcomes WHERE request_id = ? ORDER BY scorer"
    return msgspec.convert(store.query(sql, [request_id]), list[Scored])


def feedback(store: Store, request_id: str) -> list[Feedback]:
    """What people said of a reply, newest first."""
    sql = """
        SELECT id, created_at, score, reference, comment FROM feedback
        WHERE request_id = ? ORDER BY created_at DESC LIMIT 20"""
    return [Feedback(**row) for row in store.query(sql, [request_id])]
