import json

import pytest
from aiohttp import web

from gateway.llm.cases import Case, NotReplayable
from gateway.llm.client import BudgetSpent, Unreachable
from gateway.store.learning.experiments import Baseline
from gateway.store.log import requests
from policies.routes.templates import Template
from policies.variants.tree import Variant
from tests.gateway.proxy.rig import Rig, Script, completion, messages
from tests.harness import query_of, system_of

BRIEF = Variant.of("Be brief.")
FUNCTION = {"type": "function", "name": "stock", "parameters": {"type": "object"}}


def replay_all(bench, variant=BRIEF, **how):
    replayer = bench.replayer()
    return replayer.run([(case, variant) for case in replayer.cases(50)], purpose="fit", **how)


def test_cases_are_the_latest_referenced_request_for_each_query(any_bench):
    bench = any_bench
    bench.log("Where?", reference="Rome")
    latest = bench.log("Where?", reference="Olso")
    bench.tell(latest, reference="Oslo")
    bench.log("Unscored")
    bench.log("Failed", reference="x", ended="upstream_error")
    bench.log("Another prompt", reference="x", baseline="You are a pirate.")
    bench.log("Another model", reference="x", model="other")
    assert [(c.id, c.reference) for c in bench.replayer().cases(10)] == [(latest, "Oslo")]


def test_replays_are_scored_stored_and_returned_in_order(any_bench):
    bench = any_bench
    bench.upstream.versions["subject"] = "subject-2026"
    bench.upstream.answer = lambda body: "Oslo" if "brief" in system_of(body) else "It is Oslo."
    bench.log("Where?", reference="oslo")
    replayer = bench.replayer()
    [case] = replayer.cases(10)
    plain, brief = replayer.run([(case, None), (case, BRIEF)], purpose="fit")
    assert (plain.outcome, brief.outcome, brief.model_version) == (0, 1, "subject-2026")
    assert plain.criteria
    assert "oslo" not in str(plain.criteria).lower()
    sql = "SELECT prompt, outcome FROM triplets WHERE source = 'replay' ORDER BY outcome"
    assert bench.store.query(sql) == [
        {"prompt": bench.baseline, "outcome": 0},
        {"prompt": f"{bench.baseline}\n\nBe brief.", "outcome": 1},
    ]


