"""What a released Causeway wrote reads the same today. `released/make.py` makes the archives."""

import json
import tarfile
import time
from datetime import datetime
from operator import itemgetter
from pathlib import Path

import pytest

from gateway.cli import app
from gateway.config import Config
from gateway.learner import watch
from gateway.learner.jobs import Worker
from gateway.store.connect import open_store
from gateway.store.learning import runs
from gateway.store.log import requests
from gateway.views import status
from tests.harness.shop import Shop

ARCHIVES = sorted((Path(__file__).parent / "released").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    """Unpacks an archive into the working folder, and gives what its release read there."""
    monkeypatch.chdir(tmp_path)
    with tarfile.open(request.param) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
        archive.extractall()
    # A split lapses within hours, so it is read a minute after it was written.
    clock, age = time.time, time.time() - Path("expected.json").stat().st_mtime - 60
    monkeypatch.setattr(time, "time", lambda: clock() - age)
    return json.loads(Path("expected.json").read_text())


@pytest.fixture
def causeway(capsys):
    def run(*arguments):
        code = app.run([*arguments, "--json"])
        out, err = capsys.readouterr()
        assert not code, err
        return json.loads(out)

    return run


def timed(row):
    """The row with its times as numbers: the engines round their last microsecond differently."""
    times = [name for name in row if name.endswith("_at") and row[name]]
    return row | {name: datetime.fromisoformat(row[name]).timestamp() for name in times}


def assert_goes_on(before, routes):
    """Each route is where it was, and a live test has the outcomes that it had."""
    for route in before:
        now = routes[route["name"]]
        assert now["state"] == route["state"]
        for key in ("serving", "challenger", "queued"):
            assert now["rollout"][key] == route["rollout"][key]
        if test := route["rollout"]["test"]:
            assert now["rollout"]["test"]["scored"] == test["scored"]


def assert_reads_the_same(causeway, expected, data, store=None):
    where = ["--data", data, *(["--store", store] if store else [])]
    for view in ("requests", "triplets", "runs"):
        sql = f"SELECT {', '.join(expected[view][0])} FROM {view} ORDER BY id"
        rows = sorted(expected[view], key=itemgetter("id"))
        for found, row in zip(causeway("sql", sql, *where), rows, strict=True):
            assert timed(found) == pytest.approx(timed(row), abs=2e-6)
    for route, suggestions in expected["suggest"].items():
        close = [each | {"effect": pytest.approx(each["effect"], abs=1e-6)} for each in suggestions]
        assert causeway("suggest", "queries.csv", "--route", route, *where) == close
    routes = {route["name"]: route for route in causeway("status", *where)["routes"]}
    assert routes["shop"]["rollout"]["serving"] == 1
    assert_goes_on(expected.get("status", ()), routes)
    unfinished = {job["id"] for job in expected.get("jobs", ()) if job["status"] != "done"}
    sql = "SELECT id FROM jobs WHERE finished_at IS NULL"
    assert {job["id"] for job in causeway("sql", sql, *where)} == unfinished
    bodies = {row["id"]: row["body"].encode() for row in expected["bodies"]}
    with open_store(Config(data=data, store=store)) as opened:
        assert {found.id: found.body for found in requests.load(opened, list(bodies))} == bodies


def test_a_data_folder_opens_with_the_rows_of_its_journal(causeway, expected):
    assert len(expected["data"]["requests"]) == len(expected["backup"]["requests"]) + 4
    assert_reads_the_same(causeway, expected["data"], "data")


def test_a_backup_restores_into_duckdb(causeway, expected):
    causeway("restore", "backup.duckdb", "--data", "restored")
    assert_reads_the_same(causeway, expected["backup"], "restored")


def test_a_backup_restores_into_postgres(causeway, expected, postgres_url):
    causeway("restore", "backup.duckdb", "--store", postgres_url)
    assert_reads_the_same(causeway, expected["backup"], "restored", postgres_url)


@pytest.mark.parametrize("expected", ARCHIVES[-1:], indirect=True, ids=lambda path: path.name)
def test_a_learner_carries_on_with_the_live_test_and_the_queued_job(expected, upstream):
    Shop(upstream)
    settings = {"writer": {"model": "writer"}, "learning": {"calls_per_minute": 10**6}}
    config = Config(data="data", upstream={"url": upstream.url}, **settings)
    [before] = [each["rollout"] for each in expected["data"]["status"] if each["name"] == "trial"]
    with open_store(config) as store:
        watch.watch(store, config, "trial", "subject")
        [trial] = status.routes(store, config, "trial")
        assert (trial.state, trial.rollout.challenger) == ("testing", before["challenger"])
        assert trial.rollout.test.scored >= before["test"]["scored"]

        worker = Worker(store, config)
        while not (run := runs.recent(store, "shop", "budgetapo")[0]).finished_at:
            assert worker.work("shop")
        assert (run.status, 0 < run.subject_calls <= 60) == ("done", True)
