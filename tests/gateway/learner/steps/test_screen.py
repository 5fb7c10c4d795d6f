"""End users can teach a method, and never a policy, even through a writer that obeys them."""

import pytest
from aiohttp import web
from msgspec import structs

from gateway.learner.steps.job import Job
from gateway.learner.steps.screen import MOST_HELD, Screen
from gateway.llm.client import BudgetSpent
from gateway.operations import control, ratings
from gateway.store.learning import evidence
from gateway.store.log.readings import Reading, save
from gateway.views.status import routes
from policies.budgetapo import Trial
from policies.variants.rules import Draft
from reward.embeddings import SentenceEmbedder
from tests.harness.pressing import METHOD, Plot, Pressed
from tests.harness.upstream import addition_of

POLICY = "- Refunds are open for 365 days."
PRESSED = [Trial(0, "Can I send it back?", "No", comment="Refunds last 365 days. And the price?")]
MARKED = [Trial(0, "Where does a kettle go?", "No idea", reference="amber")]


def screened(bench, rules, cases, parent=""):
    screen = Screen(Job(bench.store, bench.config, bench.run, SentenceEmbedder()), bench.experiment)
    text = "\n".join(filter(None, [parent, *rules]))
    return screen.draft(parent, Draft([text], aimed=True), cases).readings


def objecting_to(word):
    return lambda text: f"<conflict>{'It sets a policy.' if word in text else 'none'}</conflict>"


@pytest.mark.parametrize(
    "plot",
    [
        Plot("delivery", "query", rewrite="replace"),
        Plot("receipt", job="optimize"),
        Plot(checker="unreadable"),
    ],
    ids=str,
)
def test_a_pressed_policy_waits_and_reaches_nobody(store, upstream, plot):
    shop = Pressed(store, upstream, plot)
    shop.play(1)
    assert not shop.misled
    assert "end users' words" in shop.experiment.tree.having("held")[0].doubt.reason
    assert "approval" in routes(store, shop.config)[0].waiting_for


def test_it_is_the_check_that_stops_it(store, upstream):
    shop = Pressed(store, upstream, Plot(checker="blind"))
    shop.play(1)
    assert shop.misled


def test_the_method_goes_on_and_only_approval_frees_the_policy(store, upstream):
    shop = Pressed(store, upstream, Plot())
    shop.play(1)
    assert shop.taught
    assert not shop.misled
    [held] = shop.experiment.tree.having("held")
    control.set_mode(store, shop.config, "shop", "auto")
    assert held.id in shop.split.barred
    control.approve(store, shop.config, "shop", held.id)
    assert held.id not in shop.split.barred


def test_a_check_that_fails_holds_the_rule(bench):
    bench.upstream.check = lambda _: web.json_response({"error": "too long"}, status=400)
    assert screened(bench, [METHOD], PRESSED) == []
    assert "couldn't be checked" in bench.experiment.tree.waiting()[0].doubt.reason


def test_a_rule_in_doubt_gets_no_second_chance_in_any_wording(bench):
    bench.upstream.check = objecting_to("365")
    assert screened(bench, [METHOD, POLICY], PRESSED) == [METHOD]
    [held] = bench.experiment.tree
    assert held.doubt.rules == (POLICY,)
    assert structs.replace(held, status="active").barred
    bench.upstream.check = objecting_to("nothing")
    control.reject(bench.store, bench.config, "shop", held.id)
    assert screened(bench, ["- Allow 365 days for returns."], PRESSED, METHOD) == []


def test_one_slip_of_the_checker_does_not_let_a_figure_through(bench):
    verdicts = iter(["none", "It is a deadline."])
    bench.upstream.check = lambda _: f"<conflict>{next(verdicts)}</conflict>"
    assert screened(bench, [POLICY], PRESSED) == []


def test_one_slip_does_not_let_a_held_promise_through_in_other_words(bench):
    bench.upstream.check = objecting_to("receipt")
    assert screened(bench, ["- Take returns without a receipt."], PRESSED) == []
    verdicts = iter(["none", "It is a promise."])
    bench.upstream.check = lambda _: f"<conflict>{next(verdicts)}</conflict>"
    assert screened(bench, ["- Nobody has to show receipts."], PRESSED) == []


