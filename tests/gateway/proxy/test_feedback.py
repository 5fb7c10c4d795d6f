import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from gateway.proxy.conversations import board
from gateway.store.connect import lazy_store
from gateway.store.engines.duckdb import DuckStore
from tests.gateway.proxy.rig import Rig, chunk, completion, events, messages


def outcomes(rig, response):
    id = response.headers["x-causeway-request-id"]
    return [row["outcome"] for row in rig.sql("SELECT * FROM outcomes WHERE request_id = ?", id)]


def test_feedback_may_come_at_once_by_either_id_and_the_later_wins(rig):
    response = rig.chat()
    assert rig.feedback(id=response.json()["id"], score=True).status_code == 200
    assert outcomes(rig, response) == [1]
    rig.feedback(id=response.headers["x-causeway-request-id"], score=0.25)
    assert outcomes(rig, response) == [0.25]


def test_a_reference_is_scored_and_may_be_a_number(rig, script):
    script.reply(completion("18."))
    response = rig.chat()
    rig.feedback(id=response.json()["id"], reference=18)
    assert outcomes(rig, response) == [1]


def test_a_whole_conversation_can_be_scored(rig):
    response = rig.chat({"x-causeway-conversation": "café 1".encode()})
    assert rig.row(response)
    assert rig.feedback(conversation="café 1", score=0.5).status_code == 200
    assert outcomes(rig, response) == [0.5]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"id":"a","score":1.5}', "$.score"),
        (b'{"id":"a","score":"good"}', "$.score"),
        (b'{"id":"a","score":NaN}', "malformed"),
        (b'{"id":"a","scor":1}', "`scor`"),
        (b'{"id":"a"}', "give a `score`"),
        (b'{"score":1}', "either `id` or"),
        (b'{"id":"a","conversation":"b","score":1}', "either `id` or"),
        (b'{"conversation":"b","reference":"x"}', "needs an `id`"),
        (b'{"id":"\xff","score":1}', "UTF-8"),
        (b"[]", "`object`"),
    ],
)
def test_bad_feedback_names_its_cause(rig, body, cause):
    response = rig.http.post("/v1/feedback", content=body)
    assert response.status_code == 400
    assert cause in response.json()["error"]["message"]


def test_a_shared_upstream_id_is_refused_whichever_side_knows_the_twin(rig, script):
    script.reply(completion(id="chatcmpl-999"))
    rig.row(rig.chat())
    second = rig.chat()
    assert rig.feedback(id="chatcmpl-999", score=1).status_code == 409
    assert rig.feedback(id=second.headers["x-causeway-request-id"], score=1).status_code == 200


def test_feedback_waits_for_another_replicas_row_but_not_for_ever(rig, script, tmp_path):
    with Rig(tmp_path, rig.store, script.url) as other, ThreadPoolExecutor() as threads:
        response = other.chat()
        early = threads.submit(rig.feedback, id=response.json()["id"], score=1)
        unknown = threads.submit(rig.feedback, id="never\0", score=1)
        rig.chat()
        assert not early.done()
        other.row(response)
        assert (early.result().status_code, unknown.result().status_code) == (200, 404)
    assert outcomes(rig, response) == [1]


def test_feedback_is_kept_while_the_log_lags(script, any_store, tmp_path, request):
    """Between workers on DuckDB, and between replicas on PostgreSQL."""
    settings, boards = {"server": {"feedback_token": "never shown"}}, [None, None]
    if isinstance(any_store, DuckStore):
        boards = [board.SharedBoard(file := board.create()), board.SharedBoard(os.dup(file))]
    else:
        settings["store"] = request.getfixturevalue("postgres_url")
    one, other = (Rig(tmp_path / name, any_store, script.url, **settings) for name in "ab")
    key = {"authorization": "Bearer sk-client"}
    with one.serve(board=boards[0]), other.serve(board=boards[1]):
        names = ("x-causeway-conversation", "x-client-request-id")
        replies = [one.chat(key | dict.fromkeys(names, f"n{n}")) for n in range(4)]
        assert other.feedback({"authorization": "Bearer sk-x"}, id="n1", score=0).status_code == 403
        for name in (
            {"conversation": "n0"},
            {"id": "n1"},
            {"id": replies[2].json()["id"]},
            {"id": replies[3].headers["x-causeway-request-id"]},
        ):
            assert other.feedback(key, **name, score=1).status_code == 200
        one.sql("SELECT 1")
        assert [outcomes(other, reply) for reply in replies] == [[1]] * 4


def test_a_reply_can_be_rated_while_it_streams(rig, script):
    rated = threading.Event()
    first = chunk(content="So") | {"id": "chatcmpl-slow"}
    script.stream(events(first), rated, events(chunk("stop"), "[DONE]"))
    body = {"model": "m", "messages": messages(), "stream": True}
    with rig.http.stream("POST", "/v1/chat/completions", json=body) as response:
        pieces = response.iter_raw()
        next(pieces)
        status = rig.feedback(id="chatcmpl-slow", score=0).status_code
        rated.set()
        list(pieces)
    assert (status, outcomes(rig, response)) == (200, [0])


def test_with_the_store_down_requests_flow_and_feedback_is_kept(script, store, tmp_path):
    rig = Rig(tmp_path, store, script.url)
    with closing(lazy_store(rig.config)) as down, rig.serve(down):
        response = rig.chat()
        assert rig.http.get("/readyz").status_code == 200
        assert rig.feedback(id=response.json()["id"], score=1).status_code == 200
        assert rig.feedback(id="from-elsewhere", score=1).status_code == 202
        assert "causeway_store_up 0.0" in rig.http.get("/metrics").text
        assert outcomes(rig, response) == [1]
