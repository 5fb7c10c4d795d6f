"""A route's problems: which failures each has, how it stands, and what an operator said of it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from gateway.errors import NotFound
from gateway.store.learning.failures import CauseKind
from gateway.store.protocol import Row, Store
from policies.problems.trends import Comparison

RuleStatus = Literal["served", "testing", "waiting", "untested", "dropped"]
"""A `waiting` rule needs approval, and an `untested` one has reached no live test."""

LATEST = 3000
"""The failures by which the learner ranks problems."""


class Rule(Struct):
    """One that the writer added after reading a problem's cases."""

    text: str
    variant: str
    model: str
    noted_at: float
    status: RuleStatus = "untested"


class Period(Struct, frozen=True):
    start: float
    count: int
    share: float


class Standing(Struct):
    """It holds no word of any user's."""

    count: int = 0
    """An estimate where replies are sampled. `seen` is how many were found."""
    seen: int = 0
    share: float = 0.0
    """Of all the route's replies."""
    first_seen: float = 0.0
    last_seen: float = 0.0
    examples: list[str] = []
    trend: list[Period] = []
    rules: list[Rule] = []
    comparison: Comparison | None = None
    stubborn: bool = False
    """Several rules have failed to move it."""
    alert: Literal["new", "rising"] | None = None
    alerted_at: float = 0.0


class Problem(Struct):
    id: str
    route: str
    source: CauseKind
    dismissed: bool
    title: str | None
    """The writer's. It is empty if the writer gave none."""
    alerted_serial: int
    standing: Standing


class Member(NamedTuple):
    """One failure, without its words."""

    problem: str
    source: CauseKind
    request_id: str
    created_at: float
    serial: int | None
    conversation: str
    weight: float
    model: str
    arm: str | None
    release: int | None
    epoch: int | None


class Span(NamedTuple):
    """A route's requests since some time: their first and last times and serial numbers."""

    start: float
    end: float
    first: int
    last: int


def of_route(store: Store, route: str | None) -> list[Problem]:
    """A route's problems, or every route's, the commonest first."""
    rows = store.query("SELECT * FROM problems WHERE route = coalesce(?, route)", [route])
    return sorted(map(_problem, rows), key=lambda each: (-each.standing.count, each.id))


def load(store: Store, id: str) -> Problem:
    if not (rows := store.query("SELECT * FROM problems WHERE id = ?", [id])):
        raise NotFound(f"no problem has the id {id!r}")
    return _problem(rows[0])


def of_requests(store: Store, ids: Sequence[str]) -> dict[str, str]:
    """The problem's id, for each of these requests whose reply is part of one."""
    sql = "SELECT request_id, problem FROM failures WHERE request_id = ANY(?) AND problem <> ''"
    return {row["request_id"]: row["problem"] for row in store.query(sql, [list(ids)])}


def places(store: Store, route: str, ids: Sequence[str]) -> dict[str, int]:
    """For the requests in a problem that a prompt might cure, its place. 0 is commonest of late."""
    sql = f"""
        SELECT request_id, place FROM failures JOIN (
            SELECT problem, row_number() OVER (ORDER BY sum(weight) DESC, problem) - 1 AS place
            FROM (
                SELECT problem, weight FROM failures JOIN problems ON problem = id
                WHERE failures.route = ? AND failures.source <> 'provider' AND NOT dismissed
                ORDER BY created_at DESC LIMIT {LATEST}
            ) AS latest GROUP BY problem
        ) AS ranked USING (problem) WHERE request_id = ANY(?)"""
    return {row["request_id"]: row["place"] for row in store.query(sql, [route, list(ids)])}


def dismissed(store: Store, ids: Sequence[str]) -> set[str]:
    """Those of these requests whose failures are to draw no spend."""
    sql = """
        SELECT request_id FROM failures JOIN problems ON problem = id
        WHERE dismissed AND request_id = ANY(?)"""
    return {row["request_id"] for row in store.query(sql, [list(ids)])}


