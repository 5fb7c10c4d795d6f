import itertools
import time

from gateway.config import Config
from gateway.store.log import feedback as log
from gateway.store.log import requests
from tests.harness.records import feedback, replay, request

CONFIG = Config()


def outcomes(store):
    return {row["id"]: row["outcome"] for row in store.query("SELECT id, outcome FROM triplets")}


def test_the_latest_word_stands_in_whatever_order_feedback_arrives(any_store):
    words = [{"score": 0.25}, {"reference": "Rome"}, {"reference": "paris!"}, {"comment": "Hm."}]
    for n, order in enumerate(list(itertools.permutations(range(4)))[::5]):
        requests.add(any_store, [request(str(n))])
        for position in order:
            log.add(any_store, CONFIG, [feedback(str(n), created_at=position, **words[position])])
    assert outcomes(any_store) == dict.fromkeys("01234", 1.0)

    log.add(any_store, CONFIG, [feedback("0", score=0.5)])
    assert outcomes(any_store)["0"] == 0.5


def test_feedback_that_outruns_its_row_waits_for_it(any_store):
    log.add(any_store, CONFIG, [feedback("a", score=1), feedback("chatcmpl-b", reference="Rome")])
    assert outcomes(any_store) == {}
    requests.add(any_store, [request("a"), request("b", reply_id="chatcmpl-b", created_at=5)])
    log.settle(any_store, CONFIG, now=time.time() + 5)
    assert outcomes(any_store) == {"a": 1, "b": 0}
    assert any_store.query("SELECT * FROM unsettled") == []


def test_a_reply_id_that_is_shared_scores_nothing_and_is_given_up(store):
    requests.add(store, [request("a", reply_id="same"), request("b", reply_id="same")])
    assert len(requests.find(store, "same")) == 2
    log.add(store, CONFIG, [feedback("same", score=1)])
    log.settle(store, CONFIG, now=time.time() + log.PATIENCE_SECONDS)
    assert outcomes(store) == {}
    assert store.query("SELECT * FROM unsettled") == []


def test_a_conversations_score_is_kept_on_its_first_request(any_store):
    turns = [request(id, conversation="talk", created_at=at) for id, at in [("b", 2), ("a", 1)]]
    requests.add(any_store, turns)
    log.add(any_store, CONFIG, [feedback(conversation="talk", score=1)])
    assert any_store.query("SELECT request_id, whole FROM outcomes") == [
        {"request_id": "a", "whole": True}
    ]
    assert [found.id for found in requests.find_conversation(any_store, "talk")] == ["a"]


def test_a_corrected_reference_rescores_the_replays(any_store):
    requests.add(any_store, [request("a")])
    any_store.insert("replays", [replay("r", "a", reply="Rome", outcome=0.0)])
    log.add(any_store, CONFIG, [feedback("a", reference="Rome")])
    assert outcomes(any_store) == {"a": 0, "r": 1}


def test_a_route_that_stores_no_text_keeps_only_the_score(store):
    config = Config.model_validate({"routes": {"shop": {"store_text": False}}})
    requests.add(store, [request("a", reply="")])
    log.add(store, config, [feedback("a", score=1, reference="Paris", comment="Private.")])
    assert store.query("SELECT score, reference, comment FROM feedback") == [
        {"score": 1, "reference": None, "comment": None}
    ]


def test_a_word_on_the_first_reply_leaves_the_conversations_score(store):
    requests.add(store, [request("a", conversation="talk")])
    log.add(store, CONFIG, [feedback(conversation="talk", score=1), feedback("a", score=0)])
    assert outcomes(store) == {"a": 1}


def test_a_chained_tool_turn_is_logged_under_its_conversations_query(any_store):
    turn = {"conversation": "talk", "wire": "responses"}
    requests.add(
        any_store, [request("a", query="Weather?", **turn), request("b", query="", **turn)]
    )
    requests.add(any_store, [request("c", query="", **turn), request("d", query="")])
    logged = any_store.query("SELECT query FROM requests ORDER BY id")
    assert [row["query"] for row in logged] == ["Weather?", "Weather?", "Weather?", ""]
