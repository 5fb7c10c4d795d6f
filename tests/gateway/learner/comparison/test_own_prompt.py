"""`compare --prompt-file`, `--check`, and the live test of a whole prompt."""

import json

import pytest

from gateway.cli.app import run
from gateway.experiments.editing import change
from gateway.learner import edits, survey
from gateway.operations import comparisons, control
from gateway.store.connect import open_store
from gateway.store.learning import events, splits
from gateway.store.log import outcomes, reactions, readings, requests
from gateway.store.log.outcomes import Outcome
from policies.routes.templates import Template
from tests.gateway.learner import conftest
from tests.gateway.learner.conftest import BASELINE, Shop
from tests.harness import live, query_of, system_of

EDITED = f"{BASELINE} Be brief."


def answer(body):
    total = int(query_of(body).split()[-1]) + 1
    return "0" if "Guess" in system_of(body) else str(total)


@pytest.fixture
def compare(tmp_path, upstream, capsys):
    """The command, on a route of 45 referenced requests with no writer."""
    shop = Shop(None, upstream)
    with open_store(shop.config.overlaid({"data": tmp_path})) as shop.store:
        shop.log(["v1"] * 45, reference=True)
    upstream.answer = answer
    (tmp_path / "c.toml").write_text("learning.calls_per_minute = 100000")

    def compared(text, *flags):
        (file := tmp_path / "new.txt").write_text(text, encoding="utf-8-sig")
        where = ["--data", str(tmp_path), "--config", str(tmp_path / "c.toml"), "--route", "shop"]
        code = run(
            ["compare", *where, "--upstream", upstream.url, "--prompt-file", str(file), *flags]
        )
        return code, capsys.readouterr().out.replace(str(file), "new.txt")

    return compared


def test_the_check_passes_only_what_is_shown_to_be_as_good(compare, upstream):
    code, said = compare(f"{BASELINE}\n", "--check")
    assert (code, said.startswith("new.txt is today's prompt"), upstream.received) == (0, True, [])

    code, said = compare(EDITED, "--check")
    assert (code, said.startswith("new.txt is as good")) == (0, True)
    assert {system_of(body) for body in upstream.received} == {BASELINE, EDITED}
    assert len(upstream.received) == 90

    code, said = compare(EDITED, "--check", "--queries", "8")
    assert (code, "more queries would settle new.txt" in said) == (3, True)

    code, said = compare(f"{BASELINE} Guess.", "--check", "--queries", "8", "--json")
    assert (code, json.loads(said)["report"]["passed"]) == (3, False)

    code, said = compare(f"{BASELINE} Guess.", "--queries", "8", "--model", "next")
    assert (code, said.startswith("new.txt on next is worse")) == (0, True)
    assert said.index("1,000 requests") < said.index("Worse under new.txt on next")


def test_each_request_fills_in_its_own_values_and_the_route_stays_as_it_was(shop, monkeypatch):
    for name in ("Ada", "Bob", "Cyd"):
        monkeypatch.setattr(conftest, "BASELINE", f"You help {name}. Add up.")
        shop.log(["v1"] * 4, reference=True)
    with change(shop.store, shop.config, before := shop.experiment()):
        before.carry_over(Template(("You help ", ". Add up."), ("value_1",)))
    shop.serve("Use digits.")
    before, pasted = shop.experiment(), {"new": "You help Bob. Add up, briefly."}
    monkeypatch.setattr("gateway.learner.comparison.planning.is_test_query", lambda _: True)
    comparisons.request(shop.store, shop.config, "shop", prompts=pasted)
    shop.work()
    sent = {system_of(body) for body in shop.upstream.received if "briefly" in system_of(body)}
    assert sent == {f"You help {n}. Add up, briefly.\n\nUse digits." for n in ("Ada", "Bob", "Cyd")}
    assert shop.experiment() == before


def test_an_edited_copy_is_tested_in_its_place_and_known_when_it_is_shipped(shop):
    shop.log(["v1"] * 5)
    shop.configure(writer=None)
    rewritten = "You add numbers for a shop. See https://shop.example. " + "Be exact. " * 80
    added = control.add_variant(shop.store, shop.config, "shop", rewritten)
    assert added.render(BASELINE, {}) == rewritten.strip()
    assert control.add_variant(shop.store, shop.config, "shop", rewritten) == added
    shares = splits.load(shop.store, "shop", "chat").shares
    assert [(each.arm, each.release) for each in shares] == [("holdout", None), ("testing", 1)]

    with change(shop.store, shop.config, experiment := shop.experiment()):
        edits.follow(shop.store, shop.config, experiment, Template.literal(rewritten))
    told = " ".join(event.reason for event in events.recent(shop.store, "shop"))
    assert (f"now sends variant {added.id}" in told, "starts over" in told) == (True, False)
    assert not shop.experiment().rollout.at_risk


def test_a_shipped_prompt_that_becomes_a_new_route_brings_its_history(shop):
    shop.log(["v1"] * 5)
    added = control.add_variant(shop.store, shop.config, "shop", "Sum up.", whole=True)
    requests.add(shop.store, [live.request(route="new", model="chat", baseline="Sum up.")])
    survey.current(shop.store, shop.config, "new")
    assert f"now sends variant {added.id}" in events.recent(shop.store, "new")[-1].reason


def test_reactions_score_a_draft_in_the_proportions_of_the_traffic(shop):
    shop.log(["v1"] * 100)
    shop.configure(writer=None)
    reacted = [Outcome(f"req_{1000 + n}", reactions.SCORER, float(n >= 10)) for n in range(100)]
    outcomes.save(shop.store, "shop", reacted)
    readings.save(shop.store, "shop", readings.Reading(decides=True))
    shop.upstream.answer = lambda body: (
        "" if "brief" in system_of(body) and answer(body) > "1010" else answer(body)
    )
    comparisons.request(shop.store, shop.config, "shop", prompts={"new": EDITED})
    shop.work()
    report = shop.runs("compare")[0].result
    assert (report["method"], report["queries"]) == ("scored by reactions", 30)
    assert report["conclusion"].startswith("new is worse, by 90 points")


def test_as_good_and_cheaper_is_promoted_and_its_result_outlives_shipping(store, monkeypatch):
    route, shorter = live.Live(store), "You answer for a shop, briefly."
    plain = live.request

    def costed(**fields):
        tokens = 100 if fields["variant"] == "baseline" else 40
        return plain(**fields, input_tokens=20, output_tokens=tokens)

    monkeypatch.setattr(live, "request", costed)
    control.add_variant(store, route.config, "shop", shorter)
    promoted = route.until("promoted", scores=lambda _: {"feedback": 1.0}, count=400)
    assert "costs 50% less" in promoted.reason
    with change(store, route.config, experiment := route.experiment):
        edits.follow(store, route.config, experiment, Template.literal(shorter))
    assert any("won its live test, and that result carries" in e.reason for e in route.events)
    assert route.sent() == {"baseline"}
