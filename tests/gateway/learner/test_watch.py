import pytest

from gateway.experiments.publishing import HEARTBEAT
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import experiments, splits, tallies
from policies.variants.tree import BASELINE
from tests.harness.live import MODEL, ROUTE, Live


def test_a_release_is_promoted_on_the_interval_shown_and_withdrawn_when_it_fails(any_store):
    live = Live(any_store)
    variant = live.offer("Be good.")
    live.round(count=60)
    waiting = live.standing
    assert waiting.test.low < 1 == waiting.test.estimate
    assert "to a decision" in waiting.waiting_for

    promoted, lift = live.until("promoted"), live.standing.lift
    assert f"({100 * lift.low:.1f} to" in promoted.reason
    assert lift.low > 0
    assert live.split.stands("testing", 1, variant.id)

    withdrawn = live.until("withdrawn", scores=lambda text: {"feedback": float(not text)})
    assert "below the holdout" in withdrawn.reason
    assert live.sent() == {BASELINE}
    assert not live.split.stands("serving", 1, variant.id)


def test_thumbs_alone_take_a_route_from_exploring_to_serving(store):
    live = Live(store)
    _, good, _ = live.explore("Be odd.", "Be good.", "Be long.")
    live.until("promoted", count=300)
    assert experiments.load_release(store, ROUTE, live.standing.serving).choose("Hi") == good


@pytest.mark.parametrize(("veto", "cause"), [("feedback", "people"), ("check:json", "json check")])
def test_people_and_checks_veto_what_the_judge_likes(store, veto, cause):
    live = Live(store, judge={"model": "judge"})
    judge = RouteScorer(live.config, ROUTE).version
    live.offer("Flatter.")
    event = live.until(
        "withdrawn", scores=lambda text: {judge: float(bool(text)), veto: float(not text)}
    )
    assert cause in event.reason
    assert "promoted" not in {event.kind for event in live.events}


def test_a_check_promotes_nothing(store):
    live = Live(store)
    live.offer("Say {}.")
    for _ in range(3):
        live.round(lambda text: {"check:json": float(bool(text))}, count=300)
    assert (live.standing.challenger, live.standing.serving) == (1, None)


def test_a_split_lapses_without_a_learner_and_returns_with_one(store, clock):
    live = Live(store)
    variant = live.offer("Be good.")
    clock.ahead = 0.9 * HEARTBEAT
    assert live.sent() == {BASELINE, variant.id}
    clock.ahead = 1.2 * HEARTBEAT
    assert (live.sent(), live.standing.expired) == ({BASELINE}, True)
    live.look()
    assert live.sent() == {BASELINE, variant.id}


def test_a_clock_that_was_ahead_does_not_stop_the_watch(store, clock):
    live = Live(store)
    live.offer("Be good.")
    live.until("promoted")
    clock.ahead = 86_400
    live.round()
    clock.ahead = 0
    assert live.until("withdrawn", scores=lambda text: {"feedback": float(not text)})


def test_a_release_expires_without_outcomes_and_returns_with_them(store):
    live = Live(store)
    live.offer("Be good.")
    with experiments.edit(store, ROUTE, MODEL) as experiment:
        experiment.rollout.heard_at -= live.config.learning.expire_after + 1
    live.look()
    assert (live.events[0].kind, live.standing.expired, live.sent()) == (
        "expired",
        True,
        {BASELINE},
    )
    live.round(count=5)
    assert live.standing.challenger == 1


def test_a_look_at_nothing_new_writes_nothing(store):
    live = Live(store)
    live.offer("Be good.")
    live.look()
    counted, (_, cursor) = (
        tallies.counted_at(store, ROUTE, MODEL),
        splits.changed_since(store, None),
    )
    live.look()
    assert tallies.counted_at(store, ROUTE, MODEL) == counted
    assert splits.changed_since(store, cursor) == ({}, cursor)
    live.explore("Be bold.")
    assert splits.changed_since(store, cursor)[0] == {(ROUTE, MODEL): live.split}
