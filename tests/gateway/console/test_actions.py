import pytest
from starlette.testclient import TestClient

from benchmarks.console.scene import MODEL
from gateway.console.rendering import LARGEST_FORM, link
from gateway.experiments.editing import change
from gateway.store.learning import events, experiments, runs, splits
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import filtering, pages
from gateway.views.stamps import route_state


def act(console, action, scene, variant=None, **fields):
    seen = route_state(scene.store, scene.config, scene.support, MODEL).stamp(action, variant)
    where = {"name": scene.support, "model": MODEL, "variant": variant, "seen": seen}
    return console.post(link("/control", action=action, **where), data=fields)


def arms(scene):
    return {share.arm for share in splits.load(scene.store, scene.support, MODEL).shares}


def test_each_button_changes_what_the_proxy_is_told(console, scene):
    variant = scene.variants[0].id
    assert arms(scene) == {"holdout", "serving"}
    for action, fields, expected in [
        ("pause", {}, set()),
        ("resume", {}, {"holdout", "serving"}),
        ("mode", {"mode": "observe"}, set()),
        ("mode", {"mode": ""}, {"holdout", "serving"}),
        ("pin", {}, {"holdout", "pinned"}),
        ("unpin", {}, {"holdout", "serving"}),
        ("rollback", {"to_baseline": "true"}, {"holdout"}),
    ]:
        response = act(console, action, scene, variant if action == "pin" else None, **fields)
        assert 'role="status"' in response.text
        assert arms(scene) == expected, action


def test_a_post_that_names_no_state_is_refused(console, scene):
    response = console.post(link("/control", action="rollback", name=scene.support, model=MODEL))
    assert (response.status_code, arms(scene)) == (409, {"holdout", "serving"})


def test_a_rejection_bars_the_variant_and_keeps_its_reason(console, scene):
    variant = scene.variants[1].id
    act(console, "reject", scene, variant, reason="too curt")
    assert variant in splits.load(scene.store, scene.support, MODEL).barred
    assert events.recent(scene.store, scene.support)[0].reason.endswith("too curt")


def test_an_added_variant_has_the_line_breaks_that_were_typed(console, scene):
    act(console, "add_variant", scene, text="Be brief.\r\nBe kind.")
    tree = experiments.load(scene.store, scene.support, MODEL).tree
    assert "Be brief.\nBe kind." in [variant.text for variant in tree]


def test_a_rating_and_a_correct_answer_become_outcomes(console, scene):
    [request] = filtering.matching(scene.store, filtering.Filter(route=scene.titles), 1).requests

    def rated(**fields):
        assert "feedback is recorded" in console.post(f"/rate?id={request.id}", data=fields).text
        return {each.scorer: each.outcome for each in pages.outcomes(scene.store, request.id)}

    assert rated(score="0") == {"feedback": 0}
    assert list(rated(reference=request.reply).values()) == [1]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"score=2", 400),
        (b"score=nan", 400),
        (b"reference=+", 400),
        (b"reference=%ff", 400),
        (b"reference=" + b"a" * 20_001, 400),
        (b"a=1&" * 30, 400),
        (b"a" * (LARGEST_FORM + 1), 413),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_rating_is_refused(console, scene, body, code):
    [request] = filtering.matching(scene.store, filtering.Filter(), 1).requests
    assert console.post(f"/rate?id={request.id}", content=body).status_code == code
    assert pages.feedback(scene.store, request.id) == []


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({"sec-fetch-site": "same-origin", "origin": "https://front.example"}, True),
        ({"origin": "http://testserver"}, True),
        ({"sec-fetch-site": "cross-site", "origin": "http://testserver"}, False),
        ({"sec-fetch-site": "same-site"}, False),
        ({"origin": "http://testserver:8080"}, False),
        ({"origin": "http://testserver.example"}, False),
        ({"origin": "null"}, False),
        ({}, False),
    ],
)
def test_only_the_consoles_own_pages_may_post(app, scene, headers, allowed):
    response = act(TestClient(app, headers=headers), "pause", scene)
    assert response.status_code == (200 if allowed else 403)
    assert splits.switches(scene.store, scene.support).paused == allowed
    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_a_minor_model_is_compared_with_the_busiest(console, scene):
    template = experiments.load(scene.store, scene.support, MODEL).template
    experiments.create(scene.store, Experiment(scene.support, "minor", Baseline(template)))
    console.post(link("/compare", name=scene.support, model="minor", models=MODEL))
    run = runs.recent(scene.store, scene.support, "price")[0]
    assert (run.model, run.params["models"]) == ("minor", [MODEL])


def test_an_adopted_variant_is_shown_with_no_button(console, scene, config):
    variant, experiment = scene.variants[1].id, experiments.load(scene.store, scene.support, MODEL)
    with change(scene.store, config, experiment):
        experiment.tree.mark(variant, "adopted")
    page = console.get(link("/route", name=scene.support)).text
    assert (f'id="{variant}"' in page, f'"Pin {variant}"' in page) == (True, False)
