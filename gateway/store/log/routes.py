"""What the proxy needs to remember across restarts: discovered routes, and their releases."""

import time

import msgspec

from gateway.store.protocol import Store
from policies.routes.discovery import MAX_ROUTES
from policies.routes.sketches import FOUNDED_NAME, Sketch, sketch

DORMANT_AFTER = 90 * 86400


def discovered(store: Store) -> list[str]:
    """Discovered routes still in use, oldest first. Half the catalog stays free for new ones."""
    sql = """
        SELECT name FROM (
            SELECT name, created_at FROM routes
            WHERE (name SIMILAR TO ? AND requests > 0 OR name IN (SELECT route FROM route_sketches))
              AND last_seen > ?
            ORDER BY last_seen DESC LIMIT ?
        ) AS recent ORDER BY created_at, name"""
    params = [FOUNDED_NAME, time.time() - DORMANT_AFTER, MAX_ROUTES // 2]
    return [row["name"] for row in store.query(sql, params)]


def mark(store: Store) -> object:
    """A value that changes whenever a split does or a route comes or goes, and every minute."""
    sql = """
        SELECT count(*) AS rows, sum(version) AS total FROM splits
        UNION ALL SELECT count(*), sum(length(name)) FROM routes
        UNION ALL SELECT count(*), sum(length(sketch)) FROM route_sketches"""
    return store.query(sql), time.time() // 60


def claim(store: Store, route: str, prompt: str) -> None:
    """Have requests with this prompt find a route that a person named, as if it were discovered."""
    sql = """
        INSERT INTO route_sketches VALUES (?, ?)
        ON CONFLICT (route) DO UPDATE SET sketch = excluded.sketch"""
    store.execute(sql, [route, msgspec.json.encode(sketch(prompt, None)).decode()])


def sketches(store: Store, routes: list[str]) -> dict[str, Sketch]:
    """Each route's sketch, which is taken from its first logged prompt and then kept."""
    rows = store.query("SELECT route, sketch FROM route_sketches WHERE route = ANY(?)", [routes])
    kept = {row["route"]: msgspec.json.decode(row["sketch"], type=Sketch) for row in rows}
    if missing := [route for route in routes if route not in kept]:
        sql = """
            SELECT route, text, signature FROM (
                SELECT DISTINCT ON (route) route, baseline_hash, signature FROM request_log
                WHERE route = ANY(?) ORDER BY route, created_at
            ) AS founding JOIN texts ON hash = baseline_hash"""
        rows = store.query(sql, [missing])
        new = {row["route"]: sketch(row["text"], row["signature"]) for row in rows}
        rows = [{"route": r, "sketch": msgspec.json.encode(s).decode()} for r, s in new.items()]
        store.insert("route_sketches", rows)
        kept |= new
    return kept


def release_bytes(store: Store, route: str, number: int) -> bytes:
    """A release as it was saved, or nothing: the proxy, which parses it, will report the loss."""
    rows = store.query("SELECT data FROM releases WHERE route = ? AND number = ?", [route, number])
    return bytes(rows[0]["data"]) if rows else b""
