import json

import pytest

from gateway.cli import app as cli
from gateway.config import Config
from gateway.errors import CausewayError
from gateway.experiments import publishing
from gateway.experiments.editing import change
from gateway.operations import control, offline
from gateway.operations.control import Order
from gateway.store.connect import open_store
from gateway.store.learning import events, experiments, triplets
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import requests
from gateway.store.log.imports import Imported
from gateway.views import attention
from gateway.views.route.page import route_view
from gateway.views.route.timeline import timeline
from policies.variants.tree import BASELINE, Variant
from tests.harness.live import ROUTE, Live, request


@pytest.fixture
def live(store):
    return Live(store)


def act(live, action, *arguments, **options):
    return action(live.store, live.config, ROUTE, *arguments, **options)


def promote(live, text="Be good."):
    variant = live.offer(text)
    live.until("promoted", scores=lambda text: {"feedback": text.count("good") / 2})
    return variant


def test_pause_overrides_running_conversations_and_resume_goes_on(any_store):
    live = Live(any_store)
    variant = live.offer("Be good.")
    act(live, control.pause, Order("an\nincident"))
    assert (live.events[0].kind, live.events[0].reason) == ("pause", "Paused: an incident")
    live.round(count=5)
    assert live.sent() == {BASELINE}
    assert not live.split.stands("testing", 1, variant.id)
    assert "resume" in live.standing.waiting_for
    act(live, control.resume)
    assert live.sent() == {BASELINE, variant.id}


def test_rollback_goes_back_one_release_and_then_to_the_baseline(live):
    first, second = promote(live), promote(live, "Be good, so good.")
    assert live.split.stands("serving", 1, first.id)
    assert (
        act(live, control.rollback, Order("complaints")) == "Rolled back to release 1: complaints"
    )
    assert live.sent() == {BASELINE, first.id}
    assert not live.split.stands("serving", 2, second.id)
    act(live, control.rollback)
    assert live.sent() == {BASELINE}
    with pytest.raises(CausewayError, match="nothing served"):
        act(live, control.rollback)


def test_rejecting_a_served_variant_takes_it_from_everyone(live):
    variant = promote(live)
    act(live, control.reject, variant.id, Order("off brand"))
    assert (live.sent(), live.standing.serving) == ({BASELINE}, None)
    assert not live.split.stands("serving", 1, variant.id)
    live.offer(variant.text)
    assert live.sent() == {BASELINE}


def test_rejecting_a_variant_takes_its_rules_from_everyone(live):
    root = Variant.of("Be brief.")
    bad = Variant.of("Be brief.\nBe good.", parent=root.id)
    child = Variant.of("Be good.\nBe quick.", parent=bad.id)
    clean = Variant.of("Be brief.\nBe quick.", parent=bad.id)
    merged = Variant.of("Be good.\nBe calm.\nBe brief.")
    experiment = experiments.current(live.store, ROUTE)
    with change(live.store, live.config, experiment):
        for each in (root, bad, child, clean, merged):
            experiment.tree.add(each)
    promote(live, child.text)
    act(live, control.pin, merged.id)
    assert f"({child.id}, {merged.id})" in act(live, control.reject, bad.id)
    assert live.sent() == {BASELINE}
    assert experiments.current(live.store, ROUTE).tree.having("active") == [root, clean]


def test_a_pin_keeps_the_holdout_and_outlasts_bad_outcomes(live):
    live.config = live.config.overlaid({"writer": {"model": "writer"}})
    tested, mine = live.offer("Be good."), act(live, control.add_variant, "Be mine.")
    act(live, control.pin, mine.id)
    live.round(lambda text: {"feedback": float(not text)})
    assert live.draw(1)[0].chances == pytest.approx({BASELINE: 0.05, mine.id: 0.95})
    assert live.split.expires_at is None
    act(live, control.unpin)
    assert live.sent() == {BASELINE, tested.id}


def test_a_route_that_sends_tools_shows_users_only_what_was_approved(live):
    requests.add(live.store, [request(tools=True)])
    assert act(live, publishing.mode) == "review"
    [explored], offered = live.explore("Be bold."), live.offer("Be good.")
    assert live.sent() == {BASELINE}
    assert len(live.experiment.tree.having("pending")) == 2
    act(live, control.approve, offered.id)
    assert live.sent() == {BASELINE, offered.id}
    act(live, control.set_mode, "auto")
    live.explore(explored.text)
    assert live.sent() == {BASELINE, offered.id, explored.id}


def test_the_operators_mode_beats_the_routes_which_beats_the_general_one(store):
    live = Live(store, learning={"mode": "review"}, routes={ROUTE: {"mode": "auto"}})
    variant = live.offer("Be good.")
    act(live, control.set_mode, "observe")
    assert (act(live, publishing.mode), live.sent()) == ("observe", {BASELINE})
    act(live, control.set_mode, None)
    assert (act(live, publishing.mode), live.sent()) == ("auto", {BASELINE, variant.id})