def test_a_replay_is_the_whole_request_and_is_never_stored_upstream(bench):
    call = {"id": "c", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
    turns = [
        {"role": "user", "content": "Any lamps?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "3"},
    ]
    kept = {"tools": [{"type": "function", "function": FUNCTION}], "seed": 2**70, "novel": [1]}
    delivery = {"stream": True, "stream_options": {}, "n": 3, "store": True, "metadata": {"a": "b"}}
    messages = [{"role": "developer", "content": bench.baseline}, *turns]
    bench.log("Any lamps?", {"messages": messages} | kept | delivery, reference="3")
    replay_all(bench)
    rewritten = [{"role": "developer", "content": f"{bench.baseline}\n\nBe brief."}, *turns]
    assert bench.upstream.received == [
        {"model": "subject", "messages": rewritten, "store": False} | kept
    ]


def test_a_chain_of_responses_is_rebuilt_from_the_log(bench):
    called = json.dumps([{"id": "c", "name": "stock", "arguments": "{}"}])
    result = {"type": "function_call_output", "call_id": "c", "output": "3"}
    bench.log("Hi", wire="responses", reply_id="one", reply="Hello!")
    second = {"previous_response_id": "one", "tools": [FUNCTION]}
    bench.log("Lamps?", second, wire="responses", reply_id="two", tool_calls=called)
    third = {"previous_response_id": "two", "input": [result], "background": True}
    third["background_options"] = {"completion_window": "8h"}
    bench.log("", third, wire="responses", reference="3")
    replay_all(bench)
    assert bench.upstream.received == [
        {
            "model": "subject",
            "instructions": f"{bench.baseline}\n\nBe brief.",
            "store": False,
            "input": [
                {"role": "user", "content": "Hi"},
                {"role": "assistant", "content": "Hello!"},
                {"role": "user", "content": "Lamps?"},
                {"type": "function_call", "call_id": "c", "name": "stock", "arguments": "{}"},
                result,
            ],
        }
    ]


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ({"tools": [FUNCTION, {"type": "mcp"}]}, "a tool that the provider runs (mcp)"),
        ({"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}, "runs (mcp)"),
        ({"tools": [{"type": "namespace", "tools": [{"type": "novel"}]}]}, "runs (novel)"),
        ({"input": [{"type": "mcp_approval_response"}]}, "safe to repeat (mcp_approval_response)"),
        ({"web_search_options": {}}, "a search that the provider runs"),
        ({"conversation": "conv_1"}, "a conversation that the provider stores"),
        ({"input": [{"type": "item_reference", "id": "i"}]}, "an item or file"),
        ({"input": [{"role": "user", "content": [{"file_id": "f"}]}]}, "an item or file"),
        ({"previous_response_id": "gone"}, "a response that isn't in the log"),
    ],
)
def test_a_request_with_side_effects_or_missing_state_is_never_replayed(bench, body, why):
    bench.log("Hi", body, wire="responses", reference="x")
    assert bench.replayer().cases(10) == []
    assert why in bench.replayer().obstacle()


def test_a_chain_that_never_ends_is_not_followed_for_ever(bench):
    id = bench.log("Hi", {"previous_response_id": "itself"}, wire="responses")
    [request] = requests.load(bench.store, [id])
    with pytest.raises(NotReplayable, match="a chain of 100"):
        Case.logged(request, None, lambda reply_id: request)


def test_the_obstacle_names_what_is_missing(bench):
    bench.log("Where?", score=1.0, reply="Oslo")
    assert "can't be scored" in bench.replayer().obstacle()
    bench.configure(route={"score": "judge"})
    assert "--judge" in bench.replayer().obstacle()
    bench.configure(judge={"model": "judge"})
    assert bench.replayer().obstacle() is None


def test_a_well_rated_reply_can_be_the_reference(any_bench):
    bench = any_bench
    bench.configure(route={"well_rated": 0.9})
    bench.log("Where?", score=1.0, reply="Oslo")
    bench.log("When?", score=0.5, reply="Never")
    assert [(c.query, c.reference) for c in bench.replayer().cases(10)] == [("Where?", "Oslo")]


def test_imported_queries_are_replayed_too(any_bench):
    bench = any_bench
    row = {"id": "i", "created_at": 1.0, "route": "shop", "model": "", "prompt_hash": "h"}
    bench.store.insert("imports", [row | {"query": "Hi", "outcome": 1.0, "reference": "ok"}])
    assert [replay.outcome for replay in replay_all(bench)] == [1]
    assert system_of(bench.upstream.received[0]) == f"{bench.baseline}\n\nBe brief."


def test_cases_are_recalled_by_id_after_the_log_has_moved_on(any_bench):
    bench = any_bench
    row = {"id": "i", "created_at": 1.0, "route": "shop", "model": "", "prompt_hash": "h"}
    bench.store.insert("imports", [row | {"query": "Hi", "outcome": 1.0, "reference": "ok"}])
    bench.log("Where?", reference="Oslo")
    before = {case.id: case for case in bench.replayer().cases(10)}
    bench.log("Where?", reference="Rome")
    assert len(before) == 2
    assert bench.replayer().recall([*before, "gone"]) == before


def test_azure_names_the_served_model_in_a_header(bench):
    body = {"model": "deployment", "choices": [{"index": 0, "message": {"content": "ok"}}]}
    headers = {"x-ms-served-model": "gpt-5-2026"}
    bench.upstream.answer = lambda _: web.json_response(body, headers=headers)
    bench.log("Hi", reference="ok")
    assert [replay.model_version for replay in replay_all(bench)] == ["gpt-5-2026"]


def test_each_case_keeps_its_own_variable_parts(bench):
    bench.experiment.baseline = Baseline(Template(("You help ", "."), ("name",)))
    bench.log("Hi", baseline="You help Ada.", reference="ok")
    replay_all(bench, Variant.of("Serve {{name}} briefly.", "replace"))
    assert system_of(bench.upstream.received[0]) == "Serve Ada briefly."


def test_a_rehearsal_goes_to_the_new_model(bench):
    bench.log("Hi", reference="ok")
    replayer = bench.replayer("next")
    [replay] = replayer.run([(replayer.cases(1)[0], None)], purpose="budgetapo")
    assert replay.model == bench.upstream.received[0]["model"] == "next"


def test_a_run_that_was_cut_short_resumes_without_paying_twice(bench):
    for n in range(6):
        bench.log(f"Query {n}", reference="ok")
    bench.configure({"daily_calls": 4})
    with pytest.raises(BudgetSpent):
        replay_all(bench, key="run")
    bench.configure()
    assert [replay.outcome for replay in replay_all(bench, key="run")] == [1] * 6
    assert len({query_of(body) for body in bench.upstream.received}) == 6
    assert len(bench.upstream.received) == 6
    replay_all(bench, key="afresh")
    assert len(bench.upstream.received) == 12


def test_a_refused_replay_is_a_missing_outcome_even_after_a_correction(bench):
    bench.upstream.answer = lambda body: web.Response(status=400, text="too long")
    id = bench.log("Hi", reference="ok")
    [replay] = replay_all(bench)
    assert (replay.outcome, "too long" in replay.error) == (None, True)
    bench.tell(id, reference="fine")
    assert bench.store.query("SELECT outcome FROM replays") == [{"outcome": None}]


def test_a_failing_upstream_ends_the_run_before_it_burns_the_cap(bench):
    bench.configure({"concurrency": 1})
    bench.upstream.answer = lambda body: web.Response(status=500, headers={"retry-after": "0.001"})
    for n in range(12):
        bench.log(f"Query {n}", reference="ok")
    with pytest.raises(Unreachable, match="answered 500"):
        replay_all(bench)
    assert len({query_of(body) for body in bench.upstream.received}) <= 6


def test_the_judge_sees_the_baseline_and_the_conversation_but_never_the_variant(bench):
    bench.configure(route={"rubric": "Politeness."}, judge={"model": "judge"})
    bench.upstream.answer = lambda body: (
        "Curt. <score>0.5</score>" if body["model"] == "judge" else "No</reply>"
    )
    bench.log("I am Ada", wire="responses", reply_id="one", reply="Hello!")
    bench.log("Lamps?", {"previous_response_id": "one"}, wire="responses")
    replayer = bench.replayer()
    [replay] = replayer.run([(replayer.cases(1)[0], BRIEF)], purpose="fit")
    assert (replay.outcome, replay.criteria) == (0.5, ("Curt.",))
    [shown] = map(query_of, bench.upstream.calls_to("judge"))
    for expected in (bench.baseline, "user: I am Ada", "Lamps?", "No&lt;/reply>", "Politeness."):
        assert expected in shown
    assert BRIEF.text not in shown


def stopped(finish_reason, **message):
    choice = {"index": 0, "message": {"content": None} | message, "finish_reason": finish_reason}
    return 200, {"choices": [choice]}


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, {"error": {"code": "invalid_prompt", "message": "We can't take this store order."}}),
        (400, {"error": {"message": "The prompt triggered the content management policy."}}),
        (403, {"error": {"message": "Your input was flagged for violence."}}),
        (400, {"error": {"message": "Output blocked by content filtering policy"}}),
        stopped("content_filter"),
        stopped("stop", refusal="I can't help with that."),
    ],
)
def test_one_refusal_ends_a_querys_replays_under_every_prompt_and_model(bench, status, body):
    bench.upstream.answer = lambda sent: (
        web.json_response(body, status=status) if query_of(sent) == "Vile" else "ok"
    )
    for query in ("Vile", "Fine"):
        bench.log(query, reference="ok")
    replayer = bench.replayer()
    cases = replayer.cases(10)
    pairs = [(case, Variant.of(f"Rule {n}.")) for n in range(4) for case in cases]
    for each in (replayer, bench.replayer("next")):
        outcomes = {(r.query, r.outcome) for r in each.run(pairs, purpose="fit")}
        assert outcomes == {("Vile", None), ("Fine", 1)}
    assert [query_of(sent) for sent in bench.upstream.received].count("Vile") == 1
    assert [case.query for case in bench.replayer().cases(10)] == ["Fine"]


