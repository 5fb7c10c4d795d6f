import shutil
from pathlib import Path

import pytest

from gateway.errors import ConfigError, StoreError
from gateway.store.engines import migrations
from gateway.store.engines.duckdb import DuckStore
from gateway.store.log import requests
from tests.harness.records import request

RELEASED = Path(__file__).parent / "released"


def engine_of(store):
    return "duckdb" if isinstance(store, DuckStore) else "postgres"


def schema_up_to(version, folder):
    for number in map(str, range(1, version + 1)):
        shutil.copytree(migrations.SCHEMA / number, folder / number)
    return folder


def empty(store):
    for view in store.query(
        """SELECT table_name FROM information_schema.tables
           WHERE table_schema = current_schema() AND table_type = 'VIEW'"""
    ):
        store.execute(f"DROP VIEW {view['table_name']}")
    for table in migrations.tables(store):
        store.execute(f"DROP TABLE {table}")


@pytest.mark.parametrize("version", sorted(int(path.stem) for path in RELEASED.glob("*.sql")))
def test_a_store_of_each_released_version_opens(any_store, version, tmp_path):
    empty(any_store)
    migrations.migrate(any_store, engine_of(any_store), schema_up_to(version, tmp_path))
    any_store.execute((RELEASED / f"{version}.sql").read_text())

    migrations.migrate(any_store, engine_of(any_store))
    requests.add(any_store, [request("new")])
    assert migrations.version(any_store) == migrations.latest()
    assert [found.reply for found in requests.load(any_store, ["old", "new"])] == ["Paris"] * 2
    assert any_store.query("SELECT prompt, outcome FROM triplets") == [
        {"prompt": "Be brief.", "outcome": 1}
    ]


def test_a_migration_happens_whole_or_not_at_all(any_store, tmp_path):
    now = migrations.latest()
    following = schema_up_to(now, tmp_path) / str(now + 1)
    following.mkdir()
    (following / "1.sql").write_text("CREATE TABLE added (n INTEGER);")
    (following / "2.sql").write_text("DELETE FROM nowhere;")
    with pytest.raises(StoreError):
        migrations.migrate(any_store, engine_of(any_store), tmp_path)
    assert (migrations.version(any_store), "added" in migrations.tables(any_store)) == (now, False)

    (following / "2.sql").unlink()
    migrations.migrate(any_store, engine_of(any_store), tmp_path)
    assert "added" in migrations.tables(any_store)
    with pytest.raises(ConfigError, match=f"format version {now + 1}"):
        migrations.migrate(any_store, engine_of(any_store))


def test_a_newer_file_is_refused_untouched(store):
    store.execute("INSERT INTO schema_version VALUES (99)")
    store.close()
    before = store.path.read_bytes()
    with pytest.raises(ConfigError, match="upgrade Causeway"):
        DuckStore(store.path)
    assert store.path.read_bytes() == before
