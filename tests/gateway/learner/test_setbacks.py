"""Learning goes on, or says why it can't, when rows, money, the writer or the scorer fail it."""

import re
from contextlib import suppress

import pytest
from aiohttp import web

from gateway.experiments.editing import change
from gateway.learner import edits
from gateway.learner.comparison import planning
from gateway.learner.jobs import Worker
from gateway.llm.ledger import BudgetSpent, Ledger
from gateway.operations import control, offline
from gateway.scoring import live
from gateway.store.learning import experiments, runs
from gateway.store.log import requests
from gateway.views import status
from policies.routes.templates import Template
from policies.variants.release import Release
from policies.variants.tree import Variant
from tests.gateway.learner import conftest
from tests.gateway.learner.cycle.test_refit import cycle
from tests.harness import system_of
from tests.harness.records import request

FOUR_CENTS_A_CALL = {"models": {"chat": {"input_usd": 2000, "output_usd": 0}}}


def set_up(shop, **settings):
    shop.config = shop.config.overlaid(settings)


def drain(shop, usd=None, kind="fit"):
    """Spend all that a job of this kind may."""
    run = runs.enqueue(shop.store, "shop", "chat", kind)
    ledger = Ledger(shop.store, shop.config)
    with suppress(BudgetSpent):
        while True:
            ledger.charge(run, "subject", "chat", usd)
    runs.finish(shop.store, run.id)


def test_an_upgrade_that_lacked_the_old_models_rows_runs_on_the_new_ones(shop):
    shop.log(["o1"] * 15, "old", reference=True)
    shop.look()
    shop.log(["n1"] * 80, "new", reference=True)
    shop.look()
    shop.work()
    runs.hasten(shop.store)
    shop.work()
    assert [run.status for run in shop.runs()] == ["done"]
    assert shop.experiment("new").rollout.challenger


def test_a_model_and_a_prompt_that_change_together_are_optimized_together(shop, monkeypatch):
    shop.log(["o1"] * 80, "old", reference=True)
    shop.look()
    monkeypatch.setattr(conftest, "BASELINE", edited := f"{conftest.BASELINE} Use digits.")
    shop.log(["n1"] * 80, "new", reference=True)
    shop.look()
    shop.work()
    assert {system_of(body) for body in shop.upstream.calls_to("new")} == {edited}
    assert shop.runs()[0].result["verdict"] == "nothing_better"


def test_a_cycle_leaves_dollars_for_admitting_its_release(shop):
    set_up(shop, **FOUR_CENTS_A_CALL, learning={"pool": 4})
    shop.log(["v1"] * 200, reference=True)
    cycle(shop)
    assert shop.experiment().rollout.challenger


def test_an_upgrade_waits_for_tomorrows_dollars(shop):
    set_up(shop, learning={"daily_usd": 1})
    shop.log(["v1"] * 80, reference=True)
    shop.look()
    drain(shop, usd=0.05, kind="compare")
    shop.log(["v2"] * 25, reference=True)
    shop.look()
    shop.work()
    assert "after midnight" in status.routes(shop.store, shop.config)[0].waiting_for
    assert [run.status for run in shop.runs()] == ["queued"]


def test_the_check_after_an_edit_is_made_though_learning_has_spent_its_calls(shop):
    set_up(shop, judge={"model": "judge"}, routes={"shop": {"score": "exact"}})
    set_up(shop, learning={"daily_calls": 240})
    shop.upstream.answer = lambda body: (
        "<conflict>none</conflict>" if body["model"] == "judge" else shop.answer(body)
    )
    shop.log(["v1"] * 80, reference=True)
    shop.serve("Reply in digits.")
    drain(shop)
    with change(shop.store, shop.config, experiment := shop.experiment()):
        edited = Template.literal(f"{conftest.BASELINE} Thanks.")
        edits.follow(shop.store, shop.config, experiment, edited)
    shop.work()
    assert "scored 1.00 against 0.00" in shop.runs("recheck")[0].result["summary"]
    assert not shop.experiment().rollout.held


def test_a_comparison_is_not_held_to_the_share_that_its_searches_used(shop):
    shop.configure(daily_calls=500)
    shop.log(["v1"] * 120, reference=True)
    for route in "abcde":
        run = runs.enqueue(shop.store, route, "chat", "fit")
        Ledger(shop.store, shop.config).charge(run, "subject", "chat", None)
        runs.finish(shop.store, run.id)
    planning.request(shop.store, shop.experiment(), planning.Parameters(["next"], budget=46))
    shop.work()
    assert shop.runs("compare")[0].result["conclusion"].startswith("Move to next")


