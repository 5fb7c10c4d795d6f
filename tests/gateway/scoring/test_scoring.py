import json

import pytest
from aiohttp import web

from gateway.llm.ledger import Ledger
from gateway.scoring import custom
from gateway.scoring import live as scoring
from gateway.scoring.answers import Answer, check
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import experiments
from policies.rollout.lifecycle import Limits
from tests.harness import query_of

JUDGE = {"model": "judge"}
TEAM = "tests.scorers"
CITY = {"type": "object", "required": ["city"]}


def score(bench, setting, reply="Oslo", reference=None, **sections):
    config = bench.configure(route={"score": setting}, **sections)
    answer = Answer({}, bench.baseline, "Where?", reply, reference=reference)
    return RouteScorer(config, "shop").score(answer, bench.calls()).outcome


def live(bench):
    scoring.score_live(bench.store, bench.config)
    return bench.outcomes(RouteScorer(bench.config, "shop").version)


def start_a_test(bench):
    with experiments.edit(bench.store, "shop", "subject") as experiment:
        experiment.rollout.offer(1)
        experiment.rollout.allocate(Limits(), now=1.0)


def test_scorers_combine_by_weight(bench):
    bench.upstream.answer = lambda body: "0.5"
    weights = {"judge": 2, "exact": 1, "json": 1}
    assert score(bench, weights, reference="oslo", judge=JUDGE) == (2 * 0.5 + 1 + 0) / 4


def test_a_mix_with_a_missing_part_is_missing_and_costs_nothing(bench):
    assert score(bench, {"judge": 1, "exact": 1}, judge=JUDGE) is None
    assert bench.upstream.received == []


def test_whatever_changes_the_meaning_of_an_outcome_changes_the_version(bench):
    def version(judge="judge", **route):
        return RouteScorer(bench.configure(route=route, judge={"model": judge}), "shop").version

    versions = [
        version(),
        version(judge="another"),
        version(rubric="Politeness."),
        version(score={"judge": 1, "json": 1}),
        version(score={"judge": 2, "json": 1}),
        version(score="regex", regex="a"),
        version(score="regex", regex="b"),
        version(score="https://scores.example/?token=secret"),
    ]
    assert len(set(versions)) == len(versions)
    assert "secret" not in versions[-1]
    assert version(score="exact") == "exact:3"
    assert version(score={"json": 2, "judge": 2}) == versions[3]


def test_a_function_is_given_the_fields_that_it_names(bench):
    assert score(bench, f"{TEAM}:short") == 1
    assert not RouteScorer(bench.config, "shop").needs_reference
    assert score(bench, f"{TEAM}:same_initial", reference="Rome") == 0
    assert RouteScorer(bench.config, "shop").needs_reference


@pytest.mark.parametrize("reply", ["not JSON", "7", "NaN", '"0.5"', "null"])
def test_a_functions_failure_is_a_missing_outcome(bench, reply):
    assert score(bench, f"{TEAM}:parsed", reply) is None


@pytest.mark.parametrize(("name", "why"), [("absent:score", "absent"), (f"{TEAM}:odd", "'colour'")])
def test_a_function_that_cannot_be_used_is_named(bench, name, why):
    assert why in RouteScorer(bench.configure(route={"score": name}), "shop").problem()


