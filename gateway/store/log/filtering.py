"""The logged requests that match a filter, a page at a time."""

import time
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from gateway.store.engines import long_texts
from gateway.store.log.counting import COUNTS, IS_CHECK, LEADER_FIRST
from gateway.store.log.outcomes import leading
from gateway.store.protocol import Store
from gateway.store.records import Ended, Ending
from reward.checks import CUT_SHORT

PREVIEW = 160
"""Characters of a query or a reply that a list shows."""

STRETCH = 50_000
"""Requests that one statement of a search reads, so that a search can stop part way."""

HIT = 60
"""Characters shown on each side of a search's hit."""

SEARCHED = ("query", "reply", "tool_text", "tool_calls", "end_user", "error")
IDS = ("id", "reply_id", "client_id", "conversation")
"""A search finds these when it is given one whole."""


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
    called: bool = False
    """The reply calls a tool."""
    finish_reason: str | None = None
    error: str | None = None
    hit: str | None = None
    """The text that was searched for, with what surrounds it."""
    outcome: float | None = None


class Page(Struct, frozen=True):
    requests: list[Listed]
    older: Filter | None
    """The search that goes on from here, unless the log's beginning was reached."""


def matching(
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
               tool_calls IS NOT NULL AS called,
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
    columns = (f"{long_texts.whole(column)} AS {column}" for column in SEARCHED)
    sql = f"""
        SELECT id, coalesce({", ".join(around)}) AS hit FROM (
            SELECT id, {", ".join(columns)} FROM request_log
            WHERE created_at BETWEEN ? AND ? AND id = ANY(?)
        ) AS listed"""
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
        within = long_texts.satisfies("strpos(lower({}), lower(?)) > 0", *SEARCHED)
        either = f"({within} OR ? IN ({', '.join(IDS)}))"
        clauses.append((either, [wanted.text] * either.count("?")))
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