def test_a_writer_that_rejects_the_evidence_does_not_end_the_cycle(shop):
    def answer(body):
        if body["model"] == "writer" and "Hm," in str(body):
            return web.json_response({"error": {"message": "too long"}}, status=400)
        return shop.answer(body)

    shop.configure(pool=2, cycle_replays=120)
    shop.log(["v1"] * 80, reference=True)
    shop.upstream.answer = answer
    run = runs.enqueue(shop.store, "shop", "chat", "fit", params={"search": True})
    Worker(shop.store, shop.config).work()
    assert runs.load(shop.store, run.id).status == "done"
    assert "too long" in shop.experiment().cycle.waiting_for


def test_a_cycle_whose_replays_cannot_be_scored_fails_and_names_the_cause(shop):
    set_up(shop, judge={"model": "judge"}, learning={"pool": 2, "cycle_replays": 24})
    shop.upstream.answer = lambda body: "Hm." if body["model"] == "judge" else shop.answer(body)
    shop.log(["v1"] * 60, score=1.0)
    assert "the scorer gave no outcome" in cycle(shop).error


def test_pausing_stops_a_cycle_at_the_end_of_its_round(shop):
    def answer(body):
        control.pause(shop.store, shop.config, "shop")
        return shop.answer(body)

    shop.configure(pool=4, concurrency=1)
    shop.log(["v1"] * 120, reference=True)
    shop.upstream.answer = lambda body: (answer if body["model"] == "chat" else shop.answer)(body)
    run = cycle(shop)
    assert ("paused" in run.error, run.subject_calls) == (True, 60)


@pytest.mark.parametrize(("throttled", "outcomes"), [("chat", []), ("far", [1.0] * 5)])
def test_the_judge_yields_only_to_its_own_server_and_loses_no_reply(shop, throttled, outcomes):
    far = {"url": "http://127.0.0.1:1/v1", "models": ["far"]}
    set_up(shop, judge={"model": "judge"}, routes={"shop": {"judge_share": 1}})
    set_up(shop, upstreams={"far": far})
    shop.upstream.answer = lambda _: "<score>1</score>"
    shop.log(["v1"] * 5, reply="1001")
    refused = request("x", route="other", model=throttled, status=429, ended="upstream_error")
    requests.add(shop.store, [refused])
    live.score_live(shop.store, shop.config, "shop")
    assert [row["outcome"] for row in shop.store.query("SELECT outcome FROM outcomes")] == outcomes


@pytest.mark.parametrize(("deck", "best"), [(["Reply in digits."], "digits"), ([], "Fitted")])
def test_the_best_prompt_is_the_fits_unless_a_later_search_has_won(shop, deck, best):
    shop.log(["v1"] * 120, reference=True)
    with change(shop.store, shop.config, experiment := shop.experiment()):
        fitted = Release.fixed("shop", "chat", experiment.tree.add(Variant.of("Fitted.")))
        experiment.cycle.latest_fit = experiments.save_release(
            shop.store, experiment, fitted
        ).number
    shop.deck = deck
    runs.enqueue(shop.store, "shop", "chat", "budgetapo")
    shop.work()
    runs.enqueue(shop.store, "shop", "chat", "fit")
    assert best in offline.best_prompt(shop.store, "shop")[0]

    with change(shop.store, shop.config, experiment):
        edited = Template.literal(f"{conftest.BASELINE} Thanks.")
        edits.follow(shop.store, shop.config, experiment, edited)
    assert re.search(f"Thanks.*{best}", offline.best_prompt(shop.store, "shop")[0], re.DOTALL)


def test_a_run_whose_process_has_ended_is_not_shown_as_under_way(shop):
    shop.log(["v1"])
    runs.enqueue(shop.store, "shop", "chat", "fit")
    runs.report_progress(shop.store, runs.claim(shop.store, "holder/1").id, "fitting")
    assert status.routes(shop.store, shop.config)[0].doing == "fitting"
    shop.store.execute("UPDATE jobs SET leased_until = 1")
    assert status.routes(shop.store, shop.config)[0].doing == ""


def test_a_winner_that_is_served_before_any_fit_is_exported_and_suggested(shop):
    shop.log(["v1"] * 3)
    shop.serve("Reply in digits.")
    prompt, caveat = offline.best_prompt(shop.store, "shop")
    assert (prompt.endswith("Reply in digits."), caveat) == (True, "")
    assert offline.suggest(shop.store, "shop", ["Add 1 to 2"])[0].prompt == prompt
