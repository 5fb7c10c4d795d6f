import pytest

from gateway.experiments.editing import change
from gateway.learner import edits, schedule
from gateway.operations import control
from gateway.store.learning import events, traces
from gateway.store.log import traffic
from gateway.views.standing import standing
from policies.routes.templates import SETTLED, Template
from tests.harness import Gateway, eventually
from tests.harness.shop import Shop, questions

BASELINE = "You add numbers for a shop."
SMALL = f"{BASELINE} Be kind."


@pytest.fixture
def edit(shop):
    """Edits the baseline of a serving route, and returns what its history then says."""
    shop.log(["v1"] * 80, reference=True)
    shop.serve("Reply in digits.")

    def edited(text):
        experiment = shop.experiment()
        with change(shop.store, shop.config, experiment):
            edits.follow(shop.store, shop.config, experiment, Template.literal(text))
        shop.work()
        return " ".join(event.reason for event in events.recent(shop.store, "shop"))

    return edited


def test_a_small_edit_keeps_the_release_with_a_wider_holdout_and_replays_check_it(shop, edit):
    assert "The edit is small. Release 1 stays.\n“Be kind.” was added." in edit(SMALL)
    shares = {share.arm: share.fraction for share in shop.experiment().rollout.shares}
    assert shares == pytest.approx({"holdout": 0.24, "serving": 0.76})
    assert "scored 1.00 against 0.00" in shop.runs("recheck")[0].result["summary"]


def test_an_erasure_takes_the_quoted_words_out_of_the_history(shop, edit):
    edit(SMALL)
    traces.prune_words(shop.store, "shop")
    [event] = events.of_kinds(shop.store, "shop", ["baseline_changed"])
    assert event.reason.endswith("Release 1 stays.")


def test_a_route_says_that_its_replays_found_no_gain_after_an_edit(shop, edit):
    shop.magic = "kind"
    edit(SMALL)
    warning = standing(shop.store, shop.config, shop.experiment()).warnings[-1]
    assert "no gain since the edit" in warning
    assert "1.00 against 1.00" in warning


def test_replays_withdraw_a_release_that_the_edit_has_made_harmful(shop, edit):
    def contrary(body):
        total = int(body["messages"][-1]["content"].split()[-1]) + 1
        return "no" if "digits" in body["messages"][0]["content"] else str(total)

    shop.upstream.answer = contrary
    assert "withdrawn: with the edited baseline" in edit(SMALL)
    assert shop.experiment().rollout.serving is None


@pytest.mark.parametrize(
    ("text", "settings", "why"),
    [
        ("Translate every message into French, and keep its tone. " * 9, {}, "a large one"),
        (SMALL, {"routes": {"shop": {"on_edit": "restart"}}}, "set to restart"),
        (SMALL, {"judge": {"model": "judge"}}, "conflicts with the new text (It says words"),
    ],
)
def test_a_route_starts_over_and_says_why(shop, edit, text, settings, why):
    shop.config = shop.config.overlaid(settings)
    shop.upstream.answer = lambda _: "<conflict>It says words.</conflict>"
    assert why in edit(text)
    assert shop.experiment().rollout.serving is None


@pytest.mark.parametrize("obstacle", ["paused", "no calls left"])
def test_a_release_waits_for_the_judge_and_is_not_lost(shop, edit, obstacle):
    settings = {"judge": {"model": "judge"}, "routes": {"shop": {"score": "exact"}}}
    free = shop.config = shop.config.overlaid(settings | {"learning": {"refit_every": 0.001}})
    shop.upstream.answer = lambda body: (
        "<conflict>none</conflict>" if body["model"] == "judge" else shop.answer(body)
    )
    if obstacle == "paused":
        control.pause(shop.store, free, "shop")
    else:
        shop.config = free.overlaid({"learning": {"daily_calls": 0}})
    edit(SMALL)
    assert shop.experiment().rollout.held

    shop.config = free
    if obstacle == "paused":
        control.resume(shop.store, free, "shop")
    schedule.queue_if_due(shop.store, free, traffic.routes(shop.store)[0], shop.experiment())
    shop.work()
    assert [share.arm for share in shop.experiment().rollout.shares] == ["holdout", "serving"]


def test_a_variant_that_the_team_pastes_in_is_no_longer_appended(shop, edit):
    assert "own prompt, and so is its gain" in edit(f"{BASELINE}\n\nReply in digits.")
    experiment = shop.experiment()
    assert ([v.status for v in experiment.tree], experiment.rollout.at_risk) == (["adopted"], False)


@pytest.mark.slow
def test_a_serving_route_keeps_its_score_after_an_edit_with_no_new_feedback(tmp_path, upstream):
    Shop(upstream, ["Use digits and geography.", "Be warm."])
    asked = questions(seed=5)
    config = 'learning = { refit_every = "6h", calls_per_minute = 100000, upgrade_budget = 46 }'
    with Gateway(tmp_path, upstream.url, config, ["--writer", "writer"]) as gateway:

        def play(count, prompt=BASELINE, rated=True):
            right = 0
            for _, (query, reference) in zip(range(count), asked, strict=False):
                reply = gateway.ask(query, prompt, route="shop").parse()
                right += reply.choices[0].message.content == reference
                if rated:
                    gateway.feedback(id=reply.id, reference=reference)
            return right / count

        play(80)
        assert gateway.json("optimize", "--route", "shop")["report"]["verdict"] == "admitted"
        before = eventually(lambda: (score := play(60)) > 0.85 and score)
        after = []

        def play_edited(count):
            after.extend(play(1, SMALL, rated=False) for _ in range(count))
            return any(after)

        # Traffic is a trickle until the edit is taken in, so the machine's speed counts for little.
        play_edited(SETTLED)
        eventually(lambda: play_edited(1))
        play_edited(600 - len(after))
        assert sum(after) / 600 >= 0.6 * before
