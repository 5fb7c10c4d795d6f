"""Retention for what learning leaves behind: it goes once it is old and nothing rests on it."""

import time

from gateway.store.learning import experiments, traces
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.labelled import ROWS
from gateway.store.learning.ledger import DAY
from gateway.store.log.routes import DORMANT_AFTER
from gateway.store.protocol import Store


def prune(store: Store, age: float) -> None:
    """However short `age` is, the last day stays: the daily cap and running jobs count on it."""
    now = time.time()
    cutoff = now - max(age, DAY)
    for sql in (
        "DELETE FROM calls WHERE sent_at < ?",
        "DELETE FROM gaps WHERE ended_at < ?",
        "DELETE FROM sources WHERE created_at < ?",
        f"DELETE FROM jobs WHERE finished_at < ? AND id NOT IN ({_latest('jobs')})",
        f"DELETE FROM events WHERE created_at < ? AND id NOT IN ({_latest('events')})",
    ):
        store.execute(sql, [cutoff])
    _prune_routes(store, cutoff, min(cutoff, now - DORMANT_AFTER))
    for row in store.query("SELECT DISTINCT route FROM releases WHERE created_at < ?", [cutoff]):
        _prune_releases(store, row["route"], cutoff)
    _prune_example_sets(store, cutoff)


def _latest(table: str) -> str:
    """The last of each kind stays with its route, as it says what needn't be done again."""
    return f"""
        SELECT DISTINCT ON (route, model, kind) id FROM {table}
        ORDER BY route, model, kind, created_at DESC"""


def _prune_routes(store: Store, cutoff: float, dormant: float) -> None:
    """A route that has learned something outlasts a quiet spell. An operator's controls stay."""
    idle = f"""
        SELECT name FROM routes
        WHERE last_seen < ? AND (last_seen < ? OR name NOT IN (SELECT route FROM releases))
        EXCEPT SELECT route FROM request_log
        EXCEPT SELECT route FROM {ROWS} AS given
        EXCEPT SELECT route FROM jobs WHERE finished_at IS NULL"""
    with store.transaction("log"):
        for row in store.query(idle, [cutoff, dormant]):
            with store.transaction(f"route:{row['name']}"):
                traces.delete_route(store, row["name"], controls=False)


def _prune_releases(store: Store, route: str, cutoff: float) -> None:
    """The newest stays, as the next takes its number from it."""
    sql = """
        DELETE FROM releases WHERE route = ? AND created_at < ? AND number IN (
            SELECT number FROM releases WHERE route = ?
            EXCEPT SELECT max(number) FROM releases WHERE route = ?
            EXCEPT SELECT release FROM request_log WHERE route = ?
            EXCEPT SELECT unnest(CAST(? AS INTEGER[])))"""
    with store.transaction(f"route:{route}"):
        used = [number for each in experiments.find(store, route) for number in _in_use(each)]
        store.execute(sql, [route, cutoff, route, route, route, used])


def _in_use(experiment: Experiment) -> set[int]:
    """The releases that it serves, tests, or may yet return to."""
    rollouts = (experiment.rollout, *(each.rollout for each in experiment.shelved.values()))
    named = (number for each in rollouts for number in (*each.in_play, *each.lingering))
    return set(filter(None, (*named, experiment.cycle.latest_fit)))


def _prune_example_sets(store: Store, cutoff: float) -> None:
    """A variant names its set in its text, which an experiment or a release holds."""
    old = store.query("SELECT id FROM example_sets WHERE created_at < ?", [cutoff])
    unused = {row["id"] for row in old}
    for experiment in experiments.find(store) if unused else ():
        unused -= {variant.examples for variant in experiment.tree}
        for number in _in_use(experiment):
            release = experiments.load_release(store, experiment.route, number)
            unused -= {variant.examples for variant in release.variants}
    if unused:
        store.execute("DELETE FROM example_sets WHERE id = ANY(?)", [list(unused)])
