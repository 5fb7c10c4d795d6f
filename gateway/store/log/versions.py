"""What the log says about which model is answering, and about the runs that follow a change."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gateway.store.log.counting import COUNTS
from gateway.store.log.outcomes import leading
from gateway.store.log.traffic import horizon
from gateway.store.protocol import Store

MOST_OUTCOMES = 2000


class Tokens(NamedTuple):
    input: float
    output: float


class Holdout(NamedTuple):
    """Outcomes by scorer, and when the last of them was given."""

    outcomes: dict[str, list[float]]
    until: float


def served(store: Store, route: str, model: str, limit: int) -> list[str]:
    """The names that a requested model's latest replies came under, oldest first."""
    sql = """
        SELECT model_version FROM request_log
        WHERE route = ? AND model = ? AND status < 400 AND model_version <> '' AND created_at < ?
        ORDER BY created_at DESC LIMIT ?"""
    rows = store.query(sql, [route, model, horizon(), limit])
    return [row["model_version"] for row in reversed(rows)]


def requested(store: Store, route: str, limit: int) -> list[str]:
    """The models that a route's latest answered requests asked for, oldest first."""
    sql = """
        SELECT model FROM request_log
        WHERE route = ? AND status < 400 AND model <> '' AND created_at < ?
        ORDER BY created_at DESC LIMIT ?"""
    return [row["model"] for row in reversed(store.query(sql, [route, horizon(), limit]))]


def in_use(store: Store, since: float) -> list[tuple[str, str, str | None]]:
    """Each route with traffic since then, its last requested model, and the name that answered."""
    sql = """
        SELECT r.route, r.model, r.model_version FROM routes JOIN request_log AS r
          ON r.route = routes.name AND r.created_at = routes.last_seen
        WHERE last_seen > ? AND r.model <> '' GROUP BY 1, 2, 3 ORDER BY 1"""
    return [(row["route"], row["model"], row["model_version"]) for row in store.query(sql, [since])]


def holdout(store: Store, route: str, model: str, *, sent_after: float, after: float) -> Holdout:
    """The holdout's outcomes given since `after`, on first turns so that they are independent."""
    sql = f"""
        SELECT o.scorer, o.outcome, o.created_at
        FROM outcomes AS o JOIN request_log AS r ON r.id = o.request_id
        WHERE o.route = ? AND o.created_at > ? AND {COUNTS}
          AND r.route = ? AND r.model = ? AND r.created_at > ?
          AND r.arm = 'holdout' AND r.first_turn
        ORDER BY o.created_at DESC LIMIT {MOST_OUTCOMES}"""
    rows = store.query(sql, [route, after, route, model, sent_after])
    outcomes = defaultdict(list)
    for row in rows:
        outcomes[row["scorer"]].append(row["outcome"])
    return Holdout(outcomes, rows[0]["created_at"] if rows else after)


def gone_wrong(store: Store, route: str, request_ids: Sequence[str]) -> set[str]:
    """Those of the requests whose logged reply scored below 1."""
    return {id for id, outcome in leading(store, request_ids).items() if outcome < 1}


def usual_tokens(store: Store, route: str) -> Tokens | None:
    """The mean size of a route's latest requests, where the upstream reported it."""
    sql = """
        SELECT avg(input_tokens) AS input, avg(output_tokens) AS output FROM (
            SELECT input_tokens, output_tokens FROM request_log
            WHERE route = ? AND input_tokens IS NOT NULL AND output_tokens IS NOT NULL
            ORDER BY created_at DESC LIMIT 500
        ) AS recent"""
    [row] = store.query(sql, [route])
    return None if row["input"] is None else Tokens(**row)


def optimized_since(
    store: Store, route: str, model: str, version: str | None, since: float
) -> bool:
    """Whether BudgetAPO has run to its end on this version since then."""
    sql = """
        SELECT 1 AS found FROM jobs
        WHERE kind = 'budgetapo' AND status = 'done' AND route = ? AND model = ?
          AND model_version = ? AND created_at > ? LIMIT 1"""
    return bool(store.query(sql, [route, model, version, since]))


def discard_rehearsal(store: Store, route: str, model: str) -> None:
    """Forget a model that could not be rehearsed, unless a client has asked for it meanwhile."""
    sql = """
        DELETE FROM experiments WHERE route = ? AND model = ?
        AND NOT EXISTS (SELECT 1 FROM request_log WHERE route = ? AND model = ? AND status < 400)"""
    with store.transaction(f"route:{route}"):
        store.execute(sql, [route, model] * 2)


def cost(store: Store, run_ids: Sequence[str]) -> float:
    """What these runs' calls cost in dollars, where prices are known."""
    sql = "SELECT coalesce(sum(usd), 0) AS usd FROM calls WHERE run = ANY(?)"
    return float(store.query(sql, [list(run_ids)])[0]["usd"])


def requests_per_month(store: Store, route: str, model: str, now: float) -> float:
    """At the rate of the last week, or of as much of it as the route has, but at least a day."""
    sql = """
        SELECT count(*) AS requests, min(created_at) AS first FROM request_log
        WHERE route = ? AND model = ? AND created_at > ?"""
    [row] = store.query(sql, [route, model, now - 7 * 86_400])
    return float(30 * row["requests"] / max((now - (row["first"] or now)) / 86_400, 1))