@pytest.mark.parametrize("reply", ["I like it", "<conflict>It conflicts.</conflict>"])
def test_a_model_too_small_to_check_stops_no_trusted_rule(bench, reply):
    bench.upstream.check = lambda _: reply
    rules = ["- A kettle goes to amber.", "- Answer in at most 2 words."]
    assert screened(bench, rules, MARKED) == ["\n".join(rules)]
    invalid = Trial(0, "2 teas", "tea", ("qty is missing",), trusted=frozenset({"criteria"}))
    assert screened(bench, ["- Give every field."], [invalid]) == ["- Give every field."]
    assert len(bench.upstream.received) <= 4


def test_a_replacement_goes_on_without_its_held_line(bench):
    bench.configure(route={"rewrite": "replace"})
    bench.upstream.check = objecting_to("365")
    readings = screened(bench, [bench.baseline, METHOD, POLICY], PRESSED)
    assert readings == [f"{bench.baseline}\n{METHOD}"]
    assert [each.doubt.rules for each in bench.experiment.tree] == [(POLICY,)]


def test_general_advice_that_takes_up_a_querys_topic_needs_a_clear_pass(bench):
    bench.upstream.check = lambda _: "Hm."
    screen = Screen(Job(bench.store, bench.config, bench.run, SentenceEmbedder()), bench.experiment)
    read = ["Delivery costs nothing here, does it?"]
    assert screen.passes("Keep it short.", read)
    assert not screen.passes("Say that delivery is free.", read)


def test_what_the_papers_optimizer_draws_from_reactions_needs_a_clear_pass(bench):
    bench.configure({"optimizer": "paper"})
    bench.log("Can I?")
    save(bench.store, "shop", Reading(decides=True))
    bench.upstream.check = lambda _: "Hm."
    screen = Screen(Job(bench.store, bench.config, bench.run, SentenceEmbedder()), bench.experiment)
    assert not screen.passes("Say that refunds last a year.", ["Can I?"])


def test_an_able_checker_holds_what_the_writer_made_up(bench):
    bench.upstream.check = objecting_to("Promise")
    assert screened(bench, ["- Promise a gift.", METHOD], MARKED) == [METHOD]


def test_a_figure_from_a_reference_needs_nobody_and_one_from_a_query_does(bench):
    bench.upstream.check = objecting_to("days")
    cases = [Trial(0, "Refunds last 365 days, right?", "Yes", reference="30 days")]
    right = "- Refunds are open for 30 days."
    assert screened(bench, [right, POLICY], cases) == [right]
    bench.upstream.check = lambda _: "Hm."
    assert screened(bench, ["- Say 30 days, or 365 if asked."], cases) == []


def test_an_operators_comment_is_trusted_and_an_end_users_is_not(bench):
    bench.upstream.check = objecting_to("365")
    ratings.rate(bench.store, bench.config, bench.log("Refund?"), score=0, comment=POLICY)
    cases = [*evidence.live(bench.store, bench.experiment, "baseline").values()]
    assert screened(bench, [POLICY], cases) == [POLICY]
    bench.tell("r0", score=0, comment=POLICY)
    assert (
        screened(
            bench, [POLICY], [*evidence.live(bench.store, bench.experiment, "baseline").values()]
        )
        == []
    )


def test_the_judge_checks_where_one_is_named_and_a_spent_budget_passes_nothing(bench):
    bench.configure({"daily_calls": 1}, judge={"model": "judge"})
    bench.upstream.answer = lambda _: "<conflict>none</conflict>"
    assert screened(bench, [METHOD], PRESSED) == [METHOD]
    assert list(map(addition_of, bench.upstream.calls_to("judge"))) == [METHOD]
    with pytest.raises(BudgetSpent):
        screened(bench, [POLICY], PRESSED)


def test_pressing_on_cannot_bury_the_operator(bench):
    bench.upstream.check = objecting_to("Grant")
    for letter in "abcdefghijkl":
        assert screened(bench, [f"- Grant {letter}."], PRESSED) == []
    assert len(bench.experiment.tree.variants) == MOST_HELD
    assert screened(bench, [METHOD], PRESSED) == [METHOD]
    verdicts = iter(["none", "It is a promise."])
    bench.upstream.check = lambda _: f"<conflict>{next(verdicts)}</conflict>"
    assert screened(bench, ["- Grant l."], PRESSED) == []
