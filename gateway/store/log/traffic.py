"""A glance at recent traffic, for the learner's survey and for `status`."""

from typing import NamedTuple

from gateway.errors import NotFound
from gateway.store.protocol import Store


class RouteTraffic(NamedTuple):
    name: str
    created_at: float
    last_seen: float
    requests: int


class Sent(NamedTuple):
    created_at: float
    model: str
    baseline_hash: str


def unknown_route(store: Store, name: str) -> NotFound:
    names = [row["name"] for row in store.query("SELECT name FROM routes ORDER BY 1 LIMIT 10")]
    return NotFound(f"no route is named {name!r}; the routes are: {', '.join(names) or 'none'}")


def routes(store: Store) -> list[RouteTraffic]:
    """Every route, the busiest first."""
    sql = "SELECT name, created_at, last_seen, requests FROM routes ORDER BY requests DESC, name"
    return [RouteTraffic(**row) for row in store.query(sql)]


def latest(store: Store, route: str, after: float, limit: int) -> list[Sent]:
    """A route's last `limit` requests since a time that the upstream took, oldest first."""
    sql = """
        SELECT created_at, model, baseline_hash FROM request_log
        WHERE route = ? AND created_at > ? AND status < 400 ORDER BY created_at DESC LIMIT ?"""
    return [Sent(**row) for row in reversed(store.query(sql, [route, after, limit]))]


def users_text(store: Store, route: str, limit: int) -> tuple[list[str], list[str]]:
    """Recent queries and references, which no variant may copy. Rated requests come first."""
    sql = """
        SELECT query, max(reference) AS reference FROM (
            (SELECT r.query, f.reference FROM feedback AS f JOIN request_log AS r
             ON r.id = f.request_id WHERE r.route = ? ORDER BY f.created_at DESC LIMIT ?)
            UNION ALL
            (SELECT query, NULL FROM request_log WHERE route = ? ORDER BY created_at DESC LIMIT ?)
            UNION ALL
            (SELECT query, NULL FROM replays WHERE route = ? ORDER BY created_at DESC LIMIT ?)
            UNION ALL
            (SELECT query, reference FROM imports WHERE route = ? LIMIT ?)
        ) AS seen GROUP BY query"""
    rows = store.query(sql, [route, limit] * 4)
    return [row["query"] for row in rows], [row["reference"] for row in rows if row["reference"]]