def dismissed_share(store: Store, route: str) -> float:
    """Of the latest failures that a prompt might cure."""
    sql = f"""
        SELECT coalesce(avg(CASE WHEN dismissed THEN 1 ELSE 0 END), 0) AS share FROM (
            SELECT dismissed FROM failures LEFT JOIN problems ON problem = id
            WHERE failures.route = ? AND failures.source <> 'provider' AND weight > 0
            ORDER BY created_at DESC LIMIT {LATEST // 10}
        ) AS latest"""
    return float(store.query(sql, [route])[0]["share"])


def set_dismissed(store: Store, id: str, value: bool) -> None:
    store.execute("UPDATE problems SET dismissed = ? WHERE id = ?", [value, id])


def requests_of(store: Store, id: str, limit: int, skip: int) -> list[str]:
    sql = """
        SELECT request_id FROM failures WHERE problem = ?
        ORDER BY created_at DESC, request_id LIMIT ? OFFSET ?"""
    return [row["request_id"] for row in store.query(sql, [id, limit, skip])]


def ungrouped_sources(store: Store, route: str) -> list[CauseKind]:
    sql = "SELECT DISTINCT source FROM failures WHERE route = ? AND problem IS NULL AND weight > 0"
    return [row["source"] for row in store.query(sql, [route])]


def patterns(
    store: Store, route: str, source: CauseKind, each: int, loose: int
) -> list[tuple[str, int, str]]:
    """Distinct patterns with their cases and problem: the latest of `each` problem, and of none."""
    sql = """
        SELECT pattern, cases, problem FROM (
            SELECT *, row_number() OVER (PARTITION BY problem ORDER BY latest DESC) AS place FROM (
                SELECT pattern, count(*) AS cases, max(coalesce(problem, '')) AS problem,
                       max(created_at) + CASE WHEN count(problem) < count(*) THEN 1e10 ELSE 0 END
                           AS latest
                FROM failures WHERE route = ? AND source = ? AND weight > 0 GROUP BY pattern
            ) AS known
        ) AS ranked WHERE place <= CASE WHEN problem = '' THEN ? ELSE ? END
        ORDER BY place, latest DESC, pattern LIMIT ?"""
    rows = store.query(sql, [route, source, loose, each, 2 * loose])
    return [(row["pattern"], row["cases"], row["problem"]) for row in rows]


def assign(store: Store, route: str, source: CauseKind, problems: Mapping[str, str]) -> None:
    """Put the failures that have each pattern in its problem."""
    sql = """
        UPDATE failures SET problem = given.problem FROM (
            SELECT unnest(CAST(? AS TEXT[])) AS pattern, unnest(CAST(? AS TEXT[])) AS problem
        ) AS given
        WHERE route = ? AND source = ? AND weight > 0 AND failures.pattern = given.pattern
          AND failures.problem IS DISTINCT FROM given.problem"""
    ids = sorted(set(problems.values()) - {""})
    with store.transaction("log"):
        store.insert("problems", [{"id": id, "route": route, "source": source} for id in ids])
        store.execute(sql, [list(problems), list(problems.values()), route, source])
        _drop_empty(store)


def members(store: Store, route: str, since: float) -> list[Member]:
    """A route's failures that have been grouped, oldest first. Those in no problem are here too."""
    sql = f"""
        SELECT {", ".join(Member._fields)} FROM failures
        WHERE route = ? AND created_at >= ? AND problem IS NOT NULL ORDER BY created_at"""
    return [Member(**row) for row in store.query(sql, [route, since])]


def span(store: Store, route: str, longest: float) -> Span | None:
    """Up to the route's last request, which for an imported log may be long ago."""
    sql = """
        SELECT min(created_at) AS start, max(created_at) AS "end",
               coalesce(min(serial) - 1, 0) AS first, coalesce(max(serial), 0) AS last
        FROM request_log
        WHERE route = ? AND created_at >= (SELECT last_seen - ? FROM routes WHERE name = ?)"""
    [row] = store.query(sql, [route, longest, route])
    return None if row["start"] is None else Span(**row)


