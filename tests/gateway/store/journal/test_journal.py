import resource
import signal
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.config import Config
from gateway.errors import StoreUnavailable
from gateway.store.folder import Folder
from gateway.store.journal import appending, gaps, segments
from gateway.store.journal.appending import Journal, encode
from gateway.store.journal.ingest import Ingest
from gateway.store.log import requests
from tests.harness.records import feedback, request


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def journal(folder):
    journal = Journal(folder.journal)
    yield journal
    journal.close()


def read_in(store, folder):
    """As a keeper that has just started would."""
    Ingest(store, Config(), folder).catch_up()
    return [row["id"] for row in store.query("SELECT id FROM request_log ORDER BY id")]


def test_each_record_arrives_once_however_often_the_keeper_restarts(any_store, folder, journal):
    journal.append(request("a"))
    assert read_in(any_store, folder) == ["a"]
    journal.append(request("b", tools=True))
    journal.append(feedback("a", score=1))
    assert read_in(any_store, folder) == read_in(any_store, folder) == ["a", "b"]
    assert any_store.query("SELECT requests, tools FROM routes") == [{"requests": 2, "tools": True}]
    assert any_store.query("SELECT id, outcome FROM triplets") == [{"id": "a", "outcome": 1}]

    journal.close()
    assert read_in(any_store, folder) == ["a", "b"]
    assert list(folder.journal.iterdir()) == any_store.query("SELECT * FROM segments") == []


def test_a_commit_whose_answer_was_lost_is_not_repeated(store, folder, journal):
    class LosesOneAnswer:
        depth, armed = 0, False

        def __getattr__(self, name):
            return getattr(store, name)

        @contextmanager
        def transaction(self, lock):
            self.depth += 1
            with store.transaction(lock):
                yield
            self.depth -= 1
            if self.armed and not self.depth:
                self.armed = False
                raise StoreUnavailable("the connection broke")

    flaky = LosesOneAnswer()
    ingest = Ingest(flaky, Config(), folder)
    journal.append(request("a"))
    ingest.catch_up()
    journal.append(request("b"))
    flaky.armed = True
    with pytest.raises(StoreUnavailable):
        ingest.catch_up()
    ingest.catch_up()
    assert store.query("SELECT count(*) AS n FROM request_log") == [{"n": 2}]


def test_half_a_frame_is_awaited_while_its_writer_lives_and_reported_after(store, folder, journal):
    journal.append(request("a"))
    [segment] = folder.journal.iterdir()
    with segment.open("ab") as file:
        file.write(encode(request("b"))[:40])
    assert read_in(store, folder) == ["a"]
    assert gaps.recent(store) == []

    journal.close()
    assert read_in(store, folder) == ["a"]
    assert [gap.cause for gap in gaps.recent(store)] == ["the journal was damaged"]
    assert not segment.exists()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_damage_costs_only_the_frames_that_it_touches(tmp_path_factory, data):
    records = [request("a"), feedback("a", score=1), request("b", body=b"x" * 300), request("c")]
    frames = [encode(record) for record in records]
    victim = data.draw(st.integers(0, len(frames) - 1))
    start = data.draw(st.integers(0, len(frames[victim]) - 1))
    spoiled = frames[victim][:start] + data.draw(st.binary(max_size=40))
    if not spoiled.startswith(frames[victim]):
        frames[victim] = spoiled
        del records[victim]
    path = tmp_path_factory.getbasetemp() / "damaged.segment"
    path.write_bytes(b"".join(frames))
    reading = segments.read(path, 0)
    assert reading.finished
    assert [record for record in reading.records if record in records] == records


def test_a_row_that_the_store_refuses_is_set_aside_and_blocks_nothing(any_store, folder, journal):
    for id in "abcde":
        journal.append(request(id, status=2**40 if id == "c" else 200))
    assert read_in(any_store, folder) == ["a", "b", "d", "e"]
    [gap] = gaps.recent(any_store)
    assert gap.records == 1
    assert "refused" in gap.cause
    [kept] = folder.set_aside.iterdir()
    assert [record.id for record in segments.read(kept, 0).records] == ["c"]


def test_text_that_no_database_takes_is_still_logged(any_store, folder, journal):
    journal.append(request("a", query="half \ud83d pair", reply="nul \0", input_tokens=10**30))
    read_in(any_store, folder)
    [logged] = requests.load(any_store, ["a"])
    assert (logged.query, logged.input_tokens) == ("half \ufffd pair", None)
    assert logged.reply.startswith("nul ")


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("later", [[], ["e"]])
def test_what_the_disk_refuses_is_held_while_there_is_room_and_then_counted(
    store, folder, journal, monkeypatch, later
):
    monkeypatch.setattr(appending, "HELD_BYTES", 1_500_000)
    with files_limited_to(1_500_000):
        kept = [journal.append(request(id, body=b"x" * 1_000_000)) for id in "abcd"]
        kept.append(journal.append(feedback("a", comment="x" * 1_000_000)))
    assert (kept, journal.refused) == ([True, True, False, False, False], 4)
    for id in later:
        journal.append(request(id))
    journal.close()
    assert read_in(store, folder) == ["a", "b", *later]
    assert [gap.records for gap in gaps.recent(store)] == [2]


def test_a_long_prompt_is_stored_once(store):
    requests.add(store, [request(str(n), baseline="Long. " * 1000) for n in range(3)])
    requests.add(store, [request("later", baseline="Long. " * 1000)])
    assert store.query("SELECT count(*) AS n FROM texts") == [{"n": 1}]
    assert store.query("SELECT DISTINCT length(prompt) AS n FROM requests") == [{"n": 6000}]
