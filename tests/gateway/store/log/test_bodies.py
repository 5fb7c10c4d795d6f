import json
import random
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.agents import traffic
from gateway.llm.cases import Case, NotReplayable
from gateway.store import conversion, copying, retention
from gateway.store.engines import migrations
from gateway.store.engines.duckdb import DuckStore
from gateway.store.folder import Folder
from gateway.store.log import bodies, erasures, requests
from gateway.wire import pieces
from gateway.wire.formats import read_request
from tests.harness.records import request

JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5) | st.just("A" * 300),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["messages", "input", "tools", "data", "x"]), inner)
    ),
)


def stored(store):
    sql = "SELECT coalesce(sum(octet_length(data)), 0) + coalesce(sum(length(children)), 0) AS n"
    return store.query(f"{sql} FROM parts")[0]["n"]


def same(store, rows):
    return [r.body for r in requests.load(store, [r.id for r in rows])] == [r.body for r in rows]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(JSON, st.sampled_from([None, 2]), st.integers(0, 3))
def test_pieces_add_up_to_any_body(value, indent, torn):
    body = json.dumps(value, indent=indent).encode()[: -torn or None]
    assert b"".join(pieces.by_message(body)) == b"".join(pieces.by_attachment(body)) == body


def test_a_conversation_is_stored_once_and_every_request_comes_back_exactly(any_store):
    rows = list(traffic.conversation(0, 40))
    for start in range(0, 40, 7):
        requests.add(any_store, rows[start : start + 7])
    assert same(any_store, rows)
    assert stored(any_store) < len(rows[-1].body) < sum(len(row.body) for row in rows) / 20


def test_an_image_is_stored_once_in_whichever_message_and_a_trimmed_history_costs_little(store):
    image, turns = traffic.with_image(1, 300_000), list(traffic.conversation(0, 30))
    requests.add(store, [image, *turns])
    before = stored(store)
    again = request("again", body=image.body.replace(b'"text": "', b'"text": "Look again. '))
    body = json.loads(turns[-1].body)
    trimmed = request(
        "trimmed", body=json.dumps(body | {"messages": body["messages"][9:]}).encode()
    )
    requests.add(store, [again, trimmed])
    assert same(store, [image, again, trimmed])
    assert stored(store) - before < 6000


def test_deleting_frees_only_what_nothing_else_uses(any_store, tmp_path):
    ours, theirs = (list(traffic.conversation(seed, 5)) for seed in (1, 2))
    requests.add(any_store, ours)
    alone = stored(any_store)
    requests.add(any_store, theirs)
    for user, left in (("user-c2", alone), ("user-c1", 0)):
        assert same(any_store, ours)
        retention.erase(any_store, Folder(tmp_path), erasures.begin(any_store, [user], []))
        retention.sweep(any_store)
        assert stored(any_store) == left


def test_a_huge_attachment_is_left_out_and_its_request_is_not_replayed(monkeypatch):
    monkeypatch.setattr(pieces, "LARGEST_ATTACHMENT", 1000)
    logged = read_request("chat", traffic.with_image(1, 4000).body).for_log()
    assert len(logged) < 1000
    with pytest.raises(NotReplayable, match="attachment"):
        Case.logged(request("a", body=logged), None, lambda _: None)


@pytest.fixture
def format_1(tmp_path, monkeypatch):
    """Writes requests to a file of format 1, and returns its path."""
    shutil.copytree(migrations.SCHEMA / "1", tmp_path / "schema" / "1")

    def write(rows):
        with monkeypatch.context() as patch:
            patch.setattr(migrations.migrate, "__defaults__", (tmp_path / "schema",))
            with DuckStore(tmp_path / "old.duckdb", 2048) as store, store.transaction("log"):
                columns = store.query("SELECT name FROM pragma_table_info('request_log')")
                hashed = {"baseline_hash": "", "prompt_hash": ""}
                for row in rows:
                    known = {c["name"]: getattr(row, c["name"], None) for c in columns}
                    store.insert("request_log", [known | hashed | {"body": row.body or None}])
        return store.path

    return write


def test_bodies_that_together_exceed_the_memory_limit_are_converted(format_1, caplog, monkeypatch):
    monkeypatch.setattr(conversion, "READING_MB", 128)
    large = (json.dumps({"input": f"{n:02} " * 1_500_000}).encode() for n in range(32))
    rows = [request(f"r{n}", body=body) for n, body in enumerate(large)]
    with conversion.open_duckdb(format_1(rows), 128) as store:
        assert same(store, rows)
    assert "one by one" in caplog.text


@pytest.mark.parametrize("fits_in_memory", [True, False])
def test_a_conversion_that_is_stopped_is_made_again(format_1, monkeypatch, fits_in_memory):
    rows = [*traffic.conversation(0, 6), request("small"), request("none", body=b"")]
    rows += [traffic.with_image(n, 100_000) for n in range(3)]
    random.Random(0).shuffle(rows)
    path = format_1(rows)
    monkeypatch.setattr("gateway.store.protocol.BATCH_BYTES", 200_000)
    if not fits_in_memory:
        monkeypatch.setattr(conversion, "_largest", lambda *_: float("inf"))

    def stop():
        raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            conversion.open_duckdb(path, 256, stop)
    with conversion.open_duckdb(path, 256) as store:
        assert same(store, rows)
        assert store.query("SELECT id FROM request_log WHERE octet_length(body) > 4000") == []
        requests.add(store, [new := request("new")])
        assert same(store, [new])


def test_a_backup_splits_the_bodies_that_postgres_kept_whole(postgres_store, store, monkeypatch):
    rows = list(traffic.conversation(0, 3))
    with monkeypatch.context() as patch:
        patch.setattr(bodies.split, "__defaults__", (10**9,))
        requests.add(postgres_store, rows)
    assert (same(postgres_store, rows), stored(postgres_store)) == (True, 0)
    copying.copy(postgres_store.dump(), store, lambda *_: None)
    assert same(store, rows)
    assert 0 < stored(store) < len(rows[-1].body)
