"""Replies in the shapes that providers document, and what the log makes of each."""

import json

import pytest

from gateway.wire.formats import FORMATS
from gateway.wire.reply import ToolCall, logged_calls
from gateway.wire.transcript import Transcript
from tests.gateway.proxy.rig import chunk, completion, events


def read(body, wire="chat", *, streamed=False, deliberate=True):
    transcript = Transcript(wire, streamed=streamed)
    transcript.feed(body if isinstance(body, bytes) else json.dumps(body).encode())
    return transcript.finish(deliberate=deliberate), transcript.reply()


def message(text, phase=None):
    return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def response(*output, **fields):
    return {"id": "resp_1", "status": "completed", "output": output} | fields


def usage_of(reply):
    counts = (reply.input_tokens, reply.output_tokens, reply.cached_tokens)
    return *counts, reply.cache_write_tokens, reply.lasting_write_tokens, reply.service_tier


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"total_tokens": 1150}, (10, 1140, None, None)),
        (
            {"total_tokens": 15, "completion_tokens_details": {"reasoning_tokens": 3}},
            (10, 5, None, None),
        ),
        ({"prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 6}}, (10, 5, 4, 6)),
        ({"prompt_cache_hit_tokens": 4, "prompt_cache_miss_tokens": 6}, (10, 5, 4, None)),
        ({"cache_creation_input_tokens": 6, "total_tokens": 0}, (10, 5, None, 6)),
    ],
    ids=["Gemini", "reasoning", "OpenAI", "DeepSeek", "litellm"],
)
def test_a_completions_usage(usage, expected):
    fields = {
        "usage": {"prompt_tokens": 10, "completion_tokens": 5} | usage,
        "service_tier": "flex",
    }
    plain = read(completion(**fields))[1]
    streamed = read(events(chunk("stop"), {"choices": []} | fields), streamed=True)[1]
    assert usage_of(plain) == usage_of(streamed) == (*expected, None, "flex")


def test_a_responses_usage():
    details = {"cached_tokens": 3, "cache_write_tokens": 6}
    details["cache_write_tokens_details"] = {"ttl_12h_tokens": 2, "ttl_30m_tokens": 4}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 40}
    body = response(usage=usage | {"input_tokens_details": details}, service_tier="priority")
    assert usage_of(read(body, "responses")[1]) == (10, 30, 3, 6, 2, "priority")


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("wire", FORMATS)
@pytest.mark.parametrize(
    ("body", "error"),
    [
        ({"error": {"message": "No.", "type": "invalid_request_error", "code": None}}, "No."),
        ({"type": "error", "error": {"type": "overloaded_error", "message": "No."}}, "No."),
        ([{"error": {"code": 400, "message": "No.", "status": "INVALID_ARGUMENT"}}], "No."),
        ({"error": "No."}, "No."),
        ({"object": "error", "message": "No.", "code": 400}, "No."),
        ({"detail": [{"loc": ["body"], "msg": "No."}]}, "No."),
        ({"error": {"message": "Failed", "metadata": {"raw": "No."}}}, "Failed: No."),
        (b"<!DOCTYPE html><title>A &amp; B</title>", "the upstream sent a web page: A & B"),
        (b"no healthy upstream", "no healthy upstream"),
        ({"ok": 1}, '{"ok": 1}'),
    ],
    ids=[
        "OpenAI",
        "Anthropic",
        "Gemini",
        "Ollama",
        "vLLM",
        "FastAPI",
        "OpenRouter",
        "page",
        "Envoy",
        "other",
    ],
)
def test_a_body_that_is_no_reply_is_an_error_with_its_message(body, error, wire, streamed):
    whole, reply = read(body, wire, streamed=streamed)
    assert (whole, reply.error) == (True, error)


def test_an_error_inside_a_choice_fails_the_reply():
    failure = {"finish_reason": "error", "error": {"code": 502, "message": "Provider gone"}}
    plain = read(completion(choices=[{"message": {"content": "Par"}} | failure]))[1]
    streamed = read(events(chunk(content="Par"), {"choices": [failure]}), streamed=True)[1]
    assert (plain.text, plain.error) == (streamed.text, streamed.error) == ("Par", "Provider gone")
    assert read(events(chunk("error")), streamed=True)[1].failed


@pytest.mark.parametrize(
    "oddity",
    [
        b'"logprobs":{"content":[{"logprob":-Infinity},{"logprob":NaN}]}',
        b'"usage":{"prompt_tokens":1.5,"prompt_tokens_details":[]}',
        b'"model":{"name":"m"},"service_tier":7,"error":false',
        b'"token":"\xe2\x82 \n"',
    ],
)
def test_an_odd_value_costs_only_itself(oddity):
    body = b'{%b,"id":"r","choices":[{"%b":{"content":"NaN, -Infinity"},"finish_reason":"stop"}]}'
    event = b"data: %b\n\n" % (body % (oddity, b"delta")).replace(b"\n", b"\t")
    for _, reply in (
        read(b"\xef\xbb\xbf" + body % (oddity, b"message")),
        read(event, streamed=True),
    ):
        assert (reply.id, reply.text, reply.error) == ("r", "NaN, -Infinity", None)


