import time

import msgspec
import pytest
from aiohttp import web

from gateway.experiments.editing import change
from gateway.learner import edits, jobs
from gateway.learner.steps.job import Job, LeaseLost
from gateway.learner.upgrade import detection, optimization
from gateway.learner.upgrade.report import UpgradeReport
from gateway.llm.ledger import Ledger
from gateway.operations import offline, rehearsal
from gateway.store.learning import events, experiments, runs
from gateway.store.learning.ledger import standing_run
from policies.routes.templates import Template
from reward.triplets import is_test_query
from tests.harness import query_of


def report_of(run):
    return msgspec.convert(run.result, UpgradeReport)


def switch(shop, *, queries=100, serving=None):
    """Learn on v1, and have the provider move to v2."""
    shop.log(["v1"] * queries, reference=True)
    shop.log(["v1"] * 10)
    shop.look()
    if serving:
        shop.serve(serving)
    shop.upstream.versions["chat"] = "v2"
    shop.log(["v2"] * 20)
    shop.look()


def finished(shop):
    shop.work()
    run = shop.runs()[-1]
    return run, report_of(run)


@pytest.mark.parametrize("optimizer", ["racing", "paper"])
def test_an_upgrade_checks_the_old_prompt_searches_and_tests_on_unseen_queries(shop, optimizer):
    shop.configure(optimizer=optimizer, upgrade_budget=110)
    switch(shop, serving="Reply in words.")

    run, report = finished(shop)

    [test] = shop.runs("admit")
    sent = [query_of(body) for body in shop.upstream.calls_to("chat")]
    assert (run.status, run.model_version, report.old_version) == ("done", "v2", "v1")
    assert run.subject_calls <= 110
    assert len(sent) == run.subject_calls + test.subject_calls
    assert (
        list(map(is_test_query, sent)) == [False] * run.subject_calls + [True] * test.subject_calls
    )
    assert [each.role for each in report.candidates][:3] == ["baseline", "old", "written"]
    assert [each.text for each in report.candidates if each.kept] == ["Reply in digits."]
    assert (report.verdict, report.before, report.after) == ("admitted", 0, 1)
    assert shop.experiment().rollout.challenger == report.release
    assert events.recent(shop.store, "shop")[0].reason == report.conclusion


def test_an_old_prompt_that_still_wins_goes_back_into_testing(any_shop):
    switch(any_shop, serving="Answer in digits.")

    _, report = finished(any_shop)

    assert [(each.role, each.kept) for each in report.candidates] == [
        ("baseline", False),
        ("old", True),
    ]
    assert report.verdict == "admitted"


def test_finding_nothing_is_said_plainly(shop):
    shop.deck = ["Be polite.", "Be warm."]
    switch(shop)

    run, report = finished(shop)

    assert (run.status, report.verdict) == ("done", "nothing_better")
    assert report.conclusion.startswith("Nothing better than the baseline was found")
    assert not shop.experiment().rollout.at_risk


def test_a_winner_that_fails_on_unseen_queries_is_not_offered(shop):
    shop.upstream.answer = lambda body: (
        "no" if body["model"] == "chat" and is_test_query(query_of(body)) else shop.answer(body)
    )
    switch(shop)

    _, report = finished(shop)

    assert (report.verdict, report.after) == ("not_confirmed", 0)
    assert shop.experiment().rollout.challenger is None


def test_a_small_route_lends_its_search_no_test_query_and_exports_no_unconfirmed_winner(shop):
    shop.upstream.answer = lambda body: (
        "no" if body["model"] == "chat" and is_test_query(query_of(body)) else shop.answer(body)
    )
    switch(shop, queries=32)

    run, report = finished(shop)

    searched = shop.upstream.calls_to("chat")[: run.subject_calls]
    assert not any(is_test_query(query_of(body)) for body in searched)
    assert (report.verdict, "digits" in report.prompt) == ("not_confirmed", True)
    prompt, caveat = offline.best_prompt(shop.store, "shop")
    assert (prompt, report.conclusion in caveat) == (report.baseline, True)


def test_refused_and_rejected_candidates_cost_no_subject_call(shop):
    shop.deck = ["digits " * 1000, "Use digits.", "Be warm."]
    switch(shop, serving="Use digits.")
    [old] = shop.experiment().tree
    with experiments.edit(shop.store, "shop", "chat") as experiment:
        experiment.tree.mark(old.id, "rejected")

    _, report = finished(shop)

    assert [each.text for each in report.candidates] == ["", "Be warm."]
    assert len(report.refused) == 1


def test_in_review_the_winner_waits_for_approval(shop):
    shop.configure(mode="review")
    switch(shop)

    _, report = finished(shop)

    assert "waits for approval" in report.conclusion
    assert [variant.status for variant in shop.experiment().tree] == ["pending"]
    assert not shop.experiment().rollout.at_risk


@pytest.mark.parametrize(
    ("settings", "queries", "cause"),
    [
        ({"writer": None}, 60, "a writer"),
        ({"mode": "observe"}, 60, "only observed"),
        ({"daily_calls": 59}, 60, "daily_calls = 59"),
    ],
)
def test_a_run_that_cannot_start_says_why_and_makes_no_call(shop, settings, queries, cause):
    shop.configure(**settings)
    switch(shop, queries=queries)

    run, report = finished(shop)

    assert (run.status, report.verdict) == ("failed", "not_started")
    assert cause in run.error
    assert shop.upstream.received == []


