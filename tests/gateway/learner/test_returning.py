"""What went away comes back: a model version after its standby, or the right time."""

import pytest

from gateway.learner.main import Patrol
from gateway.operations import control
from gateway.store.learning import runs
from policies.variants.tree import Variant


def shares(shop):
    return {share.arm: share.fraction for share in shop.experiment().rollout.shares}


@pytest.fixture
def on_standby(shop):
    shop.log(["usual"] * 200)
    shop.look()
    shop.serve("Reply in digits.")
    shop.log(["standby"] * 30)
    shop.look()
    assert (shares(shop), len(shop.runs())) == ({"holdout": 1}, 1)
    return shop


def test_a_version_that_is_back_resumes_its_release_under_a_closer_watch(on_standby):
    shop = on_standby
    shop.log(["usual"] * 10)
    shop.look()
    assert shares(shop) == pytest.approx({"holdout": 0.0975, "serving": 0.9025})
    assert (shop.experiment().model_version, shop.runs()) == ("usual", [])


def test_what_was_rejected_meanwhile_is_not_resumed(on_standby):
    shop = on_standby
    control.reject(shop.store, shop.config, "shop", Variant.of("Reply in digits.").id)
    shop.log(["usual"] * 10)
    shop.look()
    assert (shares(shop), shop.experiment().rollout.serving) == ({"holdout": 1}, None)


def test_cycles_and_detection_go_on_after_the_clock_was_ahead(shop, clock):
    def cycles_after(served):
        shop.log(served, score=1.0)
        patrol.go_round()
        while run := runs.claim(shop.store, "holder"):
            runs.finish(shop.store, run.id)
        return len(shop.runs("fit"))

    shop.configure(refit_every=1e-6)
    patrol = Patrol(shop.store, shop.config)
    assert cycles_after(["v1"] * 30) == 1
    clock.ahead = 86_400
    assert cycles_after(["v1"] * 30) == 2
    runs.enqueue(shop.store, "shop", "chat", "probe")
    runs.claim(shop.store, "a learner that died")
    clock.ahead = 0

    cycles_after(["v1"] * 5)
    assert cycles_after(["v1"] * 5) > 2
    cycles_after(["v2"] * 30)
    assert [run.status for run in shop.runs()] == ["done"]
