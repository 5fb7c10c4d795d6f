import time

from gateway.store.learning import tallies
from gateway.store.log import outcomes, requests
from policies.rollout.sequential import Moments
from policies.rollout.tallies import (
    CARRIED_ON,
    COST,
    ERRORS,
    FEEDBACK,
    JUDGED,
    OUTCOME,
    REACTED,
)
from tests.harness.live import MODEL, ROUTE, Live, request

PEOPLE = tallies.Scope(ROUTE, MODEL, "reference", needs_reference=True)
TESTING = {"arm": "testing", "release": 3, "epoch": 1}


def count(store, source=PEOPLE, changed=(1,), epochs=range(1, 2)):
    tallies.refresh(store, source, epochs, set(changed))
    return tallies.load(store, ROUTE, MODEL).epochs


def test_a_conversation_is_one_unit_and_its_own_score_overrides_its_turns(any_store):
    live = Live(any_store)
    turn = TESTING | {"conversation": "c", "input_tokens": 10, "output_tokens": 5}
    turns = [request(**turn), request(**turn, first_turn=False, ended="upstream_cut")]
    requests.add(any_store, turns)
    live.rate(request_id=turns[0].id, score=1.0)
    live.rate(request_id=turns[1].id, score=0.0)
    sums = {OUTCOME: Moments.of([0.5]), ERRORS: Moments.of([1]), COST: Moments.of([30])}
    sums |= {FEEDBACK: sums[OUTCOME]}
    assert count(any_store) == {1: {3: sums}}
    live.rate(conversation="c", score=0.25)
    assert count(any_store)[1][3][OUTCOME] == Moments.of([0.25])


def test_late_and_repeated_feedback_lands_once_in_the_epoch_of_its_request(any_store):
    live, old = Live(any_store), request(**TESTING, created_at=time.time() - 86_400, reply="4")
    requests.add(any_store, [old])
    assert tallies.touched(any_store, ROUTE, MODEL, 0, time.time()) == set()
    for word, expected in (({"reference": "4"}, 1), ({"score": 0.0}, 0), ({"score": 0.5}, 0.5)):
        live.rate(request_id=old.id, **word)
        assert tallies.touched(any_store, ROUTE, MODEL, 0, time.time()) == {1}
        assert count(any_store)[1][3][OUTCOME] == Moments.of([expected])


def test_results_count_by_assignment_and_not_by_what_was_sent(store):
    explored = {"arm": "explore", "epoch": 1, "conversation": "c"}
    rows = [
        request(**TESTING, variant="baseline", refused=True),
        request(**explored, variant="v1"),
        request(**explored, variant="baseline", first_turn=False),
        request(arm="holdout", epoch=1),
        request(epoch=1),
        request(**TESTING, model="another"),
    ]
    requests.add(store, rows)
    failures = {group: tally[ERRORS] for group, tally in count(store)[1].items()}
    assert failures == {3: Moments.of([1]), "v1": Moments.of([0]), None: Moments.of([0])}


def test_each_source_is_also_tallied_alone_and_a_failure_is_not_a_zero(any_store):
    rows = [request(**TESTING), request(**TESTING)]
    requests.add(any_store, rows)
    scores = {"judge:a": 0.75, "judge:b": 0.5, "feedback": 0.0, "check:json": 1.0}
    scores |= {"reaction:retry": 0.25}
    saved = [outcomes.Outcome(rows[0].id, *score) for score in scores.items()]
    outcomes.save(any_store, ROUTE, [*saved, outcomes.Outcome(rows[1].id, "judge:a", None)])
    for judge in ("judge:a", "judge:b"):
        source = tallies.Scope(ROUTE, MODEL, judge, needs_reference=False)
        counted = count(any_store, source, changed=())[1][3]
        assert {name: counted[name] for name in counted.keys() - {COST, CARRIED_ON}} == {
            OUTCOME: Moments.of([0]),
            JUDGED: Moments.of([scores[judge]]),
            REACTED: Moments.of([0.25]),
            FEEDBACK: Moments.of([0], predictors=[scores[judge]]),
            "check:json": Moments.of([1]),
            ERRORS: Moments.of([0, 0]),
        }


def test_the_sweep_finds_rows_that_reached_the_store_long_after_their_time(store):
    count(store, epochs=range(3))
    requests.add(store, [request(**TESTING, created_at=time.time() - 3600)])
    for _ in range(3):
        counted = count(store, changed=(), epochs=range(3))
    assert counted[1][3][ERRORS].count == 1
    assert set(count(store, changed=(), epochs=range(2, 4))) == {2, 3}


def test_a_caller_with_a_bad_key_has_no_say(store):
    refused = request(**TESTING, status=401, ended="upstream_error")
    requests.add(store, [refused])
    Live(store).rate(request_id=refused.id, score=0.0)
    assert count(store) == {1: {}}


def test_cost_weighs_each_kind_of_token_and_is_estimated_where_no_usage_came(any_store):
    cached = request(**TESTING, input_tokens=100, cached_tokens=80, output_tokens=10)
    streamed = request(arm="holdout", epoch=1, size=400, reply="x" * 40)
    requests.add(any_store, [cached, streamed])
    counted = count(any_store, PEOPLE._replace(worth=(0.25, 1, 8)))[1]
    assert (counted[3][COST].mean, counted[None][COST].mean) == (20 + 20 + 80, 100 + 80)