@pytest.mark.parametrize(
    "said",
    [
        {"content": None, "refusal": "Words."},
        {"content": [{"type": "refusal", "refusal": "Words."}]},
        {"content": None, "audio": {"id": "audio_1", "data": "AAAA", "transcript": "Words."}},
    ],
)
def test_a_completions_refusal_or_transcript_is_its_text(said):
    assert read(completion(choices=[{"message": said}]))[1].text == "Words."
    assert read(events(chunk("stop", **said)), streamed=True)[1].text == "Words."


@pytest.mark.parametrize(
    ("part", "delta"),
    [
        ({"type": "refusal", "refusal": "Words."}, "response.refusal.delta"),
        ({"type": "output_audio", "transcript": "Words."}, "response.audio.transcript.delta"),
    ],
)
def test_a_responses_refusal_or_transcript_is_its_text(part, delta):
    assert read(response({"type": "message", "content": [part]}), "responses")[1].text == "Words."
    sent = events({"type": delta, "delta": "Words."}, {"type": "response.completed"})
    assert read(sent, "responses", streamed=True)[1].text == "Words."


def test_commentary_is_not_the_answer():
    aside, answer = message("Let me see.", "commentary"), message("42", "final_answer")
    reply = read(response(aside, answer), "responses")[1]
    assert (reply.text, reply.said) == ("42", "Let me see.42")
    cut = events(
        {"type": "response.output_item.added", "item": aside},
        {"type": "response.output_text.delta", "delta": "Let me see."},
        {"type": "response.output_item.done", "item": aside},
    )
    whole, reply = read(cut, "responses", streamed=True)
    assert (whole, reply.text) == (False, "")


def test_every_call_of_the_clients_finds_its_tool():
    find = {"type": "function", "name": "find", "parameters": {"type": "object"}}
    tools = [
        {"type": "namespace", "name": "crm", "tools": [find]},
        {"type": "computer_use_preview"},
    ]
    request = {"tools": tools, "input": [{"type": "additional_tools", "tools": [find]}]}
    call = {"type": "function_call", "name": "find", "arguments": "{}"}
    body = response(
        call | {"call_id": "a", "namespace": "crm"},
        call | {"call_id": "b"},
        {"type": "computer_call", "call_id": "c", "action": {"type": "screenshot"}},
        {"type": "shell_call", "call_id": "hosted"},
        {"type": "shell_call_output", "call_id": "hosted"},
    )
    calls = logged_calls(read(body, "responses")[1].tool_calls)
    assert calls[2] == ToolCall("c", "computer_call", '{"type":"screenshot"}')
    offered = FORMATS["responses"].tools(request)
    assert [offered[each.full_name] for each in calls] == [{"type": "object"}] * 2 + [None]


def test_the_older_function_call_is_a_call():
    said = {"function_call": {"name": "find", "arguments": "{}"}}
    assert read(completion(choices=[{"message": said}]))[1].calls == [ToolCall("", "find", "{}")]


def test_a_stream_under_another_content_type_is_still_read():
    assert read(events(chunk("stop", content="Hi"), "[DONE]"))[1].text == "Hi"


def calling(arguments):
    return chunk(tool_calls=[{"index": 0, "function": {"name": "f", "arguments": arguments}}])


@pytest.mark.parametrize(
    ("sent", "if_deliberate", "if_closed"),
    [
        ([chunk(content="Hi")], True, False),
        ([chunk(content="Hi"), {"choices": [], "usage": {"prompt_tokens": 1}}], True, True),
        ([chunk(content="Hi") | {"usage": {"prompt_tokens": 1}}], True, False),
        ([calling("{}")], True, False),
        ([calling('{"a":')], False, False),
        ([chunk(role="assistant")], False, False),
        ([], False, False),
    ],
)
def test_a_stream_with_no_marked_end(sent, if_deliberate, if_closed):
    ends = [read(events(*sent), streamed=True, deliberate=each)[0] for each in (True, False)]
    assert ends == [if_deliberate, if_closed]


def test_a_messages_usage_has_its_compaction_and_its_surcharges():
    counts = {"input_tokens": 10, "output_tokens": 2}
    steps = [{"type": "compaction", "input_tokens": 900, "output_tokens": 50}]
    usage = counts | {"iterations": [*steps, {"type": "message"} | counts], "speed": "fast"}
    reply = FORMATS["messages"].read_reply(json.dumps({"content": [], "usage": usage}).encode())
    assert (reply.input_tokens, reply.output_tokens, reply.surcharges) == (910, 52, ("fast",))