def test_edited_code_is_a_new_version_and_a_comment_is_not(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edited.py").write_text("from limits import *\ndef fits(reply): return MOST > 5")

    def after(limits):
        (tmp_path / "limits.py").write_text(limits)
        return score(bench, "edited:fits"), RouteScorer(bench.config, "shop").version

    first, commented, edited = map(after, ["MOST = 9", "MOST = 9  # characters", "MOST = 2"])
    assert first == commented
    assert (first[0], edited[0]) == (1, 0)
    assert first[1] != edited[1]


@pytest.mark.parametrize("reply", ["sleep", "a" * 60 + "!", "exit"])
def test_a_function_that_hangs_or_dies_costs_one_outcome(bench, monkeypatch, reply):
    monkeypatch.setattr(custom, "TIMEOUT", 0.3)
    assert score(bench, f"{TEAM}:fragile", reply) is None
    monkeypatch.undo()
    assert score(bench, f"{TEAM}:fragile", "a") == 1


def test_a_webhook(bench):
    url = f"{bench.upstream.url}/responses"
    bench.upstream.answer = lambda body: web.json_response({"score": len(body["reply"]) / 8})
    assert score(bench, url) == 0.5
    bench.upstream.answer = lambda body: web.json_response({"score": 1}, status=500)
    assert score(bench, url) is None


def test_a_scorer_may_give_its_reason(bench):
    def missed(setting, reply, reference=None):
        scorer = RouteScorer(bench.configure(route={"score": setting}), "shop")
        return scorer.score(Answer({}, "", "", reply, reference=reference), bench.calls()).missed

    bench.upstream.answer = lambda body: web.json_response({"score": 0.5, "reason": "Curt."})
    assert missed(f"{bench.upstream.url}/responses", "No.") == ("Curt.",)
    assert missed(f"{TEAM}:explained", "It") == ("It cites no section",)
    reply, reference = '{"city": "Oslo", "zip": 1}', '{"city": "oslo", "zip": 2, "to": {"a": 3}}'
    assert missed("fields", reply, reference)[0].endswith("wrong or missing: zip, to.a.")


@pytest.mark.parametrize("setting", ["json", "exact", f"{TEAM}:short"])
def test_no_scorer_sees_a_models_thinking(bench, setting):
    assert score(bench, setting, "<think>Is it 41? No.</think>42", reference="42") == 1


def test_similar_scores_by_meaning(bench):
    reference = "Your parcel will arrive on Friday."
    close = score(bench, "similar", "The package gets to you this Friday.", reference)
    assert close > score(bench, "similar", "We accept credit cards.", reference) + 0.3


@pytest.mark.parametrize(
    "request_",
    [
        {"response_format": {"type": "json_schema", "json_schema": {"schema": CITY}}},
        {"text": {"format": {"type": "json_schema", "schema": CITY}}},
    ],
)
def test_the_schema_check_uses_the_requests_own(bench, request_):
    route = bench.config.route("shop")
    assert check("schema", Answer(request_, "", "", '{"city": "Oslo"}'), route) == ""
    assert "required" in check("schema", Answer(request_, "", "", "{}"), route)
    assert check("schema", Answer({}, "", "", "{}"), route) is None


def test_a_tool_call_is_checked_against_the_requests_tools(bench):
    request = {"tools": [{"type": "function", "function": {"name": "map", "parameters": CITY}}]}

    def fault(kind, name, arguments):
        calls = json.dumps([{"id": "c", "name": name, "arguments": arguments}])
        return check(kind, Answer(request, "", "", "", calls), bench.config.route("shop"))

    assert fault("tool_call", "map", '{"city": "Oslo"}') == ""
    assert "required" in fault("tool_call", "map", "{}")
    assert "not one of its tools" in fault("tool_call", "launch", "{}")
    assert fault("json", "map", "{}") is None


def test_live_replies_are_judged_once_and_a_failure_is_not_a_zero(any_bench):
    bench = any_bench
    bench.configure(route={"judge_share": 1}, judge=JUDGE)
    bench.upstream.answer = lambda body: "1" if "Oslo" in query_of(body) else "Hard to say."
    good = bench.log("Where?", reply="Oslo", prompt="Secret variant.")
    odd = bench.log("Where?", reply="Hm")
    bench.log("Where?", ended="client_left")
    assert live(bench) == live(bench) == {good: 1, odd: None}
    assert len(bench.upstream.received) == 2
    assert "Secret" not in str(bench.upstream.received)
    assert bench.store.query("SELECT sum(judge_calls) AS n FROM runs") == [{"n": 2}]


def test_a_sample_of_conversations_is_judged_and_all_of_them_during_a_test(bench):
    bench.configure(judge=JUDGE)
    bench.upstream.answer = lambda body: "1"
    for _ in range(30):
        bench.log("Where?", reply="Oslo")
    assert 0 < len(live(bench)) < 15
    start_a_test(bench)
    assert len(live(bench)) == 30


def test_a_judge_that_is_down_is_left_alone_for_a_while(bench):
    bench.configure({"concurrency": 1}, {"judge_share": 1}, judge=JUDGE)
    bench.upstream.answer = lambda body: web.Response(status=401)
    for _ in range(8):
        bench.log("Where?", reply="Oslo")
    live(bench)
    asked = len(bench.upstream.received)
    assert set(live(bench).values()) == {None}
    assert len(bench.upstream.received) == asked < 8


def test_nothing_is_judged_in_observe_mode_or_beyond_the_cap(bench):
    bench.upstream.answer = lambda body: "1"
    for _ in range(6):
        bench.log("Where?", reply="Oslo")
    bench.configure({"mode": "observe"}, {"judge_share": 1}, judge=JUDGE)
    assert live(bench) == {}
    bench.configure({"daily_calls": 4}, judge=JUDGE)
    start_a_test(bench)
    assert (
        len(live(bench)) == len(live(bench)) == Ledger(bench.store, bench.config).spend().calls == 3
    )


def test_a_scorer_that_needs_a_reference_follows_its_corrections(any_bench):
    bench = any_bench
    bench.configure(route={"score": f"{TEAM}:same_initial"})
    id = bench.log("Where?", reply="Oslo")
    assert live(bench) == {}
    bench.tell(id, reference="Rome")
    assert live(bench) == {id: 0}
    bench.tell(id, reference="Osaka")
    assert live(bench) == {id: 1}


def test_checks_run_on_live_replies_while_traffic_is_rewritten(bench):
    bench.configure(route={"checks": ["schema", "json", "complete"]})
    whole = bench.log("Where?", reply="{}")
    cut = bench.log("Where?", reply='{"ci', finish_reason="length")
    live(bench)
    assert bench.outcomes("check:json") == {}
    start_a_test(bench)
    live(bench)
    assert bench.outcomes("check:json") == bench.outcomes("check:complete") == {whole: 1, cut: 0}
    assert bench.outcomes("check:schema") == {whole: None, cut: None}


def test_the_judges_agreement_with_people(any_bench):
    bench = any_bench
    bench.configure(route={"judge_share": 1}, judge=JUDGE)
    bench.upstream.answer = lambda body: "1" if "Oslo" in query_of(body) else "0"
    assert scoring.agreement(bench.store, "shop", RouteScorer(bench.config, "shop").version) is None
    for reply, rating in [("Oslo", 1.0), ("Oslo", 1.0), ("Oslo", 0.0), ("Rome", 0.0)]:
        bench.log("Where?", reply=reply, score=rating)
    live(bench)
    assert scoring.agreement(
        bench.store, "shop", RouteScorer(bench.config, "shop").version
    ) == scoring.Agreement(4, 0.75, 0.5, 0.25)
