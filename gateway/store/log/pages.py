"""The log as people browse it: sums over a span of time, and pages of requests."""

import time
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from gateway.store.log.counting import COUNTS, LEADER_FIRST
from gateway.store.log.outcomes import leading
from gateway.store.protocol import Store
from gateway.store.records import Ended, Feedback

PREVIEW = 160
"""Characters of a query or a reply that a list shows."""

STRETCH = 50_000
"""Requests that one statement of a search reads, so that a search can stop part way."""


class VariantUse(NamedTuple):
    variant: str
    requests: int
    tokens: float | None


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


class Filter(Struct, frozen=True, omit_defaults=True):
    """Which requests to list. `before` and `before_id` say where the page begins."""

    text: Annotated[str, Meta(max_length=200)] = ""
    route: str = ""
    variant: str = ""
    conversation: str = ""
    ended: Ended | None = None
    outcome: Literal["good", "bad", "none"] | None = None
    before: Annotated[float, Meta(gt=0, lt=1e11)] | None = None
    before_id: str = ""


class Listed(Struct):
    id: str
    created_at: float
    route: str
    variant: str
    arm: str | None
    ended: Ended
    query: str
    reply: str
    outcome: float | None = None


class Page(Struct, frozen=True):
    requests: list[Listed]
    older: Filter | None
    """The search that goes on from here, unless the log's beginning was reached."""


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


def picks(store: Store, route: str, release: int) -> dict[str, int]:
    """How often a release picked each variant, among the route's latest requests."""
    sql = """
        SELECT variant, count(*) AS picks FROM (
            SELECT variant, release, first_turn FROM request_log WHERE route = ?
            ORDER BY created_at DESC LIMIT 2000
        ) AS latest WHERE release = ? AND first_turn GROUP BY variant"""
    return {row["variant"]: row["picks"] for row in store.query(sql, [route, release])}


def upgrade_runs(store: Store, route: str | None, limit: int) -> list[str]:
    sql = """
        SELECT id FROM jobs WHERE kind = 'budgetapo' AND route = coalesce(?, route)
        ORDER BY created_at DESC LIMIT ?"""
    return [row["id"] for row in store.query(sql, [route, limit])]


def outcomes(store: Store, request_id: str) -> list[Scored]:
    sql = "SELECT scorer, outcome, whole FROM outcomes WHERE request_id = ? ORDER BY scorer"
    return msgspec.convert(store.query(sql, [request_id]), list[Scored])


def feedback(store: Store, request_id: str) -> list[Feedback]:
    """What people said of a reply, newest first."""
    sql = """
        SELECT id, created_at, score, reference, comment FROM feedback
        WHERE request_id = ? ORDER BY created_at DESC LIMIT 20"""
    return [Feedback(**row) for row in store.query(sql, [request_id])]


def search(
    store: Store, wanted: Filter, limit: int, patience: float | None = None, stretch: int = STRETCH
) -> Page:
    """Matching requests, newest first.

    Matching text or outcomes is slow, so for those the log is read backwards a stretch at a time.
    After `patience` seconds the page ends early, and `older` takes it up where it stopped.
    """
    started = time.monotonic()
    found: list[Listed] = []
    rest: Filter | None = wanted
    while rest:
        floor = _stretch_floor(store, rest, stretch) if rest.text or rest.outcome else None
        found += _matches(store, rest, floor, limit + 1 - len(found))
        if len(found) > limit:
            del found[limit:]
            rest = _resumed(wanted, found[-1].created_at, found[-1].id)
            break
        rest = None if floor is None else _resumed(wanted, floor, "")
        if patience is not None and time.monotonic() - started > patience:
            break
    shown = leading(store, [request.id for request in found])
    for request in found:
        request.outcome = shown.get(request.id)
    return Page(found, rest)


def _resumed(wanted: Filter, before: float, before_id: str) -> Filter:
    return msgspec.structs.replace(wanted, before=before, before_id=before_id)


def _stretch_floor(store: Store, wanted: Filter, stretch: int) -> float | None:
    """The time of the request that lies a stretch back, if the log is that long."""
    sql = f"""
        SELECT created_at FROM request_log WHERE created_at < ?
        ORDER BY created_at DESC LIMIT 1 OFFSET {stretch:d}"""
    rows = store.query(sql, [wanted.before or 1e11])
    return rows[0]["created_at"] if rows else None


def _matches(store: Store, wanted: Filter, floor: float | None, limit: int) -> list[Listed]:
    clauses = _clauses(wanted)
    clauses.append(("created_at >= ?", [floor or 0.0]))
    sql = f"""
        SELECT id, created_at, route, variant, arm, ended,
               left(query, {PREVIEW}) AS query, left(reply, {PREVIEW}) AS reply
        FROM request_log WHERE {" AND ".join(clause for clause, _ in clauses)}
        ORDER BY created_at DESC, id DESC LIMIT {limit:d}"""
    params = [param for _, own in clauses for param in own]
    return [Listed(**row) for row in store.query(sql, params)]


def _clauses(wanted: Filter) -> list[tuple[str, list[object]]]:
    clauses: list[tuple[str, list[object]]] = [
        (f"{column} = ?", [value])
        for column in ("route", "variant", "conversation", "ended")
        if (value := getattr(wanted, column))
    ]
    if wanted.before:
        earlier = "created_at <= ? AND (created_at < ? OR id < ?)"
        clauses.append((earlier, [wanted.before, wanted.before, wanted.before_id]))
    if wanted.text:
        within = "(strpos(lower(query), lower(?)) > 0 OR strpos(lower(reply), lower(?)) > 0)"
        clauses.append((within, [wanted.text] * 2))
    if wanted.outcome:
        clauses.append((_OUTCOME_IS[wanted.outcome], []))
    return clauses


_SHOWN = f"""(
    SELECT outcome FROM outcomes WHERE request_id = request_log.id AND {COUNTS}
    ORDER BY {LEADER_FIRST} LIMIT 1)"""
_OUTCOME_IS = {"good": f"{_SHOWN} >= 0.5", "bad": f"{_SHOWN} < 0.5", "none": f"{_SHOWN} IS NULL"}
