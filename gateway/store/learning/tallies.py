"""Live results as sums for each epoch and arm, with the conversation as the unit.

The sums are cached in `tallies`. Only an epoch with a new request or outcome is counted
again, and from the log, so late and repeated feedback need no bookkeeping and a look
costs the same however long the route has run.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from gateway.store.log.counting import (
    BY_PEOPLE,
    CURRENT,
    IS_CHECK,
    IS_MARK,
    IS_REACTION,
    LEADER_FIRST,
)
from gateway.store.protocol import Row, Store
from policies.rollout.lifecycle import DAY
from policies.rollout.sequential import Moments, Pairs
from policies.rollout.tallies import (
    CALLED,
    CARRIED_ON,
    COST,
    ERRORS,
    FEEDBACK,
    JUDGED,
    OUTCOME,
    REACTED,
    TRIED,
    Group,
    Raters,
    Tallies,
)

# How long a row may take from its timestamp to the store. A slower one, such as a dead replica's,
# is still counted in the end: each refresh also recounts the epoch that has waited longest.
SLACK = 15.0
BYTES_PER_TOKEN = 4  # where the upstream gave no usage
RATERS_DAYS = 28
TROUBLESOME = 0.1  # of the failed calls on a route, for one tool

# `named` has each reply's outcome that counts, its best from each source, and its checks. `rated`
# gives a conversation one amount of each. A caller whom the upstream turned away is left out.
# By reactions, one failure fails a conversation, or more chat would pass for better replies.
# An outcome's `x` is its forecast, and that of people's feedback is the judge's score.
_SUMS = f"""
    WITH wrong AS (
        SELECT tools FROM reactions WHERE route = ? AND failed AND tools <> ''
    ), troublesome AS (
        SELECT '"name":"' || name || '"' AS mark
        FROM (SELECT unnest(string_to_array(tools, ' ')) AS name FROM wrong) AS names
        GROUP BY name HAVING count(*) >= {TROUBLESOME} * (SELECT count(*) FROM wrong)
    ), turns AS (
        SELECT id, conversation, epoch, arm, coalesce(release, 0) AS release,
               CASE WHEN arm IN ('explore', 'pinned') AND variant <> 'baseline'
                    THEN variant END AS variant,
               CASE WHEN refused OR ended IN ('upstream_error', 'upstream_cut')
                    THEN 1 ELSE 0 END AS failed,
               forecast,
               CASE WHEN tool_calls IS NOT NULL THEN 1 WHEN tools THEN 0 END AS called,
               CASE WHEN tools THEN
                   (SELECT max(sign(strpos(coalesce(tool_calls, ''), mark))) FROM troublesome)
               END AS tried,
               CASE WHEN status < 400 THEN
                   coalesce(input_tokens, coalesce(size, length(query)) / {BYTES_PER_TOKEN}.0)
                   + coalesce(cached_tokens, 0) * (CAST(? AS DOUBLE PRECISION) - 1)
                   + coalesce(cache_write_tokens, 0) * (CAST(? AS DOUBLE PRECISION) - 1)
                   + CAST(? AS DOUBLE PRECISION) * coalesce(output_tokens,
                       length(reply || coalesce(tool_calls, '')) / {BYTES_PER_TOKEN}.0)
               END AS cost
        FROM request_log
        WHERE route = ? AND model = ? AND arm IS NOT NULL AND epoch >= ? AND epoch = ANY(?)
          AND status NOT IN (401, 403)
    ), conversations AS (
        SELECT conversation, epoch, arm, release, max(variant) AS variant,
               max(failed) AS failed, sum(cost) AS cost, count(cost) AS requests,
               max(forecast) AS forecast, max(called) AS called, max(tried) AS tried
        FROM turns GROUP BY conversation, epoch, arm, release
    ), scores AS (
        SELECT conversation, epoch, arm, release, id, whole, outcome, outcomes.created_at,
               {IS_CHECK} AS vetoes, {IS_REACTION} AS reacted,
               CASE WHEN {IS_CHECK} THEN scorer WHEN {BY_PEOPLE} OR {IS_MARK} THEN '{FEEDBACK}'
                    WHEN {IS_REACTION} THEN '{REACTED}' ELSE CAST(? AS TEXT) END AS metric,
               row_number() OVER (PARTITION BY id ORDER BY {IS_CHECK}, {LEADER_FIRST}) AS place
        FROM turns JOIN outcomes ON request_id = id
        WHERE route = ? AND outcome IS NOT NULL AND ({CURRENT} OR {IS_CHECK})
    ), named AS (
        SELECT conversation, epoch, arm, release, whole, created_at, outcome, reacted,
               '{OUTCOME}' AS metric
        FROM scores WHERE place = 1 AND NOT vetoes
        UNION ALL (
            SELECT DISTINCT ON (id, metric)
                   conversation, epoch, arm, release, whole, created_at, outcome, reacted, metric
            FROM scores ORDER BY id, metric, place
        )
    ), rated AS (
        SELECT conversation, epoch, arm, release, metric, max(created_at) AS heard_at,
               coalesce(avg(CASE WHEN whole THEN outcome END),
                        CASE WHEN bool_or(reacted) THEN min(outcome) ELSE avg(outcome) END
               ) AS amount
        FROM named GROUP BY conversation, epoch, arm, release, metric
        UNION ALL
        SELECT conversation, epoch, arm, release, '{CARRIED_ON}', 0,
               count(*) FILTER (WHERE kind = 'message' AND complaints = 0)
        FROM (
            SELECT conversation, epoch, arm, release, kind, sum(1 - outcome) OVER (
                       PARTITION BY conversation, epoch, arm, release ORDER BY reactions.created_at
                   ) AS complaints
            FROM scores LEFT JOIN reactions ON request_id = id WHERE reacted
        ) AS messages GROUP BY conversation, epoch, arm, release
    ), amounts AS (
        SELECT epoch, arm, release, variant, metric, amount, heard_at,
               CASE metric WHEN '{OUTCOME}' THEN forecast WHEN '{FEEDBACK}' THEN
                   max(CASE WHEN metric = '{JUDGED}' THEN amount END)
                   OVER (PARTITION BY conversation, epoch, arm, release)
               END AS x
        FROM rated JOIN conversations USING (conversation, epoch, arm, release)
        UNION ALL
        SELECT epoch, arm, release, variant, '{ERRORS}', failed, 0, NULL FROM conversations
        UNION ALL
        SELECT epoch, arm, release, variant, '{CALLED}', called, 0, NULL
        FROM conversations WHERE called IS NOT NULL
        UNION ALL
        SELECT epoch, arm, release, variant, '{TRIED}', tried, 0, NULL
        FROM conversations WHERE tried IS NOT NULL
        UNION ALL
        SELECT epoch, arm, release, variant, '{COST}', cost, 0, NULL
        FROM conversations WHERE requests > 0
    )
    SELECT epoch, arm, release, variant, metric, count(*) AS size, sum(amount) AS total,
           sum(amount * amount) AS squares, max(heard_at) AS heard_at,
           count(x) AS paired, sum(x) AS x, sum(amount + 0 * x) AS y, sum(x * x) AS xx,
           sum(x * amount) AS xy, sum(amount * amount + 0 * x) AS yy
    FROM amounts WHERE variant IS NOT NULL OR arm NOT IN ('explore', 'pinned')
    GROUP BY epoch, arm, release, variant, metric"""


class Scope(NamedTuple):
    """The experiment to count, and the current version of its route's scorer."""

    route: str
    model: str
    scorer: str
    needs_reference: bool
    """Then that scorer's outcomes are people's word too."""
    worth: tuple[float, float, float] = (1, 1, 1)
    """Of a token read from the cache, one written to it and one of output, in input tokens."""


