"""Background jobs. A learner holds one under a lease, and another resumes it if that lapses."""

import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gateway.errors import NotFound
from gateway.store.protocol import Row, Store

LEASE_SECONDS = 15.0
MAX_ATTEMPTS = 5
LOCK = "jobs"

# Each takes the time now. A wait or a lease that began in the future is over: the clock was ahead.
_DUE = "? NOT BETWEEN queued_at AND not_before"
_LEASED = f"status = 'running' AND leased_until - ? BETWEEN 0 AND {2 * LEASE_SECONDS}"


class Run(Struct, frozen=True):
    id: str
    route: str
    model: str
    kind: str
    status: Literal["queued", "running", "done", "failed"]
    model_version: str | None
    params: dict[str, Any]
    created_at: float
    started_at: float | None = None
    finished_at: float | None = None
    attempts: int = 0
    progress: str = ""
    checkpoint: Any = None
    result: Any = None
    error: str | None = None
    subject_calls: int = 0
    writer_calls: int = 0
    judge_calls: int = 0
    reason: str = ""
    """Why the learner queued it. Empty if somebody asked for it."""
    not_before: float = 0.0


def enqueue(
    store: Store,
    route: str,
    model: str,
    kind: str,
    *,
    model_version: str | None = None,
    params: Mapping[str, Any] | None = None,
    reason: str = "",
    not_before: float = 0.0,
) -> Run:
    """Queue a job, or return the same job if it is already waiting."""
    job = {"route": route, "model": model, "kind": kind, "params": _json(params or {})}
    with store.transaction(LOCK):
        sql = """
            SELECT * FROM jobs WHERE status = 'queued'
            AND route = ? AND model = ? AND kind = ? AND params = ? AND reason = ?"""
        if waiting := store.query(sql, [*job.values(), reason]):
            return _run(waiting[0])
        row: Row = job | {
            "id": f"run_{uuid.uuid4().hex[:16]}",
            "status": "queued",
            "model_version": model_version,
            "created_at": time.time(),
            "queued_at": time.time(),
            "not_before": not_before,
            "reason": reason,
        }
        store.insert("jobs", [row])
    return _run(row)


def annex(store: Store, run: Run, kind: str) -> Run:
    """A record of its own for some of a run's calls. No learner claims it, so it is born done."""
    row: Row = {"id": annex_id(run, kind), "route": run.route, "model": run.model, "kind": kind}
    row |= {"status": "done", "params": "{}", "model_version": load(store, run.id).model_version}
    with store.transaction(LOCK):
        times = dict.fromkeys(("created_at", "started_at", "finished_at"), time.time())
        store.insert("jobs", [row | times])
    return load(store, row["id"])


def annex_id(run: Run, kind: str) -> str:
    return f"{run.id}_{kind}"


def postpone(store: Store, run: Run, until: float, awaited: str) -> None:
    """Put a running job back in the queue, with the parameters that it has now."""
    waiting = {"status": "queued", "holder": None, "attempts": 0, "params": _json(run.params)}
    progress = f"waiting for {awaited}"
    _set(store, run.id, **waiting, queued_at=time.time(), not_before=until, progress=progress)


def hasten(store: Store, route: str | None = None) -> None:
    """Make whatever was put off due now, as what it waited for may have come."""
    sql = "UPDATE jobs SET not_before = 0 WHERE status = 'queued' AND route = coalesce(?, route)"
    with store.transaction(LOCK):
        store.execute(sql, [route])


def cancel(store: Store, route: str, model: str, kind: str) -> None:
    """Drop the waiting jobs of a kind, except those that somebody asked for."""
    sql = """
        DELETE FROM jobs
        WHERE status = 'queued' AND route = ? AND model = ? AND kind = ? AND reason <> ''"""
    with store.transaction(LOCK):
        store.execute(sql, [route, model, kind])


def is_busy(store: Store, route: str, model: str) -> bool:
    """Whether an experiment has a job that is running or due."""
    sql = f"SELECT 1 FROM jobs WHERE route = ? AND model = ? AND finished_at IS NULL AND {_DUE}"
    return bool(store.query(sql, [route, model, time.time()]))


def claim(store: Store, holder: str, route: str | None = None) -> Run | None:
    """Lease the oldest job that is due or abandoned. A route runs one job at a time."""
    now = time.time()
    sql = f"""
        SELECT id, attempts FROM jobs
        WHERE finished_at IS NULL AND route = coalesce(?, route) AND {_DUE}
          AND route NOT IN (SELECT route FROM jobs WHERE {_LEASED})
        ORDER BY status DESC, created_at LIMIT 1"""
    if not store.query(f"SELECT 1 FROM jobs WHERE finished_at IS NULL AND {_DUE} LIMIT 1", [now]):
        return None  # The usual case, which takes no lock.
    with store.transaction(LOCK):
        if not (rows := store.query(sql, [route, now, now])):
            return None
        run_id = rows[0]["id"]
        if rows[0]["attempts"] >= MAX_ATTEMPTS:
            finish(store, run_id, error=f"its learner died {MAX_ATTEMPTS} times while running it")
            return None
        _set(store, run_id, status="running", holder=holder, leased_until=now + LEASE_SECONDS)
        sql = """
            UPDATE jobs SET attempts = attempts + 1, started_at = coalesce(started_at, ?)
            WHERE id = ?"""
        store.execute(sql, [now, run_id])
        return load(store, run_id)


