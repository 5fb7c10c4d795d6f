"""The log as people browse it: sums over a span of time, and pages of requests."""

import time
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from gateway.store.log.counting import BY_PEOPLE, COUNTS, IS_CHECK, LEADER_FIRST
from gateway.store.log.outcomes import leading
from gateway.store.protocol import Store
from gateway.store.records import Ended, Ending, Feedback
from reward.checks import CUT_SHORT

PREVIEW = 160
"""Characters of a query or a reply that a list shows."""

STRETCH = 50_000
"""Requests that one statement of a search reads, so that a search can stop part way."""


HIT = 60
"""Characters shown on each side of a search's hit."""
QUEUE_DEPTH = 2000
"""The latest requests of a route, from which one is drawn for a rating."""

SEARCHED = ("query", "reply", "tool_calls", "end_user", "error")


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
    ended: Ending | None = None
    outcome: Literal["good", "bad", "none"] | None = None
    before: Annotated[float, Meta(gt=0, lt=1e11)] | None = None
    before_id: str = ""

    @property
    def is_slow(self) -> bool:
        return bool(self.text or self.outcome or self.ended == "wrong")


class Listed(Struct):
    id: str
    created_at: float
    route: str
    variant: str
    arm: str | None
    ended: Ended
    query: str
    reply: str
    finish_reason: str | None = None
    error: str | None = None
    hit: str | None = None
    """The text that was searched for, with what surrounds it."""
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


def upgrade_runs(store: Store, route: str | None, limit: int, kind: str = "budgetapo") -> list[str]:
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


def search(
    store: Store, wanted: Filter, limit: int, patience: float | None = None, stretch: int = STRETCH
) -> Page:
    """Matching requests, newest first.

    Matching text or outcomes is slow, so for those the log is read backwards a stretch at a time.
    After `patience` seconds the page ends early, and `older` takes it up where it stopped.
    """
    started, wanted = time.monotonic(), msgspec.structs.replace(wanted, text=wanted.text.strip())
    found: list[Listed] = []
    rest: Filter | None = wanted
    while rest:
        floor = _stretch_floor(store, rest, stretch) if rest.is_slow else None
        found += _matches(store, rest, floor, limit + 1 - len(found))
        if len(found) > limit:
            del found[limit:]
            rest = _resumed(wanted, found[-1].created_at, found[-1].id)
            break
        rest = None if floor is None else _resumed(wanted, floor, "")
        if patience is not None and time.monotonic() - started > patience:
            break
    shown = leading(store, [request.id for request in found])
    hits = _hits(store, found, wanted.text) if found and wanted.text else {}
    for request in found:
        request.outcome, request.hit = shown.get(request.id), hits.get(request.id)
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
        SELECT id, created_at, route, variant, arm, ended, finish_reason,
               left(query, {PREVIEW}) AS query, left(reply, {PREVIEW}) AS reply,
               left(error, {PREVIEW}) AS error
        FROM request_log WHERE {" AND ".join(clause for clause, _ in clauses)}
        ORDER BY created_at DESC, id DESC LIMIT {limit:d}"""
    params = [param for _, own in clauses for param in own]
    return [Listed(**row) for row in store.query(sql, params)]


def _hits(store: Store, found: list[Listed], text: str) -> dict[str, str]:
    around = (
        f"""CASE WHEN strpos(lower({column}), lower(?)) > 0 THEN substr({column},
            greatest(strpos(lower({column}), lower(?)) - {HIT}, 1), {len(text) + 2 * HIT}) END"""
        for column in SEARCHED
    )
    sql = f"""
        SELECT id, coalesce({", ".join(around)}) AS hit FROM request_log
        WHERE created_at BETWEEN ? AND ? AND id = ANY(?)"""
    span, ids = (found[-1].created_at, found[0].created_at), [each.id for each in found]
    rows = store.query(sql, [*[text] * 2 * len(SEARCHED), *span, ids])
    return {row["id"]: row["hit"] for row in rows}


def _clauses(wanted: Filter) -> list[tuple[str, list[object]]]:
    clauses: list[tuple[str, list[object]]] = [
        (f"{column} = ?", [value])
        for column in ("route", "variant", "conversation")
        if (value := getattr(wanted, column))
    ]
    if wanted.before:
        earlier = "created_at <= ? AND (created_at < ? OR id < ?)"
        clauses.append((earlier, [wanted.before, wanted.before, wanted.before_id]))
    if wanted.text:
        within = " OR ".join(f"strpos(lower({column}), lower(?)) > 0" for column in SEARCHED)
        clauses.append((f"({within})", [wanted.text] * len(SEARCHED)))
    if wanted.ended:
        clauses.append((_ENDED.get(wanted.ended, f"ended = '{wanted.ended}'"), []))
    if wanted.outcome:
        clauses.append((_OUTCOME_IS[wanted.outcome], []))
    return clauses


_SHOWN = f"""(
    SELECT outcome FROM outcomes WHERE request_id = request_log.id AND {COUNTS}
    ORDER BY {LEADER_FIRST} LIMIT 1)"""
_OUTCOME_IS = {"good": f"{_SHOWN} >= 0.5", "bad": f"{_SHOWN} < 0.5", "none": f"{_SHOWN} IS NULL"}
_CUT_OFF = f"finish_reason IN {tuple(sorted(CUT_SHORT))}"
_ENDED = {
    "cut_off": _CUT_OFF,
    "wrong": f"""(
        ended NOT IN ('completed', 'queued') OR refused OR {_CUT_OFF}
        OR finish_reason = 'refusal'
        OR id IN (SELECT request_id FROM outcomes WHERE {IS_CHECK} AND outcome = 0))""",
}