class _Sum(msgspec.Struct, array_like=True):
    group: Group
    metric: str
    count: int
    total: float
    squares: float
    heard_at: float
    pairs: Pairs = Pairs()


def counted_at(store: Store, route: str, model: str) -> float:
    """When the experiment's tallies were last refreshed; 0 if never, or only in the future."""
    sql = """
        SELECT max(counted_at) AS latest FROM tallies
        WHERE route = ? AND model = ? AND counted_at <= ?"""
    return store.query(sql, [route, model, time.time()])[0]["latest"] or 0.0


def touched(store: Store, route: str, model: str, first: int, since: float) -> set[int]:
    """The epochs from `first` on that have gained a request or an outcome since then."""
    since -= SLACK
    ours = "route = ? AND model = ? AND arm IS NOT NULL AND epoch >= ?"
    sql = f"SELECT DISTINCT epoch FROM request_log WHERE {ours} AND created_at > ?"
    params = [route, model, first, since]
    rows = store.query(sql, params)
    fresh = "SELECT request_id FROM outcomes WHERE route = ? AND created_at > ?"
    if store.query(f"{fresh} LIMIT 1", [route, since]):
        sql = f"SELECT DISTINCT epoch FROM request_log WHERE {ours} AND id IN ({fresh})"
        rows += store.query(sql, [route, model, first, route, since])
    return {row["epoch"] for row in rows}


