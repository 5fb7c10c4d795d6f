"""The rows behind the daily cap: calls made, calls reserved, and who has a claim on the rest."""

import time

import msgspec
from msgspec import Struct

from gateway.store.learning import events, runs
from gateway.store.learning.runs import Run
from gateway.store.log.counting import COUNTS
from gateway.store.protocol import Store

DAY = 86400
LOCK = "ledger"


class Call(Struct, frozen=True):
    id: str
    sent_at: float
    day: int
    route: str
    run: str
    role: str
    model: str
    watching: bool
    usd: float | None


class Spent(Struct, frozen=True):
    """One route's calls to one model, in one role, in a day."""

    route: str
    role: str
    model: str
    watching: bool
    calls: int
    priced: int
    usd: float


class Reservation(Struct, frozen=True):
    run: str
    route: str
    unused: int


def day_of(moment: float) -> int:
    return int(moment // DAY)


def add(store: Store, call: Call) -> None:
    """Its id is new, which spares DuckDB the merge that `insert` would plan."""
    row = msgspec.structs.asdict(call)
    sql = f"INSERT INTO calls ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    store.execute(sql, list(row.values()))


def settle(store: Store, call_id: str, usd: float) -> None:
    store.execute("UPDATE calls SET usd = ? WHERE id = ?", [usd, call_id])


def usage(store: Store, day: int) -> list[Spent]:
    sql = """
        SELECT route, role, model, watching,
               count(*) AS calls, count(usd) AS priced, coalesce(sum(usd), 0) AS usd
        FROM calls WHERE day = ? GROUP BY route, role, model, watching"""
    return [Spent(**row) for row in store.query(sql, [day])]


def usual_price(store: Store, route: str) -> float:
    """Dollars for one of the route's latest calls to the subject or the judge, or 0."""
    sql = """
        SELECT coalesce(avg(coalesce(usd, 0)), 0) AS usd FROM (
            SELECT usd FROM calls WHERE sent_at > ? AND route = ? AND role <> 'writer'
            ORDER BY sent_at DESC LIMIT 100
        ) AS latest"""
    return float(store.query(sql, [time.time() - 7 * DAY, route])[0]["usd"])


def nth_latest(store: Store, n: int, since: float) -> float | None:
    """When the n-th latest call was sent or is due to be, if that is after `since`."""
    sql = "SELECT sent_at FROM calls WHERE sent_at > ? ORDER BY sent_at DESC LIMIT 1 OFFSET ?"
    rows = store.query(sql, [since, n - 1])
    return rows[0]["sent_at"] if rows else None


def reserve(store: Store, run_id: str, calls: int) -> None:
    sql = """
        INSERT INTO reservations VALUES (?, ?)
        ON CONFLICT (run) DO UPDATE SET calls = excluded.calls"""
    store.execute(sql, [run_id, calls])


def reservations(store: Store) -> list[Reservation]:
    sql = """
        SELECT run, route,
               greatest(calls - subject_calls - writer_calls - judge_calls, 0) AS unused
        FROM reservations JOIN jobs ON jobs.id = reservations.run WHERE status = 'running'"""
    return [Reservation(**row) for row in store.query(sql)]


def claimants(store: Store, since: float) -> set[str]:
    """The routes that could use a call: those with outcomes or calls of late, or with a job."""
    sql = f"""
        SELECT route FROM outcomes WHERE created_at > ? AND {COUNTS}
        UNION SELECT route FROM calls WHERE sent_at > ?
        UNION SELECT route FROM jobs WHERE status IN ('queued', 'running')"""
    return {row["route"] for row in store.query(sql, [since, since])} - {""}


def routes_seen(store: Store, since: float) -> set[str]:
    """The routes with recent traffic, and enough of it to have an experiment."""
    sql = """
        SELECT name FROM routes
        WHERE last_seen > ? AND name IN (SELECT route FROM experiments)"""
    return {row["name"] for row in store.query(sql, [since])}


def throttled_models(store: Store, since: float) -> list[str]:
    """The models that have answered live traffic with 429."""
    sql = "SELECT DISTINCT model FROM request_log WHERE created_at > ? AND status = 429"
    return [row["model"] for row in store.query(sql, [since])]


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
