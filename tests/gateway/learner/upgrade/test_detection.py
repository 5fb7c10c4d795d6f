import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from gateway.learner.upgrade import detection
from gateway.store.learning import events
from tests.harness import Gateway, eventually


def test_a_new_served_name_starts_one_run_and_returns_to_the_baseline(any_shop):
    shop = any_shop
    shop.log(["v1"] * 30)
    shop.look()
    shop.serve("Reply in digits.")

    shop.log(["v2"] * 19)
    shop.look()
    assert (shop.experiment().model_version, shop.runs()) == ("v1", [])
    for _ in range(3):
        shop.log(["v2"] * 10)
        shop.look()

    [run] = shop.runs()
    assert (run.model_version, run.params["old_version"], run.params["old_release"]) == (
        "v2",
        "v1",
        1,
    )
    assert shop.experiment().model_version == "v2"
    assert not shop.experiment().rollout.at_risk
    assert [event.kind for event in events.recent(shop.store, "shop")].count("upgrade") == 1


def test_two_learners_that_see_a_change_at_once_start_one_run(shop):
    shop.log(["v1"] * 30 + ["v2"] * 30)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: shop.look(), range(4)))
    assert len(shop.runs()) == 1


def test_a_gradual_rollout_starts_one_run(shop):
    rng = random.Random(0)
    for share in (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1, 1):
        shop.log(rng.choices(["v1", "v2"], [1 - share, share], k=40))
        shop.look()
    assert [run.model_version for run in shop.runs()] == ["v2"]


def test_stray_fallbacks_and_errors_start_none(shop):
    shop.log(["fallback"])
    shop.look()
    shop.log(["v1"] * 30 + ["fallback"] * 8)
    shop.log(["error"] * 30, status=503)
    shop.log([None] * 30)
    shop.look()
    assert (shop.experiment().model_version, shop.runs()) == ("v1", [])


def test_two_models_side_by_side_start_none(shop):
    for _ in range(8):
        shop.log(["large-1"] * 6, "large")
        shop.log(["small-1"] * 14, "small")
        shop.look()
    assert shop.runs() == []
    assert shop.experiment("large").model_version == "large-1"


def test_a_client_that_asks_for_another_model_starts_one_run_and_none_for_going_back(shop):
    for model in ("old", "new", "old", "new"):
        shop.log([f"{model}-1"] * 200, model)
        shop.look()
        assert shop.experiment(model).detector.primary

    [run] = shop.runs()
    assert (run.model, run.model_version, run.params["source"]) == ("new", "new-1", "old")


def test_a_provider_that_flaps_gets_one_run_for_each_version(shop):
    shop.deck = []
    shop.log(["v1"] * 60, reference=True)
    for version in ("v2", "v1", "v2", "v1"):
        shop.upstream.versions["chat"] = version
        shop.look()
        shop.log([version] * 200)
        shop.look()
        shop.work()
    assert [run.model_version for run in shop.runs()] == ["v2", "v1"]


def test_an_operator_can_declare_a_change(shop):
    shop.log(["chat"] * 30)
    shop.serve("Reply in digits.")

    run = detection.declare(shop.store, shop.config, "shop", "chat", "new weights")

    assert shop.runs() == [run]
    assert shop.experiment().rollout.serving is None


def probe(shop):
    shop.look()
    shop.work()
    return shop.runs("probe")[-1]


def test_probes_catch_a_swap_behind_an_echoed_name_once(any_shop):
    shop = any_shop
    shop.configure(refit_every=1e-6, probes=8)
    shop.log(["chat"] * 30)
    shop.serve("Reply in digits.")
    assert [probe(shop).subject_calls for _ in range(2)] == [24, 8]
    assert shop.runs() == []

    shop.magic = "figures"
    assert probe(shop).subject_calls == 16
    shop.serve("Reply in figures.")
    probe(shop), probe(shop)

    [run] = shop.runs()
    assert "answered differently" in run.reason


def test_probes_wait_for_calls_to_spare(shop):
    shop.configure(refit_every=1e-6, probes=8, daily_calls=128)
    shop.log(["chat"] * 30)
    shop.serve("Reply in digits.")
    assert [probe(shop).subject_calls for _ in range(4)] == [24, 8, 8, 0]


def test_no_probe_is_sent_where_the_name_would_show_a_change(shop):
    shop.configure(refit_every=1e-6)
    shop.log(["chat-2026-01"] * 30)
    shop.look()
    shop.serve("Reply in digits.")
    shop.look()
    assert shop.runs("probe") == []


@pytest.mark.parametrize("served", ["vendor/chat", "models/chat", "chat:latest"])
def test_an_echo_with_a_prefix_or_a_default_tag_is_still_probed(shop, served):
    shop.configure(refit_every=1e-6, probes=8)
    shop.log([served] * 30)
    shop.look()
    shop.serve("Reply in digits.")
    assert probe(shop).subject_calls == 24


def rate_holdout(shop, score):
    shop.log(["chat"] * 100, score=score, arm="holdout")
    shop.look()


def test_drift_in_the_holdout_is_a_change_where_no_probe_may_be_sent(any_shop):
    shop = any_shop
    shop.configure(writer=None, refit_every=1e-6)
    shop.log(["chat"] * 10)
    shop.serve("Reply in digits.")
    rate_holdout(shop, 0.9)
    rate_holdout(shop, 0.85)
    assert shop.runs() == []

    rate_holdout(shop, 0.4)
    rate_holdout(shop, 0.4)

    [run] = shop.runs()
    assert "moved from 0.8" in run.reason
    assert shop.upstream.received == []


def test_drift_from_a_new_mix_of_queries_only_brings_the_probes_forward(shop):
    shop.configure(refit_every=1e-6, probe_every="6h", probes=8)
    shop.log(["chat"] * 30)
    shop.serve("Reply in digits.")
    probe(shop)
    rate_holdout(shop, 0.9)
    rate_holdout(shop, 0.4)
    shop.work()

    assert [run.subject_calls for run in shop.runs("probe")] == [24, 8]
    assert shop.runs() == []


def test_a_real_gateway_follows_azures_header_through_rotating_fingerprints_and_a_restart(
    tmp_path, upstream
):
    served = ["2026-01"]

    def azure(_):
        reply = {
            "model": "subject",
            "system_fingerprint": f"fp_{len(upstream.received) // 25}",
            "choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}],
        }
        return web.json_response(reply, headers={"x-ms-served-model": served[0]})

    def traffic(version):
        served[0] = version
        for number in range(50):
            gateway.ask(f"query {number}", route="shop")
        eventually(lambda: gateway.status("shop")["model_version"] == version)

    upstream.answer = azure
    with Gateway(tmp_path, upstream.url) as gateway:
        traffic("2026-01")
        traffic("2026-06")
        gateway.stop()
        gateway.start()
        traffic("2026-06")
        traffic("2026-09")
        sql = "SELECT model_version FROM jobs WHERE kind = 'budgetapo' ORDER BY created_at"
        assert [row["model_version"] for row in gateway.sql(sql)] == ["2026-06", "2026-09"]
