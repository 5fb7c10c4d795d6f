"""The whole loop, driven by the real SDK against a simulated upstream."""

from itertools import islice

import pytest

from tests.harness import Gateway, eventually
from tests.harness.shop import Shop, questions

LEARNING = """
[learning]
refit_every = "1s"
daily_calls = 6000
calls_per_minute = 100000
pool = 6
cycle_replays = 200
upgrade_budget = 100
"""


def play(gateway, asked, count):
    """Send traffic with references. Returns the share of right answers."""
    right = 0
    for query, reference in islice(asked, count):
        reply = gateway.ask(query, route="shop").parse()
        gateway.feedback(id=reply.id, reference=reference)
        right += reply.choices[0].message.content == reference
    return right / count


@pytest.mark.slow
def test_traffic_goes_in_and_better_prompts_come_out_across_a_model_change(tmp_path, upstream):
    shop, asked = Shop(upstream), questions(seed=1)
    with Gateway(tmp_path, upstream.url, LEARNING, ["--writer", "writer"]) as gateway:

        def serving(version):
            play(gateway, asked, 40)
            gateway.rest()
            status = gateway.status("shop")
            return (status["state"], status["model_version"]) == ("serving", version)

        assert play(gateway, asked, 20) == 0
        eventually(lambda: serving("shop-2025"), patience=400)
        # No one prompt suits both kinds of query, so anything above a half is a choice by query.
        eventually(lambda: play(gateway, asked, 60) > 0.8, patience=400)
        assert not gateway.sql("SELECT id FROM runs WHERE kind = 'budgetapo'")

        shop.switch_to("shop-2026")
        eventually(lambda: serving("shop-2026"), patience=400)
        assert play(gateway, asked, 100) > 0.7

        [upgrade] = gateway.sql("SELECT * FROM runs WHERE kind = 'budgetapo'")
        assert (upgrade["status"], upgrade["model_version"]) == ("done", "shop-2026")
        assert 0 < upgrade["subject_calls"] <= 100
        sources = gateway.sql("SELECT DISTINCT source FROM triplets ORDER BY source")
        assert sources == [{"source": "live"}, {"source": "replay"}]
        assert gateway.sql(
            "SELECT id FROM requests WHERE variant = 'baseline' AND propensity < 0.2"
        )


@pytest.mark.slow
def test_without_a_writer_nothing_is_spent_and_status_says_why(tmp_path, upstream):
    Shop(upstream)
    with Gateway(tmp_path, upstream.url, LEARNING) as gateway:
        gateway.ask("What is 1 and 1?", route="shop")
        waiting_for = eventually(lambda: gateway.status("shop"))["waiting_for"]
        assert "a writer" in waiting_for
        assert "outcomes" in waiting_for

        play(gateway, questions(seed=2), 30)
        assert gateway.run("learn", "--route", "shop").returncode == 0
        status = gateway.status("shop")
        assert (status["state"], status["spend"]["calls"]) == ("observing", 0)
        assert "outcomes" not in status["waiting_for"]
        assert len(upstream.received) == 31


@pytest.mark.slow
def test_commands_use_a_running_gateways_models_and_a_clients_own_ids(tmp_path, upstream):
    Shop(upstream)
    url, flags = f"{upstream.url}?key=hidden", ["--writer", "writer"]
    with Gateway(tmp_path, url, flags=flags) as gateway:
        gateway.client = gateway.client.with_options(default_headers={"x-client-request-id": "t1"})
        play(gateway, questions(seed=6), 60)
        price = gateway.json("compare", "--route", "shop", "--model", "next", "--dry-run")
        assert (price["measure"], price["unsearched"]) == ("quality", None)
        assert "hidden" not in (tmp_path / "causeway-data/llms.json").read_text()
        assert gateway.run("request", "t1").returncode == 0
        assert gateway.json("forget", "--request", "t1")["requests"] == 60


def test_the_daily_cap_holds_across_a_restart(tmp_path, upstream):
    Shop(upstream)
    config = '[learning]\nrefit_every = "6h"\ndaily_calls = 16\ncalls_per_minute = 100000'
    gateway = Gateway(tmp_path, upstream.url, config, ["--writer", "writer"])
    with gateway:
        play(gateway, questions(seed=3), 40)
        for _ in range(2):
            assert gateway.run("learn", "--route", "shop").returncode == 0
            gateway.stop()
            gateway.start()
        assert 0 < len(upstream.received) - 40 == gateway.status("shop")["spend"]["calls"] <= 16