def test_an_operators_variant_is_explored_next(live):
    live.explore("One.", "Two.", "Three.")
    mine = act(live, control.add_variant, "Be mine.")
    assert live.experiment.rollout.exploration.waiting[0] == mine.id


@pytest.mark.parametrize(
    ("action", "arguments", "cause"),
    [
        (control.approve, ["v0"], "no variant 'v0'"),
        (control.unpin, [], "no pinned variant"),
        (control.set_mode, ["fast"], "not a mode"),
        (control.add_variant, [" "], "empty"),
        (control.add_variant, ["word " * 1000], "limit"),
    ],
)
def test_a_mistake_names_its_cause_and_records_nothing(live, action, arguments, cause):
    with pytest.raises(CausewayError, match=cause):
        act(live, action, *arguments)
    assert live.events == []


def test_every_command_works_on_a_data_folder(tmp_path, capsys):
    def causeway(*arguments, route=ROUTE):
        code = cli.run([*arguments, "--route", route, "--data", str(tmp_path), "--json"])
        out, err = capsys.readouterr()
        return err if code else json.loads(out)

    with open_store(Config(data=tmp_path)) as store:
        Live(store)
    (tmp_path / "variant.txt").write_text("Be brief.\n")
    variant = causeway("add-variant", "--file", str(tmp_path / "variant.txt"))["id"]
    for command in ("approve", "pin", "unpin", "pin", "rollback", "reject", "pause", "resume"):
        target = [variant] if command in ("approve", "pin", "reject") else []
        assert causeway(command, *target, "--reason", "why not")["message"].endswith(": why not")
    assert causeway("mode", "review")["message"] == "Set the mode to review."
    assert "no route is named 'shpo'" in causeway("pause", route="shpo")
    assert "can't read" in causeway("add-variant", "--file", str(tmp_path / "absent"))


def second_model(live, model="minor"):
    experiments.create(live.store, Experiment(ROUTE, model, Baseline(live.experiment.template)))
    experiment = experiments.load(live.store, ROUTE, model)
    with change(live.store, live.config, experiment):
        experiment.rollout.pinned = experiment.tree.add(Variant.of("Be minor.")).id


def test_an_action_on_several_models_says_what_it_did_to_each(live):
    promote(live)
    second_model(live)
    assert sorted(act(live, control.rollback).splitlines()) == [
        "For minor: Rolled back to the baseline.",
        "For subject: Rolled back to the baseline.",
    ]


def test_a_pin_has_no_lift_and_ending_it_is_not_held_against_the_release(live):
    live.config = live.config.overlaid({"writer": {"model": "writer"}})
    promote(live)
    assert live.standing.lift
    mine = act(live, control.add_variant, "Be mine.")
    act(live, control.pin, mine.id)
    assert (live.standing.lift, live.standing.judge_alone) == (None, False)
    act(live, control.rollback)
    assert (live.events[0].release, live.events[0].variant) == (None, mine.id)
    assert live.standing.lift


@pytest.mark.parametrize(
    ("switch", "state", "hold"), [("starved", "serving", None), ("held", "learning", "edited")]
)
def test_the_state_and_the_message_follow_whether_a_pin_is_sent(live, switch, state, hold):
    variant, experiment = promote(live), live.experiment
    with change(live.store, live.config, experiment):
        setattr(experiment.rollout, switch, True)
    said = act(live, control.pin, variant.id)
    view = route_view(live.store, live.config, ROUTE)
    assert (view.status.state, view.serving.hold) == (state, hold)
    assert ("nobody gets" in said) == (variant.id not in live.sent()) == bool(hold)


@pytest.mark.parametrize("action", [control.approve, control.pin, control.add_variant])
def test_an_adopted_variant_cannot_be_brought_back_to_be_sent_twice(live, action):
    variant, experiment = live.offer("Be good."), live.experiment
    with change(live.store, live.config, experiment):
        experiment.tree.mark(variant.id, "adopted")
    with pytest.raises(CausewayError, match="already has"):
        act(live, action, variant.text if action is control.add_variant else variant.id)


def test_a_loss_needs_a_person_until_its_own_model_or_the_whole_route_moves_on(live):
    def needed():
        return [matter.model for matter in attention.matters(live.store, live.config)]

    events.record(live.store, ROUTE, "subject", "withdrawn", "It did harm.")
    events.record(live.store, ROUTE, "minor", "promoted", "It won.")
    assert needed() == ["subject"]
    assert [e.kind for e in timeline(live.store, ROUTE, "minor", 0).milestones] == ["promoted"]
    act(live, control.pause)
    assert needed() == []


def test_an_import_with_another_baseline_ends_the_test_of_the_old_one(live):
    live.offer("Be good.")
    act(live, offline.import_triplets, [Imported("Hi", "You sell hats.", 1.0)], "You sell hats.")
    assert (live.experiment.template.text, live.standing.challenger) == ("You sell hats.", None)
    assert len(triplets.imported(live.store, live.experiment)) == 1