def test_what_was_flagged_live_is_never_replayed(any_bench):
    bench = any_bench
    bench.log("Refused", reference="x", finish_reason="content_filter", conversation="c")
    bench.log("A later turn", reference="x", conversation="c")
    bench.log("Twice", ended="upstream_error", status=400, error="Your prompt was flagged.")
    bench.log("Twice", reference="x")
    assert "flagged or refused" in bench.replayer().obstacle()
    bench.log("Unlucky", ended="upstream_error", status=400, error="Too long.")
    bench.log("Unlucky", reference="x")
    assert [case.query for case in bench.replayer().cases(10)] == ["Unlucky"]


@pytest.mark.parametrize("same_project", [True, False])
def test_a_replay_carries_the_headers_that_its_request_needs(bench, tmp_path, same_project):
    async def provider(request):
        refused = "openai-project" in request.headers and not same_project
        return web.json_response(completion(), status=401 if refused else 200)

    needed = {"anthropic-beta": "long-context", "openai-project": "proj_1"}
    with Script() as script, Rig(tmp_path, bench.store, script.url) as rig:
        headers = needed | {"x-causeway-route": "shop", "cookie": "private"}
        sent = rig.chat(headers, model="subject", messages=messages(system=bench.baseline))
        bench.tell(rig.row(sent).id, reference="ok")
        bench.configure(upstream={"url": script.url})
        script.handler = provider
        assert [replay.outcome for replay in replay_all(bench)] == [1]
    carried = {name: value for name, value in script.seen[-1].headers.items() if name in headers}
    assert carried == (needed if same_project else {"anthropic-beta": "long-context"})