def refresh(store: Store, scope: Scope, epochs: range, changed: set[int]) -> None:
    """Count again the changed epochs, any never counted under this scorer, and the stalest."""
    now = time.time()
    key = [scope.route, scope.model]
    sql = """
        SELECT epoch FROM tallies WHERE route = ? AND model = ? AND scorer = ? AND epoch >= ?
        ORDER BY counted_at, epoch"""
    known = [row["epoch"] for row in store.query(sql, [*key, scope.scorer, epochs.start])]
    due = sorted(changed | set(known[:1]) | set(epochs).difference(known))
    if not due:
        return
    sums = _count(store, scope, due)
    sql = """
        INSERT INTO tallies (route, model, epoch, scorer, counted_at, document)
        VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (route, model, epoch) DO UPDATE
        SET scorer = excluded.scorer, counted_at = excluded.counted_at,
            document = excluded.document"""
    with store.transaction(f"route:{scope.route}"):
        for epoch in due:
            document = msgspec.json.encode(sums[epoch]).decode()
            store.execute(sql, [*key, epoch, scope.scorer, now, document])
        sql = "DELETE FROM tallies WHERE route = ? AND model = ? AND epoch < ?"
        store.execute(sql, [*key, epochs.start])


def load(store: Store, route: str, model: str) -> Tallies:
    """The tallies as they were last counted."""
    sql = "SELECT epoch, document FROM tallies WHERE route = ? AND model = ?"
    epochs: dict[int, dict[Group, dict[str, Moments]]] = {}
    heard_at = 0.0
    for row in store.query(sql, [route, model]):
        groups = epochs[row["epoch"]] = {}
        for each in msgspec.json.decode(row["document"], type=list[_Sum]):
            tally = groups.setdefault(each.group, {})
            tally[each.metric] = Moments(each.count, each.total, each.squares, each.pairs)
            if each.metric == OUTCOME:
                heard_at = max(heard_at, each.heard_at)
    return Tallies(epochs, heard_at)


def raters(store: Store, route: str) -> Raters:
    """How much people have rated or corrected on a route of late."""
    now = time.time()
    sql = f"""
        SELECT requests, created_at, (
            SELECT count(DISTINCT request_id) FROM outcomes
            WHERE route = ? AND ({BY_PEOPLE} OR {IS_MARK}) AND created_at > ?
        ) AS ratings FROM routes WHERE name = ?"""
    rows = store.query(sql, [route, now - RATERS_DAYS * DAY, route])
    known = (Raters(r["ratings"], r["requests"], (now - r["created_at"]) / DAY) for r in rows)
    found = next(known, Raters(0, 0, 0.0))
    return found._replace(days=min(found.days, RATERS_DAYS))


def _count(store: Store, scope: Scope, epochs: Sequence[int]) -> dict[int, list[_Sum]]:
    own = FEEDBACK if scope.needs_reference else JUDGED
    whose = [scope.route, *scope.worth, scope.route, scope.model, epochs[0], list(epochs)]
    sums: dict[int, list[_Sum]] = {epoch: [] for epoch in epochs}
    for row in store.query(_SUMS, [*whose, own, scope.route, scope.scorer]):
        sums[row["epoch"]].append(_sum(row))
    return sums


def _sum(row: Row) -> _Sum:
    total, squares, heard_at = (float(row[name]) for name in ("total", "squares", "heard_at"))
    pairs = Pairs(row["paired"], *(float(row[name] or 0) for name in Pairs._fields[1:]))
    group = row["release"] or row["variant"]
    return _Sum(group, row["metric"], row["size"], total, squares, heard_at, pairs)
