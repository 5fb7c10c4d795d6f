"""Valid inputs, from which the fuzzer starts."""

import json


def _json(value: object) -> bytes:
    return json.dumps(value).encode()


def _events(*values: object) -> bytes:
    return b"".join(b"data: " + _json(value) + b"\n\n" for value in values)


PROMPT = "You help Ann at Acme. Today is 3 May 2026.\nBe brief, and quote order A-1207."

_CALL = {"index": 0, "id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
_ITEMS = [
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]},
    {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
]
_TURNS = [
    {"role": "user", "content": [{"type": "text", "text": "Hello"}, {"type": "image_url"}]},
    {"role": "assistant", "content": None, "tool_calls": [_CALL]},
    {"role": "tool", "content": "42"},
]
_PARTS = [{"type": "text", "text": PROMPT}, {"type": "text", "text": "é\n"}]
_HEAD = {"id": "r", "model": "m", "usage": {"prompt_tokens": 2, "completion_tokens": 1}}
_RESPONSE = _HEAD | {"status": "completed", "output": _ITEMS, "usage": {"input_tokens": 2}}
_BLOCKS = [{"type": "text", "text": "Hi"}, {"type": "tool_use", "id": "c", "input": {"a": 1}}]
_MESSAGE = _HEAD | {"content": _BLOCKS, "stop_reason": "tool_use", "usage": {"input_tokens": 2}}

REQUESTS = (
    _json({"system": _PARTS, "messages": [_TURNS[0], {"role": "assistant", "content": _BLOCKS}]}),
    _json(
        {"model": "m", "messages": [{"role": "system", "content": PROMPT}, *_TURNS], "user": "u"}
    ),
    _json({"model": "m", "messages": [{"role": "developer", "content": _PARTS}], "tools": [{}]}),
    _json({"model": "m", "messages": _TURNS[:1], "stream": True}),
    _json({"model": "m", "instructions": PROMPT, "input": "Hi", "previous_response_id": "r"}),
    _json({"model": "m", "input": [*_TURNS[:1], *_ITEMS], "conversation": {"id": "c"}}),
)
REPLIES = (
    _json(_HEAD | {"choices": [{"message": {"content": "Hi", "tool_calls": [_CALL]}}]}),
    _json(_RESPONSE),
    _json(_MESSAGE),
)
STREAMS = (
    _events(
        _HEAD | {"choices": [{"index": 0, "delta": {"content": "Hi", "tool_calls": [_CALL]}}]},
        _HEAD | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
    )
    + b"data: [DONE]\n\n",
    _events(
        {"type": "response.created", "response": _RESPONSE},
        {"type": "response.output_text.delta", "delta": "Hi"},
        {"type": "response.completed", "response": _RESPONSE},
    ),
    _events(
        {"type": "message_start", "message": _MESSAGE},
        {"type": "content_block_start", "index": 0, "content_block": _BLOCKS[1]},
        {"type": "content_block_delta", "index": 0, "delta": {"partial_json": "{}"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {}},
        {"type": "message_stop"},
    ),
)
FEEDBACK = (
    _json({"id": "r", "score": 0.5, "reference": "Paris", "comment": "Good."}),
    _json({"conversation": "c", "score": True}),
)
CSV = (
    b'query,prompt,outcome,reference\r\n"Hi, you",Be brief.,1,x\r\n"a ""b""\nc",Be kind.,50%,\r\n',
    b"Export of May\nQuery;Prompt;Outcome\nHi;Be brief.;0,5\n",
)
JSONL = (
    _json({"query": "Hi", "prompt": PROMPT, "outcome": 1, "model": "m"}) + b"\n",
    _json([{"query": _TURNS, "prompt": "", "outcome": "yes", "reference": 3}]),
)
CONFIG = (
    b'[upstream]\nurl = "http://127.0.0.1:8000/v1"\n'
    b'[learning]\nrefit_every = "15m"\nexplore = 0.1\n'
    b'[storage]\nredact = ["email", "a+"]\n'
    b'[routes.a]\nscore = {exact = 1, json = 2}\nmatch = "x"\n',
)
WRITTEN = (
    b"<think>Hm.</think><prompt>Be brief.</prompt>\n<prompt>```\nUse {{value_1}}.\n```</prompt>",
    b'Correct, mostly. {"score": 0.75}\nScore: 7/10 <score>80%</score>',
    b"The total is -1,207.50 (ann@example.org, +44 20 7946 0958, https://example.org).",
)
SQL = (
    b"WITH t AS (SELECT route, avg(outcome) AS m FROM triplets GROUP BY 1) SELECT * FROM t LIMIT 3",
    b"SELECT id, 'a''b' FROM requests r, unnest([1, 2]) WHERE query LIKE '%x%' /* c */",
)
