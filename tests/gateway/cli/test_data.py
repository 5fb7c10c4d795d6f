import json
import shutil
from contextlib import closing
from datetime import datetime

import pytest

from gateway.cli import app as cli
from gateway.store.folder import Folder
from gateway.store.journal.appending import Journal
from tests.harness.records import feedback, request

TRIPLETS = "SELECT id, query, prompt, outcome FROM triplets ORDER BY id"


@pytest.fixture
def causeway(capsys, tmp_path, monkeypatch, empty_duckdb):
    """Runs commands on a folder whose journal holds two rated requests."""
    monkeypatch.chdir(tmp_path)
    folder = Folder.create(tmp_path / "causeway-data")
    shutil.copy(empty_duckdb, folder.database)
    with closing(Journal(folder.journal)) as journal:
        for id in "ab":
            journal.append(request(id, end_user=f"user-{id}", query="[red]x[/red]\x1b[2J"))
            journal.append(feedback(id, score=1))

    def run(*arguments):
        code = cli.run(arguments)
        out, err = capsys.readouterr()
        if code:
            assert (out, err.count("\n")) == ("", 1)
            return err
        return json.loads(out) if "--json" in arguments else out

    return run


def test_sql_prints_json_or_literal_text(causeway):
    [row] = causeway("sql", "SELECT max(created_at) AS at, count(*) AS n FROM requests", "--json")
    assert row["n"] == 2
    assert row["at"].endswith("Z")
    assert "[red]x[/red]\\x1b[2J" in causeway("sql", "SELECT query FROM requests")
    assert "read-only" in causeway("sql", "DROP TABLE texts")
    assert "nowhere" in causeway("sql", "SELECT * FROM nowhere")


def test_a_backup_restores_what_was_there(causeway, tmp_path):
    before = causeway("sql", TRIPLETS, "--json")
    causeway("backup", "saved.duckdb")
    assert "exists already" in causeway("backup", "saved.duckdb")
    assert causeway("forget", "--user", "user-a", "--json")["requests"] == 1
    assert "--replace" in causeway("restore", "saved.duckdb")
    assert causeway("sql", TRIPLETS, "--json") == before[1:]

    causeway("restore", "saved.duckdb", "--replace")
    assert causeway("sql", TRIPLETS, "--json") == before

    (tmp_path / "notes.csv").write_text("not,a\nbackup,file\n")
    assert "isn't a Causeway backup" in causeway("restore", "notes.csv", "--replace")
    assert causeway("sql", TRIPLETS, "--json") == before


def test_data_moves_to_postgres_and_back(causeway, postgres_url):
    assert "--store" in causeway("migrate")
    causeway("migrate", "--store", postgres_url)
    assert "already holds data" in causeway("migrate", "--store", postgres_url)
    causeway("backup", "saved.duckdb", "--store", postgres_url)
    causeway("restore", "saved.duckdb", "--data", "other")
    places = [(), ("--store", postgres_url), ("--data", "other")]
    here, there, back = (
        causeway("sql", "SELECT * FROM triplets ORDER BY id", "--json", *p) for p in places
    )
    for row in here + there + back:  # the engines round half a microsecond differently
        row["created_at"] = datetime.fromisoformat(row["created_at"]).timestamp()
    here = [row | {"created_at": pytest.approx(row["created_at"], abs=2e-6)} for row in here]
    assert len(here) == 2
    assert there == here == back


def test_a_mistyped_folder_is_not_backed_up(causeway, tmp_path):
    assert "there is no store in" in causeway("backup", "b.duckdb", "--data", "causway-data")
    assert not (tmp_path / "causway-data").exists()