def test_a_run_that_todays_cap_has_no_room_for_is_tried_again_tomorrow(shop):
    shop.configure(daily_calls=60)
    Ledger(shop.store, shop.config).charge(standing_run(shop.store, "", "doctor"), "writer", "", 0)
    switch(shop)
    shop.work()
    [waiting] = shop.runs()
    assert "after midnight" in waiting.progress
    assert time.time() < waiting.not_before == (time.time() // 86_400 + 1) * 86_400

    shop.configure()
    shop.work()
    assert shop.upstream.received == []
    shop.store.execute("UPDATE jobs SET not_before = ?", [time.time()])

    assert finished(shop)[1].verdict == "admitted"
    assert len(shop.runs()) == 1


def test_a_second_change_makes_the_first_ones_run_obsolete(shop):
    switch(shop)
    runs.claim(shop.store, "first")
    detection.declare(shop.store, shop.config, "shop", "chat", "another change")
    runs.resign(shop.store, "first")
    shop.work()

    assert [(run.status, run.subject_calls > 0) for run in shop.runs()] == [
        ("failed", False),
        ("done", True),
    ]


def test_a_small_edit_does_not_end_a_running_upgrade(shop):
    def answer(body):
        if len(shop.upstream.received) == 20:
            with change(shop.store, shop.config, experiment := shop.experiment()):
                edited = Template.literal(f"{experiment.template.text} Thanks.")
                edits.follow(shop.store, shop.config, experiment, edited)
        return shop.answer(body)

    shop.configure(concurrency=1)
    switch(shop)
    shop.upstream.answer = answer

    assert finished(shop)[1].verdict == "admitted"
    assert "Thanks." in shop.upstream.calls_to("chat")[-1]["messages"][0]["content"]


class Killed(BaseException):
    pass


class Mortal(Job):
    """Dies with some replies and two of the writer's answers paid for."""

    def checkpoint(self, state):
        super().checkpoint(state)
        if len(state.drafted) == 2:
            raise Killed


def test_a_killed_run_resumes_without_paying_twice(shop):
    switch(shop)
    with pytest.raises(Killed):
        optimization.run(Mortal(shop.store, shop.config, runs.claim(shop.store, "first"), None))
    runs.resign(shop.store, "first")
    shop.log(["v2"] * 50, reference=True)
    shop.config = shop.config.overlaid({"routes": {"shop": {"score": "exact"}}})

    run, report = finished(shop)

    search = [str(body) for body in shop.upstream.calls_to("chat")[: run.subject_calls]]
    assert len(set(search)) == len(search) == sum(each.rows for each in report.candidates)
    assert [each.text for each in report.candidates][1:4] == [
        "Be polite.",
        "Be warm.",
        "Reply in digits.",
    ]
    assert report.verdict == "admitted"


def test_calls_lost_in_a_kill_still_count_against_the_budget(shop):
    shop.deck = [
        f"Be {word}." for word in ["calm", "kind", "clear", "fair", "firm", "neat", "plain", "warm"]
    ]
    switch(shop)
    for _ in range(30):
        runs.count_call(shop.store, shop.runs()[0].id, "subject")

    assert finished(shop)[0].subject_calls == 60


def test_a_rehearsed_model_starts_in_testing_and_its_arrival_starts_no_run(shop):
    shop.upstream.versions["next"] = "next-1"
    shop.log(["v1"] * 100, reference=True)
    shop.look()
    shop.serve("Reply in words.")

    run = rehearsal.optimize(shop.store, shop.config, "shop", "next")

    assert (run.model_version, report_of(run).verdict) == ("next-1", "admitted")
    assert shop.upstream.calls_to("chat") == []
    assert shop.experiment().rollout.serving == 1
    shop.log(["next-1"] * 30, "next")
    shop.look()
    assert shop.experiment("next").detector.primary
    assert shop.experiment("next").rollout.challenger == report_of(run).release
    assert len(shop.runs()) == 1


def test_a_model_that_the_client_moved_to_is_optimized_on_the_old_ones_log(shop):
    shop.log(["v1"] * 100, reference=True)
    shop.look()
    shop.serve("Answer in digits.")
    shop.log(["next-1"] * 20, "next")
    shop.look()

    _, report = finished(shop)

    assert [each.role for each in report.candidates if each.kept] == ["old"]
    assert shop.experiment("next").rollout.challenger == report.release


def test_a_misspelt_model_fails_and_leaves_nothing_behind(shop):
    shop.upstream.answer = lambda _: web.json_response(
        {"error": {"message": "no such"}}, status=404
    )
    shop.log(["v1"] * 60, reference=True)

    run = rehearsal.optimize(shop.store, shop.config, "shop", "nxet")

    assert "404" in run.error
    assert [each.model for each in experiments.find(shop.store, "shop")] == ["chat"]


@pytest.mark.slow
def test_a_run_that_lacked_rows_starts_once_there_are_enough(shop):
    switch(shop, queries=10)
    shop.work()
    assert "30 distinct queries" in shop.runs()[0].progress
    assert shop.upstream.received == []
    shop.log(["v2"] * 100, reference=True)

    jobs.learn(shop.store, shop.config, "shop")

    assert finished(shop)[1].verdict == "admitted"
    assert len(shop.runs()) == 1


def test_a_learner_that_lost_its_lease_leaves_the_run_to_the_new_holder(shop):
    switch(shop)
    run = runs.claim(shop.store, "new")

    with pytest.raises(LeaseLost):
        optimization.run(Job(shop.store, shop.config, run, None, holder="old"))

    assert runs.holds(shop.store, "new", run.id)
