"""Group an experiment's fields by lifetime, and move what it had put off into the queue of jobs."""

import json
import time
import uuid
from typing import Any

from gateway.store.engines.migrations import documents
from gateway.store.protocol import Row, Store


def migrate(store: Store) -> None:
    tokens = {}
    for row, experiment in documents(store, "experiments", "document", ("route", "model")):
        since, forebears = experiment.pop("since"), experiment.pop("forebears", [])
        experiment["known_since"] = forebears[0]["since"] if forebears else since
        tokens[row["route"], row["model"], since] = experiment["known_since"]
        experiment["baseline"] = {
            "template": experiment.pop("template"),
            "edited_at": since if forebears else 0.0,
            "forebears": [each["template"] for each in forebears],
        }
        experiment["cycle"] = {
            "latest_fit": experiment.pop("latest_fit"),
            "waiting_for": experiment.pop("waiting_for"),
            "tested_on": experiment.pop("admission", (0, 0))[1],
        }
        if forebears:  # Its probes may have been sent with the text from before an edit.
            experiment["detector"].pop("probes", None)
        _queue_what_was_put_off(store, experiment)
        rollout = experiment["rollout"]
        rollout["served_since"] = max(since, _last_decision(store, row))
        for test in filter(None, (rollout[name] for name in ("previous", "tested", "served"))):
            if (epoch := test.pop("edited", None)) is not None:
                test["probation"] = [epoch, "the baseline was edited", 0.8]
                rollout["comparable"] = epoch

    store.execute(
        """UPDATE jobs SET reason = 'it was due'
           WHERE kind IN ('fit', 'probe', 'recheck') AND params NOT LIKE '%"asked"%'"""
    )
    upgrades = "kind IN ('budgetapo', 'admit')"
    for row, params in documents(store, "jobs", "params", ("id", "route", "model"), upgrades):
        if (token := (row["route"], row["model"], params.get("since"))) in tokens:
            params["since"] = tokens[token]
        if reason := params.pop("reason", ""):
            store.execute("UPDATE jobs SET reason = ? WHERE id = ?", [reason, row["id"]])


def _last_decision(store: Store, row: Row) -> float:
    sql = """
        SELECT coalesce(max(created_at), 0) AS latest FROM events
        WHERE route = ? AND model IN (?, '') AND kind IN (
            'promoted', 'withdrawn', 'expired', 'pin', 'unpin', 'rollback', 'pause', 'resume'
        )"""
    return float(store.query(sql, [row["route"], row["model"]])[0]["latest"])


def _queue_what_was_put_off(store: Store, experiment: dict[str, Any]) -> None:
    detector, now = experiment["detector"], time.time()
    not_before, upgrade = detector.pop("postponed", None) or (0.0, None)
    if without_rows := detector.pop("awaiting_rows", None):
        upgrade = without_rows | {"source": None}
    if upgrade:
        job = {name: experiment[name] for name in ("route", "model", "model_version")}
        job |= {"id": f"run_{uuid.uuid4().hex[:16]}", "kind": "budgetapo", "status": "queued"}
        job |= {"params": json.dumps(upgrade | {"since": experiment["known_since"]})}
        store.insert(
            "jobs", [job | {"created_at": now, "queued_at": now, "not_before": not_before}]
        )
