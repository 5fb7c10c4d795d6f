"""What one look costs the learner, over a long log in DuckDB."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from gateway.config import Config
from gateway.learner.watch import watch
from gateway.store.engines.duckdb import DuckStore
from gateway.store.learning import experiments, tallies
from gateway.store.learning.experiments import Baseline, Experiment
from policies.rollout.lifecycle import Rollout
from policies.rollout.livetest import LiveTest
from policies.rollout.split import Share
from policies.routes.templates import Template

PER_EPOCH = 12_500  # 250 scored, with one in fifty rated

_LOG = """
    INSERT INTO request_log BY NAME
    SELECT md5(i::TEXT) AS id, ? + i / 1e4 AS created_at, 'r' AS route, 'chat' AS wire,
           'm' AS model, '' AS query, '' AS baseline_hash, '' AS prompt_hash,
           md5('c' || i) AS conversation, 'completed' AS ended, 200 AS status, TRUE AS first_turn,
           FALSE AS tools, if(hash(i) % 20 = 0, 'holdout', 'serving') AS arm,
           if(hash(i) % 20 = 0, NULL, 1) AS release, i // ? AS epoch, 'baseline' AS variant,
           1 AS propensity, FALSE AS refused, '' AS reply, 900 AS input_tokens, 90 AS output_tokens
    FROM range(?) AS rows(i)"""
_RATINGS = """
    INSERT INTO outcomes (request_id, scorer, route, created_at, outcome, whole)
    SELECT id, 'feedback', route, created_at,
           (hash(id) % 10 < if(arm = 'holdout', 5, 7))::INT, FALSE
    FROM request_log WHERE hash(conversation) % 50 = 0"""


def milliseconds(rows: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, DuckStore(Path(folder) / "log.duckdb") as store:
        store.execute(_LOG, [time.time() - 3600, PER_EPOCH, rows])
        store.execute(_RATINGS)
        rollout = Rollout(
            served=LiveTest(1, since=0, attempt=1),
            epoch=(rows - 1) // PER_EPOCH,
            shares=(Share("holdout", 0.05), Share("serving", 0.95, 1)),
            heard_at=time.time(),
        )
        experiments.create(
            store, Experiment("r", "m", Baseline(Template.literal("")), rollout=rollout)
        )

        def look() -> None:
            watch(store, Config(), "r", "m")

        times = {"first look, counting the whole window": _timed(look, 1)}
        times["nothing new"] = _timed(look, 20)
        sql = "UPDATE outcomes SET created_at = ? WHERE rowid = (SELECT max(rowid) FROM outcomes)"
        store.execute(sql, [time.time() + tallies.SLACK])
        return times | {"new feedback": _timed(look, 20)}


def _timed(action: Callable[[], None], times: int) -> float:
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)
