"""A glance at recent traffic, for the learner's survey and for `status`."""

import time
from typing import NamedTuple

from gateway.errors import NotFound
from gateway.store.protocol import Store
from gateway.store.records import Miss


class RouteTraffic(NamedTuple):
    name: str
    created_at: float
    last_seen: float
    requests: int


class Sent(NamedTuple):
    created_at: float
    model: str
    baseline_hash: str


def horizon() -> float:
    """Machines' clocks differ a little. A row newer than this had a clock that was ahead."""
    return time.time() + 15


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
        WHERE route = ? AND created_at > ? AND created_at < ? AND status < 400
        ORDER BY created_at DESC LIMIT ?"""
    return [Sent(**row) for row in reversed(store.query(sql, [route, after, horizon(), limit]))]


def misses(store: Store, route: str, since: float, limit: int) -> dict[Miss, float]:
    """The share of a route's latest requests that couldn't be rewritten, for each reason."""
    sql = """
        SELECT missed, count(*) AS requests FROM (
            SELECT missed FROM request_log WHERE route = ? AND created_at >= ?
            ORDER BY created_at DESC LIMIT ?
        ) AS recent GROUP BY missed ORDER BY requests DESC, missed"""
    rows = store.query(sql, [route, since, limit])
    total = sum(row["requests"] for row in rows)
    return {row["missed"]: row["requests"] / total for row in rows if row["missed"]}


def changes(store: Store, since: float) -> dict[tuple[str, int], float]:
    """When each route last gained a row of each kind that a learner acts on, if since then."""
    places = (
        ("routes", "name", "logged_at"),
        ("outcomes", "route", "created_at"),
        ("imports", "route", "created_at"),
        ("events", "route", "created_at"),
        ("experiments", "route", "updated_at"),
        ("jobs", "route", "finished_at"),
        ("jobs", "route", "queued_at"),
    )
    sql = " UNION ALL ".join(
        f"SELECT {route} AS route, {kind} AS kind, max({at}) AS latest FROM {table} "
        f"WHERE {at} BETWEEN {since:f} AND {horizon():f} GROUP BY 1"
        for kind, (table, route, at) in enumerate(places)
    )
    return {(row["route"], row["kind"]): row["latest"] for row in store.query(sql)}
