"""Conversations that have no score reach the log alike, whichever tool exported them."""

import json

import pytest

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.files import logs
from gateway.files.tables import InputFile
from gateway.proxy.importing import import_log
from gateway.scoring.reactions import following
from gateway.store.log import reactions, requests

SYSTEM = {"role": "system", "content": "You take orders."}
ERROR = "Error: invalid argument, item is required"


def chat(n):
    call = {"id": f"call_{n}", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    return [
        SYSTEM,
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "How can I help?"},
        {"role": "user", "content": f"Order item {n}."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": ERROR},
        {"role": "assistant", "content": f"Item {n} is gone."},
    ]


def calls():
    """Each call of two conversations that overlap, the newest first."""
    for at in (6, 4, 2):
        for n in (1, 2):
            yield n, f"2026-05-01T10:0{at}:0{n}Z", chat(n)[:at], chat(n)[at]


def serialized(message):
    """As LangChain writes it."""
    kind = {"user": "Human", "assistant": "AI"}.get(message["role"], message["role"].title())
    fields = {"content": message["content"] or "", "tool_call_id": message.get("tool_call_id")}
    fields["tool_calls"] = [
        {"name": "find", "args": {}, "id": call["id"]} for call in message.get("tool_calls", ())
    ]
    return {"lc": 1, "type": "constructor", "id": ["langchain", f"{kind}Message"], "kwargs": fields}


def whole():
    return [{"model": "m", "messages": chat(n)} for n in (1, 2)]


def growing():
    return [{"model": "m", "messages": [*asked, said]} for _, _, asked, said in [*calls()][::-1]]


def batch():
    rows = []
    for n in (1, 2):
        reply = {"status_code": 200, "body": {"choices": [{"message": chat(n)[-1]}]}}
        rows.insert(0, {"custom_id": f"r{n}", "response": reply, "error": None})
        rows.append({"custom_id": f"r{n}", "body": {"model": "m", "messages": chat(n)[:-1]}})
    return rows


def langfuse():
    about = {"type": "GENERATION", "traceId": "t", "model": "m"}
    rows = [
        about | {"startTime": at, "input": {"messages": asked}, "output": said}
        for _, at, asked, said in calls()
    ]
    return [about | {"type": "SPAN", "input": "Hello", "output": "Hi"}, *rows]


def langfuse_storage():
    about = {"type": "GENERATION", "trace_id": "t", "provided_model_name": "m"}
    return [
        about
        | {"start_time": at[:-1].replace("T", " "), "session_id": f"s{n}"}
        | {"input": json.dumps(asked), "output": json.dumps(said)}
        for n, at, asked, said in calls()
    ]


def langsmith():
    rows = [
        {"run_type": "llm", "session_id": "project", "start_time": at}
        | {"extra": {"metadata": {"thread_id": n, "ls_model_name": "m"}}}
        | {"inputs": {"messages": [[*map(serialized, asked)]]}}
        | {"outputs": {"generations": [[{"message": serialized(said)}]]}}
        for n, at, asked, said in calls()
    ]
    return [{"run_type": "chain", "inputs": {"question": "Hello"}, "child_runs": rows}]


@pytest.fixture
def imported(tmp_path, store):
    def run(rows, **settings):
        (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
        assert logs.is_unscored(InputFile(path))
        config = Config.model_validate({"data": tmp_path} | settings)
        return import_log(store, config, "shop", logs.read_logs([InputFile(path)]).complete())

    return run


def logged(store):
    ids = [row["id"] for row in store.query("SELECT id FROM request_log ORDER BY created_at")]
    return requests.load(store, ids)


@pytest.mark.parametrize("shape", [whole, growing, batch, langfuse, langfuse_storage, langsmith])
def test_each_reply_is_logged_once_in_its_conversation(imported, store, shape):
    played = imported(shape())
    assert (played.added, played.conversations) == (6, 2)
    assert imported(shape()).added == 0
    rows = logged(store)
    assert {(r.baseline, r.model, r.arm, r.ended) for r in rows} == {
        (SYSTEM["content"], "m", None, "completed")
    }
    for n in (1, 2):
        [last] = [row for row in rows if row.reply == f"Item {n} is gone."]
        turns = [row for row in rows if row.conversation == last.conversation]
        assert [row.query for row in turns] == ["Hello", f"Order item {n}.", f"Order item {n}."]
        assert [row.follows for row in turns] == [None, turns[0].id, turns[1].id]
        assert f"call_{n}" in turns[1].tool_calls
    following.catch_up(store, Config(), "shop")
    assert [(each.kind, each.said) for each in reactions.latest(store, "shop", 9, failed=True)] == [
        ("tool", ERROR)
    ] * 2


def test_a_validators_complaint_is_an_outcome_even_with_no_reply_to_it(imported, store):
    said = "Validation feedback:\nage is missing\n\nFix the errors and try again."
    imported([{"messages": [*chat(1)[:3], {"role": "user", "content": said}]}])
    following.catch_up(store, Config(), "shop")
    assert store.query("SELECT query, outcome FROM triplets") == [{"query": "Hello", "outcome": 0}]


def test_anthropics_and_responses_shapes_keep_their_format(imported, store):
    use = {"type": "tool_use", "id": "a", "name": "find", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": ERROR}
    asked, said = chat(1)[3], chat(1)[6]
    blocks = [asked, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    items = [
        {"type": "function_call", "call_id": "b", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "b", "output": ERROR},
    ]
    imported(
        [
            {"system": "Be brief.", "messages": [*blocks, said]},
            {"request": {"instructions": "Be brief.", "input": [asked, *items]}, "response": said},
        ]
    )
    rows = logged(store)
    assert [row.wire for row in rows] == ["messages"] * 2 + ["responses"] * 2
    assert [row.reply for row in rows] == ["", said["content"]] * 2
    assert [row.follows for row in rows] == [None, rows[0].id, None, rows[2].id]
    assert {row.baseline for row in rows} == {"Be brief."}


def test_conversations_that_open_alike_in_two_files_stay_apart(imported, store):
    assert [imported([row]).added for row in whole()] == [3, 3]
    assert len({row.conversation for row in logged(store)}) == 2


def test_traces_that_hold_only_their_own_turn_are_joined_by_their_session(imported, store):
    said = [("Where?", "Rome"), ("No, the parcel.", "Oslo")]
    imported([{"sessionId": "s", "input": asked, "output": reply} for asked, reply in said])
    first, second = logged(store)
    assert (second.follows, second.query, second.reply) == (first.id, *said[1])


def test_few_shot_turns_are_not_replies(imported, store):
    played = imported([{"messages": [*chat(n)[:4], chat(n)[6]]} for n in range(logs.FOLLOWERS)])
    assert played.added == logs.FOLLOWERS


def test_redaction_applies(imported, store):
    imported(whole(), storage={"redact": ["[Ii]tem"]})
    assert not any("tem " in f"{row.query} {row.reply} {row.body}" for row in logged(store))


def test_half_of_a_batch_is_refused(imported):
    with pytest.raises(CausewayError, match="input file and its output file"):
        imported(batch()[:2])


def test_what_is_left_out_is_counted(tmp_path):
    rows = [*langfuse(), langfuse()[1] | {"type": "generation"}, *batch()[:3]]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    reading = logs.read_logs([InputFile(path)])
    assert len(reading.rows) == 8
    assert [each[:13] for each in reading.skipped] == ["1 of the rows", "1 of the repl"]


def test_two_batches_that_share_their_ids_are_refused(imported):
    with pytest.raises(CausewayError, match="repeats the custom_id 'r2'"):
        imported(batch() * 2)


def calls_in(tmp_path, *rows):
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return [*logs.calls_in(logs.read_logs([InputFile(path)]).complete(), "m", None)]


def replies_in(tmp_path, *rows):
    return [call.reply for call in calls_in(tmp_path, *rows)]


GENERATION = {"traceId": "t", "type": "GENERATION", "input": chat(1)[:2]}
RUN = {"run_type": "llm", "inputs": {"messages": chat(1)[:2]}}
SAID = {"role": "assistant", "content": "Hi"}
ITEM = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}
BLOCKS = [{"type": "reasoning", "text": "Hm"}, {"type": "text", "text": "Hi"}]


@pytest.mark.parametrize(
    "row",
    [
        GENERATION | {"output": json.dumps(json.dumps(SAID))},
        GENERATION | {"output": ITEM},
        GENERATION | {"output": [{"type": "reasoning", "summary": []}, ITEM]},
        RUN | {"outputs": {"message": SAID, "usage_metadata": {}}},
        RUN | {"outputs": {"output": ["assistant", "Hi"]}},
        RUN | {"outputs": {"messages": [SAID | {"content": BLOCKS}]}},
    ],
)
def test_a_reply_is_found_in_each_documented_shape(tmp_path, row):
    assert [reply.text for reply in replies_in(tmp_path, row)] == ["Hi"]


@pytest.mark.parametrize(
    "row",
    [
        GENERATION | {"output": {"type": "function_call", "call_id": "c", "name": "find"}},
        RUN | {"outputs": SAID | {"content": [{"type": "tool_call", "name": "find", "args": {}}]}},
    ],
)
def test_a_call_is_found_in_each_documented_shape(tmp_path, row):
    assert [call.name for call in replies_in(tmp_path, row)[0].calls] == ["find"]


@pytest.mark.parametrize(
    "row",
    [
        GENERATION | {"level": "ERROR", "output": "Error code: 429"},
        RUN | {"error": "RateLimitError", "outputs": {"generations": [[]], "llm_output": None}},
        RUN | {"outputs": {}},
    ],
)
def test_a_call_that_failed_has_no_reply(tmp_path, row):
    assert replies_in(tmp_path, RUN | {"outputs": SAID}, row)[1] is None


def test_a_reply_that_was_cut_short_says_so(tmp_path):
    cut = {"text": "Hi", "generation_info": {"finish_reason": "length"}}
    outputs = [{"generations": [[cut]]}, SAID | {"stop_reason": "max_tokens"}]
    replies = replies_in(tmp_path, *(RUN | {"outputs": each} for each in outputs))
    assert [(each.text, each.finish_reason) for each in replies] == [("Hi", "length")] * 2


def test_a_request_has_its_parameters_and_none_of_its_sdks_options(tmp_path):
    options = {"api_key": "sk-1", "extra_headers": {"x-api-key": "sk-2"}, "timeout": 9}
    sent = {"model": "m", "messages": chat(1)[:2], "temperature": 0.2, "max_tokens": 50}
    as_text = {"temperature": "0.2", "max_tokens": "50", "top_p": "inf"}
    rows = RUN | {"inputs": sent | options}, GENERATION | {"modelParameters": as_text}
    found = calls_in(tmp_path, *(row | {"output": SAID, "outputs": SAID} for row in rows))
    assert [json.loads(call.body) for call in found] == [sent, sent]


def test_langchains_call_to_claude_is_in_one_format(tmp_path):
    asked = [*map(serialized, chat(1)[3:6])]
    asked[1]["kwargs"]["content"] = [{"type": "tool_use", "id": "call_1", "name": "find"}]
    settings = {"tools": [{"name": "find", "input_schema": {}}], "tool_choice": {"type": "any"}}
    row = RUN | {"inputs": {"messages": [asked]}, "extra": {"invocation_params": settings}}
    *_, last = calls_in(tmp_path, row | {"outputs": SAID})
    assert (last.wire, json.loads(last.body)) == (
        "chat",
        {
            "model": "m",
            "messages": [chat(1)[3], chat(1)[4] | {"content": ""}, chat(1)[5]],
            "tools": [{"type": "function", "function": {"name": "find", "parameters": {}}}],
            "tool_choice": "required",
        },
    )


@pytest.mark.parametrize(
    "output",
    [
        *({"name": "Al", "role": "chef"}, {"title": "T", "content": "C"}, {"message": "Hi"}),
        *([{"name": "Al"}], ["a", "b"], {"output": "a", "why": "b"}, {"choices": ["a", "b"]}),
    ],
)
def test_a_structured_reply_is_not_taken_for_a_message(tmp_path, output):
    row = {"traceId": "t", "type": "GENERATION", "input": chat(1)[:2], "output": output}
    assert [json.loads(reply.text) for reply in replies_in(tmp_path, row)] == [output]


def test_a_function_call_is_kept(tmp_path):
    called = {"role": "assistant", "function_call": {"name": "find", "arguments": "{}"}}
    [reply] = replies_in(tmp_path, {"messages": [*chat(1)[:2], called]})
    assert [call.name for call in reply.calls] == ["find"]


def test_words_that_would_be_lost_are_refused(tmp_path):
    said = [{"role": role, "parts": [{"text": "Hi"}]} for role in ("user", "model")]
    with pytest.raises(CausewayError, match="under 'parts'"):
        replies_in(tmp_path, {"messages": said})
    called = SAID | {"content": [{"type": "tool-call", "toolName": "find"}]}
    with pytest.raises(CausewayError, match="'tool-call' part"):
        replies_in(tmp_path, {"messages": [*chat(1)[:2], called]})
