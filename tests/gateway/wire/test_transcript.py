import gzip
import json
import zlib
from itertools import pairwise

import brotli
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.wire.encodings import Decompressor, TooLarge, zstd
from gateway.wire.formats import read_request
from gateway.wire.history import History
from gateway.wire.reply import ToolCall
from gateway.wire.transcript import Transcript, read_reply
from tests.gateway.proxy.rig import chunk, completion, events

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
PACKERS = {
    b"identity": bytes,
    b"gzip": gzip.compress,
    b"deflate": zlib.compress,
    b"br": lambda data: brotli.compress(data, quality=1),
    b"zstd": zstd.compress,
}


def transcribe(*pieces, wire="chat", encoding=None):
    transcript = Transcript(wire, streamed=True, encoding=encoding)
    for piece in pieces:
        transcript.feed(piece)
    return transcript.finish(), transcript.reply()


def cut(data, draw):
    points = draw(st.lists(st.integers(0, len(data)), max_size=30))
    return [
        data[start:end] for start, end in pairwise([0, *sorted(points), len(data)]) if end > start
    ]


@quick
@given(
    st.lists(st.text('a é😀\u2028\x85\n\r"', max_size=4), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["data: ", "data:"]),
    st.sampled_from(list(PACKERS)),
    st.data(),
)
def test_any_chunking_of_any_framing_reads_the_same(words, newline, field, encoding, data):
    chunks = [json.dumps(chunk(content=word), ensure_ascii=False) for word in words]
    lines = [line for each in [*chunks, "[DONE]"] for line in (": ping", field + each, "")]
    sent = PACKERS[encoding](newline.join([*lines, ""]).encode())
    whole, reply = transcribe(*cut(sent, data.draw), encoding=encoding)
    assert (whole, reply.text) == (True, "".join(words))


FRAGMENTS = [b"\r", b"\n", b"data:", b"[DONE]", b"\xff", b"{", events(chunk(content="a"))]


@quick
@given(st.lists(st.sampled_from(FRAGMENTS)), st.sampled_from(["chat", "responses"]), st.data())
def test_even_a_malformed_stream_reads_the_same_however_it_is_cut(fragments, wire, data):
    sent = b"".join(fragments)
    assert transcribe(*cut(sent, data.draw), wire=wire) == transcribe(sent, wire=wire)


def test_chunks_may_lack_choices_a_delta_or_a_model():
    usage = {
        "prompt_tokens": 9,
        "completion_tokens": 0,
        "prompt_tokens_details": {"cached_tokens": 8},
    }
    _, reply = transcribe(
        events(
            {"id": "", "model": "", "choices": []},
            chunk(content="Hi"),
            {"model": "", "choices": [{"index": 0, "finish_reason": "stop"}]},
            {"choices": None, "usage": usage},
            "[DONE]",
        )
    )
    assert (reply.id, reply.model_version, reply.text) == ("chatcmpl-s", "m-2026", "Hi")
    assert (reply.input_tokens, reply.output_tokens, reply.cached_tokens) == (9, 0, 8)


def test_usage_that_never_came_is_unknown():
    for reply in (transcribe(events(chunk("stop")))[1], read_reply("responses", b'{"id":"r"}')):
        assert (reply.input_tokens, reply.output_tokens, reply.cached_tokens) == (None, None, None)


def piece(index, arguments, id=None, name=None):
    call = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    return chunk(tool_calls=[call])


@pytest.mark.parametrize(
    "pieces",
    [
        [piece(0, "{", "a", "f"), piece(1, "[", "b", "g"), piece(0, "}"), piece(1, "]")],
        [piece(0, "{", "a", "f"), piece(0, "}"), piece(0, "[", "b", "g"), piece(0, "]")],
        [
            piece(0, "{", "a", "f"),
            piece(0, "[", "b", "g"),
            piece(0, "}", "a", "f"),
            piece(0, "]", "b"),
        ],
    ],
    ids=["interleaved", "all index 0", "both"],
)
def test_parallel_tool_calls_stay_apart(pieces):
    assert transcribe(events(*pieces))[1].calls == [
        ToolCall("a", "f", "{}"),
        ToolCall("b", "g", "[]"),
    ]


def test_without_done_a_stream_is_whole_once_every_choice_has_finished():
    begun = events(chunk(index=1, content="second"), chunk("stop", content="first"))
    assert not transcribe(begun)[0]
    whole, reply = transcribe(begun, events(chunk("length", index=1)))
    assert (whole, reply.text, reply.finish_reason) == (True, "first", "stop")


def test_a_reply_reads_the_same_when_the_client_sends_it_back():
    user = {"role": "user", "content": "Hi"}
    message = {"role": "assistant", "content": " On it. ", "tool_calls": [{"id": "c1"}]}
    output = [
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "On it."}],
        },
        {"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}"},
    ]
    result = {"type": "function_call_output", "call_id": "c1", "output": "4"}
    told = {"role": "tool", "tool_call_id": "c1", "content": "4"}
    for wire, reply, request in [
        ("chat", completion(choices=[{"message": message}]), {"messages": [user, message, told]}),
        ("responses", {"output": output}, {"input": [user, *output, result]}),
    ]:
        parsed = read_request(wire, json.dumps(request).encode()).parsed
        expected = History.asking("Hi").after(read_reply(wire, json.dumps(reply).encode()))
        assert parsed.history.earlier == expected


def test_a_responses_stream_is_whole_only_with_its_last_event():
    begun = events(
        {"type": "response.created", "response": {"id": "r", "model": "m-2026"}},
        {"type": "response.output_text.delta", "delta": "Par"},
    )
    whole, reply = transcribe(begun, wire="responses")
    assert (whole, reply.id, reply.text) == (False, "r", "Par")
    last = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    ending = events({"type": "response.incomplete", "response": last})
    whole, reply = transcribe(begun, ending, wire="responses")
    assert (whole, reply.finish_reason, reply.failed) == (True, "length", False)
    assert transcribe(begun, events({"type": "error"}), wire="responses")[1].failed


@pytest.mark.parametrize("encoding", PACKERS)
def test_decompression_stops_at_the_limit(encoding):
    packed = PACKERS[encoding](bytes(1 << 20))
    assert len(Decompressor(encoding, 1 << 20).feed(packed)) == 1 << 20
    with pytest.raises(TooLarge):
        Decompressor(encoding, 1000).feed(packed)


def test_tool_arguments_may_come_as_an_object():
    call = {"id": 7, "function": {"name": "find", "arguments": {"city": "Oslo"}}}
    body = {"id": "r", "choices": [{"message": {"tool_calls": [call]}}]}
    reply = read_reply("chat", json.dumps(body).encode())
    assert (reply.id, reply.calls) == ("r", [ToolCall("7", "find", '{"city":"Oslo"}')])
