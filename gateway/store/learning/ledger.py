"""The rows behind the daily cap: the calls made, and who has a claim on the rest."""

import enum
import time

import msgspec
from msgspec import Struct

from gateway.store.learning import events, runs
from gateway.store.learning.runs import Run
from gateway.store.log.counting import COUNTS
from gateway.store.protocol import Store

DAY = 86400
LOCK = "ledger"


class Work(enum.StrEnum):
    """What a call is for, as far as the daily cap cares."""

    WATCHING = "watching"
    URGENT = "urgent"
    ROUTINE = "routine"


class Call(Struct, frozen=True):
    id: str
    sent_at: float
    day: int
    route: str
    run: str
    role: str
    model: str
    work: Work
    usd: float | None
    assumed: bool = False
    """Its model has no known price, and `usd` is a cautious guess."""


class Spent(Struct, frozen=True):
    """One route's calls to one model, in one role, in a day."""

    route: str
    role: str
    model: str
    work: str
    calls: int
    priced: int
    usd: float


def day_of(moment: float) -> int:
    return int(moment // DAY)


def midnight_after(moment: float) -> float:
    """When the daily caps start afresh."""
    return (day_of(moment) + 1) * DAY


def add(store: Store, call: Call) -> None:
    """Its id is new, which spares DuckDB the merge that `insert` would plan."""
    row = msgspec.to_builtins(call)
    sql = f"INSERT INTO calls ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    store.execute(sql, list(row.values()))


def settle(store: Store, call_id: str, usd: float, *, assumed: bool = False) -> None:
    store.execute("UPDATE calls SET usd = ?, assumed = ? WHERE id = ?", [usd, assumed, call_id])


def usage(store: Store, day: int) -> list[Spent]:
    sql = """
        SELECT route, role, model, work, count(*) AS calls,
               count(usd) FILTER (WHERE NOT assumed) AS priced, coalesce(sum(usd), 0) AS usd
        FROM calls WHERE day = ? GROUP BY route, role, model, work"""
    return [Spent(**row) for row in store.query(sql, [day])]


def usual_price(store: Store, route: str) -> float:
    """Dollars for one of the route's latest calls to the subject or the judge, or 0."""
    sql = """
        SELECT coalesce(avg(coalesce(usd, 0)), 0) AS usd FROM (
            SELECT usd FROM calls WHERE sent_at > ? AND route = ? AND role <> 'writer'
            ORDER BY sent_at DESC LIMIT 100
        ) AS latest"""
    return float(store.query(sql, [time.time() - 7 * DAY, route])[0]["usd"])


def nth_latest(store: Store, n: int, since: float, until: float) -> float | None:
    """When the n-th latest call between two times was sent, or is due to be."""
    sql = """
        SELECT sent_at FROM calls WHERE sent_at > ? AND sent_at < ?
        ORDER BY sent_at DESC LIMIT 1 OFFSET ?"""
    rows = store.query(sql, [since, until, n - 1])
    return rows[0]["sent_at"] if rows else None


def claimants(store: Store, since: float) -> dict[Work, set[str]]:
    """The routes that have been watched of late, and those that could learn from a call."""
    watched = "SELECT DISTINCT route FROM calls WHERE sent_at > ? AND work = 'watching'"
    learning = f"""
        SELECT route FROM outcomes WHERE created_at > ? AND {COUNTS}
        UNION SELECT route FROM calls WHERE sent_at > ?
        UNION SELECT route FROM jobs WHERE status IN ('queued', 'running')"""
    found = {
        Work.WATCHING: store.query(watched, [since]),
        Work.ROUTINE: store.query(learning, [since, since]),
    }
    return {work: {row["route"] for row in rows} - {""} for work, rows in found.items()}


def throttled_models(store: Store, within: float) -> list[str]:
    """The models that have just answered live traffic with 429, by a clock that is now right."""
    sql = "SELECT DISTINCT model FROM request_log WHERE created_at BETWEEN ? AND ? AND status = 429"
    now = time.time()
    return [row["model"] for row in store.query(sql, [now - within, now + within])]


def standing_run(store: Store, route: str, kind: str) -> Run:
    """Today's run for calls that belong to no job, so that `runs` accounts for every call."""
    now = time.time()
    run_id = f"run_{kind}_{day_of(now)}_{route}"
    row = {
        "id": run_id,
        "route": route,
        "model": "",
        "kind": kind,
        "status": "done",
        "params": "{}",
    }
    with store.transaction(runs.LOCK):
        store.insert("jobs", [row | {"created_at": now, "started_at": now, "finished_at": now}])
    return runs.load(store, run_id)


def announce_spent(store: Store, day: int, route: str, reason: str) -> None:
    """Record that a route has run out of calls, once a day."""
    event = events.Event(f"spent_{day}_{route}", time.time(), route, "", "budget_spent", reason)
    store.insert("events", [msgspec.structs.asdict(event)])
