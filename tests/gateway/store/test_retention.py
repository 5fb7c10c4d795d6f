import time

from pydantic import SecretStr

from gateway.config import Config
from gateway.operations.forgetting import forget
from gateway.store import retention
from gateway.store.folder import Folder
from gateway.store.learning import events, experiments, labelled, ledger, runs, traces
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.learning.ledger import DAY, Call
from gateway.store.log import requests
from policies.routes.templates import Template
from policies.variants.nearest import ExampleSet
from tests.harness.records import request

AGES = {
    "calls": "sent_at",
    "jobs": "finished_at",
    "routes": "last_seen",
    **dict.fromkeys(["request_log", "events", "sources", "example_sets", "releases"], "created_at"),
}


def let_pass(store, days):
    for table, column in AGES.items():
        store.execute(f"UPDATE {table} SET {column} = {column} - ?", [days * DAY])


def counts(store):
    return {table: store.query(f"SELECT count(*) AS n FROM {table}")[0]["n"] for table in AGES}


def learn(store):
    requests.add(store, [request("a"), request("b", route="passing")])
    experiment = Experiment("shop", "subject", Baseline(Template.literal("Be brief.")))
    experiment.rollout.queued = 2
    experiments.create(store, experiment)
    for number in (1, 2, 3, 4):
        row = {"route": "shop", "number": number, "model": "subject", "baseline_version": ""}
        store.insert("releases", [row | {"created_at": time.time(), "data": b""}])
        runs.finish(store, runs.enqueue(store, "shop", "subject", "fit").id)
        events.record(store, "shop", "subject", "testing", "")
        ledger.add(store, Call(str(number), time.time(), 0, "shop", "", "writer", "m", False, 1))
    traces.note_sources(store, "shop", "v1", ["query a"])


def test_retention_bounds_what_learning_leaves_and_keeps_what_is_in_use(any_store, tmp_path):
    store, folder = any_store, Folder(tmp_path)
    learn(store)
    before = counts(store)
    let_pass(store, days=0.5)
    retention.expire(store, folder, 60)
    assert counts(store) == before | {"request_log": 0}

    let_pass(store, days=30)
    retention.expire(store, folder, 60)
    left = {"jobs": 1, "events": 1, "routes": 1, "releases": 2}
    assert counts(store) == dict.fromkeys(AGES, 0) | left
    assert store.query("SELECT number FROM releases ORDER BY 1") == [
        {"number": 2},
        {"number": 4},
    ]

    labelled.save_set(store, ExampleSet(["Oslo?"], ["Oslo? Norway"]))
    let_pass(store, days=60)
    retention.expire(store, folder, 60)
    assert counts(store) == dict.fromkeys(AGES, 0)
    assert not experiments.find(store)


def test_postgres_keeps_nothing_erased_in_its_statistics(postgres_store, postgres_url, tmp_path):
    config = Config(data=tmp_path, store=SecretStr(postgres_url))
    logged = [request(f"{u}{n}", end_user=u, query=f"{u}?") for u in ("ann", "bob") for n in "123"]
    requests.add(postgres_store, logged)
    postgres_store.execute("ANALYZE")

    def quoted():
        sql = "SELECT CAST(s AS TEXT) AS s FROM pg_stats s WHERE schemaname = current_schema()"
        return [user for user in ("ann", "bob") if f"{user}?" in repr(postgres_store.query(sql))]

    assert quoted() == ["ann", "bob"]
    forget(postgres_store, config, users=["ann"])
    assert quoted() == ["bob"]
    forget(postgres_store, config, users=["bob"])
    assert quoted() == []
    assert postgres_store.query("SELECT * FROM request_log") == []
