"""What a fit learns from: an experiment's scored replies, replays and imports."""

from typing import NamedTuple

import msgspec

from gateway.store.learning.experiments import Experiment
from gateway.store.log import readings, texts
from gateway.store.log.counting import COUNTS, CURRENT, IS_REACTION, LEADER_FIRST
from gateway.store.protocol import Row, Store
from policies.variants.tree import BASELINE
from reward.triplets import MAX_QUERY_CHARS, Triplet

MIN_SCORES = 20
"""Of replies that have no reference, before variants are tried on live traffic."""
MAX_ROWS = 50_000
"""The newest rows of each source that a fit reads, which bounds its time and memory."""


class Tally(NamedTuple):
    outcomes: int
    last_outcome: float
    imports: int


def tally(store: Store, route: str, *, reactions: bool = True) -> Tally:
    """How many scored replies a route has, of any age."""
    sql = f"""
        SELECT count(DISTINCT request_id) AS outcomes, coalesce(max(created_at), 0) AS last_outcome,
               (SELECT count(*) FROM imports WHERE route = ?) AS imports
        FROM outcomes WHERE route = ? AND {COUNTS} AND (? OR NOT {IS_REACTION})"""
    return Tally(**store.query(sql, [route, route, reactions])[0])


def rated_without_replay(store: Store, route: str) -> int:
    """How many more live replies have an outcome than there are distinct references.

    Reactions count once silences do: until then, they are only the failures.
    """
    sql = f"""
        SELECT count(DISTINCT o.request_id) - count(DISTINCT CASE
                   WHEN f.reference IS NOT NULL THEN r.query END) AS rated
        FROM (SELECT request_id FROM outcomes WHERE route = ? AND {COUNTS}
              AND (? OR NOT {IS_REACTION}) ORDER BY created_at DESC LIMIT 1000) AS o
        JOIN request_log AS r ON r.id = o.request_id
        LEFT JOIN feedback AS f ON f.request_id = o.request_id"""
    return int(store.query(sql, [route, readings.load(store, route).decides])[0]["rated"])


def replayed(
    store: Store, experiment: Experiment, scorer: str, *, earlier: bool = False
) -> list[Triplet]:
    """Replays under the current model version or, with `earlier`, from before it or an edit."""
    era, params = _era(experiment, earlier)
    sql = f"""
        SELECT left(query, {MAX_QUERY_CHARS}) AS query, variant, outcome FROM replays AS r
        WHERE {era} AND {CURRENT} AND outcome IS NOT NULL
        ORDER BY created_at DESC LIMIT {MAX_ROWS}"""
    prompts = experiment.prompts()
    return [
        Triplet(row["query"], prompts[row["variant"]], row["outcome"])
        for row in store.query(sql, [*params, scorer])
        if row["variant"] in prompts
    ]


def unscored(
    store: Store, experiment: Experiment, scorer: str, *, after: float
) -> set[tuple[str, str]]:
    """The (query, prompt) of each replay since then that was refused or couldn't be scored."""
    era, params = _era(experiment, earlier=False)
    sql = f"""
        SELECT left(query, {MAX_QUERY_CHARS}) AS query, variant FROM replays AS r
        WHERE {era} AND {CURRENT} AND outcome IS NULL AND created_at > ?"""
    prompts, rows = experiment.prompts(), store.query(sql, [*params, scorer, after])
    return {(row["query"], prompts[row["variant"]]) for row in rows if row["variant"] in prompts}


def live(
    store: Store, experiment: Experiment, scorer: str, *, earlier: bool = False
) -> list[Triplet]:
    """Scored replies whose prompt was drawn at random. The rest say nothing about prompts."""
    era, params = _era(experiment, earlier)
    sql = f"""
        SELECT left(r.query, {MAX_QUERY_CHARS}) AS query, r.variant, r.chances, r.conversation,
               o.outcome
        FROM request_log AS r JOIN (
            SELECT DISTINCT ON (request_id) request_id, outcome, created_at FROM outcomes
            WHERE route = ? AND {CURRENT} AND {COUNTS} ORDER BY request_id, {LEADER_FIRST}
        ) AS o ON o.request_id = r.id
        WHERE {era} AND r.propensity < 1 AND r.chances IS NOT NULL
        ORDER BY o.created_at DESC LIMIT {MAX_ROWS}"""
    prompts = experiment.prompts()
    rows = store.query(sql, [experiment.route, scorer, *params])
    return [_drawn(row, prompts) for row in rows if row["variant"] in prompts]


def prior(store: Store, experiment: Experiment, scorer: str) -> list[Triplet]:
    """What was seen before the last change of the model, or small edit of the baseline."""
    seen = (source(store, experiment, scorer, earlier=True) for source in (replayed, live))
    return [triplet for triplets in seen for triplet in triplets]


def imported(store: Store, experiment: Experiment) -> list[Triplet]:
    """Imports that name this model, its version or no model, since the last change of either."""
    sql = f"""
        SELECT left(query, {MAX_QUERY_CHARS}) AS query, prompt_hash, outcome FROM imports
        WHERE route = ? AND model = ANY(?) AND created_at >= ?
        ORDER BY created_at DESC, id LIMIT {10 * MAX_ROWS}"""
    models = ["", experiment.model, experiment.model_version or ""]
    rows = store.query(sql, [experiment.route, models, experiment.since])
    prompts = texts.load(store, {row["prompt_hash"] for row in rows})
    return [Triplet(row["query"], prompts[row["prompt_hash"]], row["outcome"]) for row in rows]


def _era(experiment: Experiment, earlier: bool) -> tuple[str, list[object]]:
    same = "r.route = ? AND r.model = ? AND r.baseline_version = ANY(?)"
    forebears = experiment.baseline.forebears if earlier else ()
    versions = [template.version for template in (experiment.template, *forebears)]
    params = [experiment.route, experiment.model, versions, experiment.since]
    if earlier:
        return f"{same} AND r.created_at < ?", params
    if experiment.model_version is None:
        return f"{same} AND r.created_at >= ?", params
    current = "r.created_at >= ? AND (r.model_version IS NULL OR r.model_version = ?)"
    return f"{same} AND {current}", [*params, experiment.model_version]


def _drawn(row: Row, prompts: dict[str, str]) -> Triplet:
    logged = msgspec.json.decode(row["chances"], type=dict[str, float])
    chances: dict[str, float] = {}
    for variant, chance in logged.items():
        prompt = prompts.get(variant, prompts[BASELINE])
        chances[prompt] = chances.get(prompt, 0.0) + chance
    prompt = prompts[row["variant"]]
    return Triplet(row["query"], prompt, row["outcome"], chances, row["conversation"])
