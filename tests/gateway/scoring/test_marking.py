"""A reference marks a reply, and its replays, with no `score` set."""

import json

import pytest

from gateway.scoring import live
from gateway.store.log import marking
from gateway.views import status
from gateway.wire.formats import FORMATS
from tests.harness import query_of

ORDER = '{"item": "lamp", "count": 2}'
FORCED = {
    "chat": {"type": "function", "function": {"name": "order"}},
    "responses": {"type": "function", "name": "order"},
    "messages": {"type": "tool", "name": "order"},
}


def counted(bench, source="live"):
    rows = bench.store.query("SELECT * FROM triplets WHERE source = ?", [source])
    return {row["query"]: (row["scorer"].partition(":")[0], row["outcome"]) for row in rows}


def called(*arguments):
    return json.dumps([{"id": "c", "name": "order", "arguments": each} for each in arguments])


def test_the_pick_follows_the_first_references_and_then_stays(any_bench):
    bench = any_bench
    bench.log("Total?", reply="That makes $18.", reference="18")
    assert counted(bench) == {"Total?": ("number", 1)}
    [shop] = status.routes(bench.store, bench.config)
    assert shop.scoring == "scoring with number: the references are numbers"
    for n in range(marking.ENOUGH_TO_SETTLE):
        bench.log(f"Where {n}?", reply="It goes to Oslo.", reference="Oslo")
    assert set(counted(bench).values()) == {("choice", 1)}
    for n in range(5):
        bench.log(f"Why {n}?", reply="No.", reference=f"The van that had it broke down, {n} times.")
    assert {scorer for scorer, _ in counted(bench).values()} == {"choice"}

    bench.configure(route={"score": "exact"})
    bench.log("Who?", reply="Ann", reference="Ann")
    assert set(counted(bench).values()) == {("exact", 0), ("exact", 1)}


def test_a_reply_that_names_several_labels_is_wrong_live_and_in_replays(any_bench):
    bench, hedge = any_bench, "I see both billing and shipping in it."
    for n, label in enumerate(["billing", "shipping"] * 2):
        bench.log(f"Plain {n}?", reply=f"This is about {label}, I think.", reference=label)
    bench.log("Hedged?", reply=hedge, reference="billing")
    assert [query for query, (_, outcome) in counted(bench).items() if not outcome] == ["Hedged?"]

    bench.upstream.answer = lambda body: hedge
    replayer = bench.replayer()
    replayer.run([(case, None) for case in replayer.cases(9)], purpose="try")
    assert set(counted(bench, "replay").values()) == {("choice", 0)}


@pytest.mark.parametrize("wire", FORCED)
@pytest.mark.parametrize(
    ("arguments", "reference"),
    [
        ([ORDER], '{"count": 2, "item": "Lamp"}'),
        (['{"response": "lamp"}'], "lamp"),
        ([f'{{"tasks": [{ORDER}]}}'], f"[{ORDER}]"),
        ([ORDER, '{"item": "rug"}'], f'[{{"item": "rug"}}, {ORDER}]'),
    ],
)
def test_a_forced_calls_arguments_are_the_answer(bench, wire, arguments, reference):
    said = {"reply": "Here it is.", "tool_calls": called(*arguments), "wire": wire}
    bench.log("Order?", {"tool_choice": FORCED[wire]}, reference=reference, **said)
    assert counted(bench)["Order?"][1] == 1


def test_a_call_on_the_way_to_an_answer_is_not_the_answer(bench):
    bench.log("Sum?", reply="", tool_calls=called('{"of": "18"}'), reference="18")
    assert counted(bench) == {"Sum?": ("number", 0)}


@pytest.mark.parametrize("reply", [ORDER[1:], ORDER])
def test_json_may_continue_a_prefill(bench, reply):
    turns = [{"role": "user", "content": "Order?"}, {"role": "assistant", "content": "{"}]
    bench.log("Order?", {"messages": turns}, wire="messages", reply=reply, reference=ORDER)
    assert counted(bench) == {"Order?": ("fields", 1)}


@pytest.mark.parametrize("ended", ["queued", "upstream_error", "client_left"])
def test_a_reply_that_never_came_whole_has_no_mark(bench, ended):
    bench.log("Total?", reply="", ended=ended, reference="18")
    assert counted(bench) == {}


def test_people_outrank_the_judge_live_and_in_replays(bench):
    bench.configure(route={"judge_share": 1}, judge={"model": "judge"})
    bench.upstream.answer = lambda body: "0.9" if "<reply>" in query_of(body) else ORDER
    half = '{"item": "lamp", "count": 3}'
    bench.log("Judged?", reply=ORDER)
    bench.log("Corrected?", reply=ORDER, reference=half)
    bench.tell(bench.log("Rated, then corrected?", reply=ORDER, score=0.0), reference=half)
    live.score_live(bench.store, bench.config)
    expected = {"Judged?": ("judge", 0.9), "Corrected?": ("fields", 0.5)}
    assert counted(bench) == expected | {"Rated, then corrected?": ("feedback", 0)}

    replayer = bench.replayer()
    replayer.run([(case, None) for case in replayer.cases(9)], purpose="try")
    assert counted(bench, "replay") == expected | {"Rated, then corrected?": ("fields", 0.5)}


@pytest.mark.parametrize(
    ("wire", "body"),
    [
        ("responses", {"status": "incomplete", "incomplete_details": {"reason": "max_messages"}}),
        ("responses", {"status": "incomplete", "incomplete_details": {"reason": "unheard_of"}}),
        ("responses", {"status": "incomplete"}),
        ("messages", {"type": "message", "content": [], "stop_reason": "pause_turn"}),
        ("chat", {"choices": [{"message": {"content": "It"}, "finish_reason": "model_length"}]}),
    ],
)
def test_a_reply_that_is_cut_short_fails_complete(bench, wire, body):
    bench.configure(route={"score": "complete"})
    reply = FORMATS[wire].read_reply(json.dumps(body | {"output": []}).encode())
    bench.log("Why?", finish_reason=reply.finish_reason)
    live.score_live(bench.store, bench.config)
    assert counted(bench) == {"Why?": ("complete", 0)}