def replies(store: Store, route: str, start: float, step: float) -> dict[int, int]:
    """How many there were in each `step` seconds from `start`."""
    sql = """
        SELECT floor((created_at - ?) / ?) AS period, count(*) AS replies FROM request_log
        WHERE route = ? AND created_at >= ? GROUP BY 1"""
    rows = store.query(sql, [start, step, route, start])
    return {int(row["period"]): row["replies"] for row in rows}


def conversations(
    store: Store, route: str, model: str, release: int, since: float
) -> dict[tuple[int, bool], int]:
    """How many drew this release, and how many the holdout, in each epoch."""
    sql = """
        SELECT epoch, arm <> 'holdout' AS drawn, count(DISTINCT conversation) AS n FROM request_log
        WHERE route = ? AND model = ? AND created_at >= ? AND (arm = 'holdout' OR release = ?)
        GROUP BY 1, 2"""
    rows = store.query(sql, [route, model, since, release])
    return {(row["epoch"], row["drawn"]): row["n"] for row in rows}


def read_by(store: Store, route: str, variants: Collection[str]) -> dict[str, dict[str, list[str]]]:
    """For each variant, the patterns of the failures that its writer had read, by their problem."""
    sql = """
        SELECT DISTINCT variant, problem, pattern
        FROM sources JOIN failures USING (route, query_hash)
        WHERE route = ? AND variant = ANY(?) AND problem <> '' AND source <> 'provider'"""
    found: dict[str, dict[str, list[str]]] = {}
    for row in store.query(sql, [route, list(variants)]):
        found.setdefault(row["variant"], {}).setdefault(row["problem"], []).append(row["pattern"])
    return found


def mark(store: Store, route: str) -> object:
    """A value that changes whenever the route gains a request, an outcome or a failed reaction."""
    sql = """
        SELECT (SELECT max(logged_at) FROM routes WHERE name = ?) AS logged,
               (SELECT max(created_at) FROM outcomes WHERE route = ?) AS scored,
               (SELECT count(*) FROM reactions WHERE route = ? AND failed) AS reactions"""
    return store.query(sql, [route] * 3)


def save(store: Store, problem: Problem) -> None:
    sql = "UPDATE problems SET document = ?, alerted_serial = ? WHERE id = ?"
    document = msgspec.json.encode(problem.standing).decode()
    store.execute(sql, [document, problem.alerted_serial, problem.id])


def save_title(store: Store, id: str, title: str, read: Collection[str]) -> None:
    """Unless one of the requests that it was written from has been erased meanwhile."""
    with store.transaction("log"):
        left = store.query("SELECT DISTINCT id FROM request_log WHERE id = ANY(?)", [list(read)])
        if len(left) == len(read):
            sql = "UPDATE problems SET title = ?, titled_from = ? WHERE id = ?"
            store.execute(sql, [title, " ".join(read), id])


def erase(store: Store, ids: Sequence[str]) -> None:
    """Delete these requests' causes, those that quote them, and titles that came of either."""
    sql = "DELETE FROM failures WHERE request_id = ANY(?) OR next_id = ANY(?)"
    store.execute(sql, [list(ids)] * 2)
    erased = set(ids)
    for row in store.query("SELECT id, titled_from FROM problems WHERE title IS NOT NULL"):
        if not erased.isdisjoint(row["titled_from"].split()):
            sql = "UPDATE problems SET title = NULL, titled_from = NULL WHERE id = ?"
            store.execute(sql, [row["id"]])
    _drop_empty(store)


def _drop_empty(store: Store) -> None:
    sql = "DELETE FROM problems WHERE NOT EXISTS (SELECT 1 FROM failures WHERE problem = id)"
    store.execute(sql)


def _problem(row: Row) -> Problem:
    standing = msgspec.json.decode(row["document"], type=Standing)
    names = (name for name in Problem.__struct_fields__ if name != "standing")
    return Problem(**{name: row[name] for name in names}, standing=standing)