def renew(store: Store, holder: str, run_id: str) -> None:
    with store.transaction(LOCK):
        sql = "UPDATE jobs SET leased_until = ? WHERE holder = ? AND id = ?"
        store.execute(sql, [time.time() + LEASE_SECONDS, holder, run_id])


def is_under_way(store: Store, run_id: str) -> bool:
    """A run whose process has ended is still `running`, until another resumes it."""
    sql = f"SELECT 1 AS live FROM jobs WHERE id = ? AND {_LEASED}"
    return bool(store.query(sql, [run_id, time.time()]))


def holds(store: Store, holder: str, run_id: str) -> bool:
    sql = "SELECT 1 AS held FROM jobs WHERE id = ? AND holder = ? AND status = 'running'"
    return bool(store.query(sql, [run_id, holder]))


def count_call(store: Store, run_id: str, role: Literal["subject", "writer", "judge"]) -> None:
    with store.transaction(LOCK):
        store.execute(f"UPDATE jobs SET {role}_calls = {role}_calls + 1 WHERE id = ?", [run_id])


def report_progress(store: Store, run_id: str, progress: str) -> None:
    _set(store, run_id, progress=progress)


def save_checkpoint(store: Store, run_id: str, checkpoint: object) -> None:
    _set(store, run_id, checkpoint=_json(checkpoint))


def set_model_version(store: Store, run_id: str, model_version: str | None) -> None:
    _set(store, run_id, model_version=model_version)


def finish(store: Store, run_id: str, *, result: object = None, error: str | None = None) -> None:
    status = "done" if error is None else "failed"
    _set(store, run_id, status=status, finished_at=time.time(), result=_json(result), error=error)


def load(store: Store, run_id: str) -> Run:
    if not (rows := store.query("SELECT * FROM jobs WHERE id = ?", [run_id])):
        raise NotFound(f"no run has the id {run_id!r}")
    return _run(rows[0])


def recent(
    store: Store, route: str, kind: str | None = None, limit: int = 50, skip: int = 0
) -> list[Run]:
    """A route's jobs, newest first, the queued ones included."""
    where, params = ("", [route]) if kind is None else ("AND kind = ?", [route, kind])
    sql = f"SELECT * FROM jobs WHERE route = ? {where} ORDER BY created_at DESC LIMIT ? OFFSET ?"
    return [_run(row) for row in store.query(sql, [*params, limit, skip])]


def finished(store: Store, route: str, model: str, kind: str, limit: int = 12) -> list[Run]:
    """An experiment's latest runs of a kind, newest first. None of them ended in the future."""
    sql = """
        SELECT * FROM jobs WHERE route = ? AND model = ? AND kind = ? AND finished_at <= ?
        ORDER BY finished_at DESC LIMIT ?"""
    return [_run(row) for row in store.query(sql, [route, model, kind, time.time(), limit])]


def announce(store: Store, learner: str, needs: Sequence[str] = ()) -> None:
    """Say that a learner is alive, and forget those that have fallen silent."""
    now = time.time()
    with store.transaction(LOCK):
        store.execute("DELETE FROM learners WHERE abs(seen_at - ?) > ?", [now, LEASE_SECONDS])
        store.execute(
            """INSERT INTO learners VALUES (?, ?, ?)
               ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at""",
            [learner, now, _json(needs)],
        )


def resign(store: Store, learner: str) -> None:
    """Hand a stopping learner's jobs on at once. Their holders' names begin with its own."""
    with store.transaction(LOCK):
        store.execute("DELETE FROM learners WHERE id = ?", [learner])
        sql = """
            UPDATE jobs SET leased_until = 0, holder = NULL, attempts = attempts - 1
            WHERE starts_with(holder, ?) AND status = 'running'"""
        store.execute(sql, [learner])


def learner_alive(store: Store) -> bool:
    return learner_needs(store) is not None


def learner_needs(store: Store) -> list[str] | None:
    """What the newest live learner says it needs, or `None` if none is alive."""
    sql = "SELECT needs FROM learners WHERE abs(seen_at - ?) < ? ORDER BY seen_at DESC LIMIT 1"
    rows = store.query(sql, [time.time(), LEASE_SECONDS])
    return msgspec.json.decode(rows[0]["needs"], type=list[str]) if rows else None


def _set(store: Store, run_id: str, **columns: object) -> None:
    assignments = ", ".join(f"{column} = ?" for column in columns)
    with store.transaction(LOCK):
        store.execute(f"UPDATE jobs SET {assignments} WHERE id = ?", [*columns.values(), run_id])


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _run(row: Row) -> Run:
    documents = ("params", "checkpoint", "result")
    decoded = {key: msgspec.json.decode(row[key]) for key in documents if row.get(key)}
    return msgspec.convert(row | decoded, Run)
