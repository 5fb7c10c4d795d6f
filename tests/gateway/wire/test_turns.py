import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.wire.formats import FORMATS
from gateway.wire.reply import ToolCall
from gateway.wire.turns import Attachment, Turn

PICTURE = "data:image/png;base64,AAAA"
CALL = {"name": "look", "arguments": '{"at":1}'}
BODIES = {
    "chat": {
        "messages": [
            {"role": "developer", "content": "Help."},
            {
                "role": "user",
                "content": [
                    {"type": "image_url", "image_url": {"url": PICTURE}},
                    {"type": "text", "text": "What is it?"},
                ],
            },
            {
                "role": "assistant",
                "tool_calls": [{"id": "c", "type": "function", "function": CALL}],
            },
            {"role": "tool", "tool_call_id": "c", "content": "a cat"},
            {"role": "assistant", "content": "A cat."},
        ]
    },
    "messages": {
        "system": [{"type": "text", "text": "Help."}],
        "messages": [
            {
                "role": "user",
                "content": [
                    {
                        "type": "image",
                        "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"},
                    },
                    {"type": "text", "text": "What is it?"},
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm.", "signature": "x"},
                    {"type": "tool_use", "id": "c", "name": "look", "input": {"at": 1}},
                ],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": "a cat"}],
            },
            {"role": "assistant", "content": "A cat."},
        ],
    },
    "responses": {
        "instructions": "Help.",
        "input": [
            {
                "role": "user",
                "content": [
                    {"type": "input_image", "image_url": PICTURE},
                    {"type": "input_text", "text": "What is it?"},
                ],
            },
            {"type": "reasoning", "encrypted_content": "x"},
            {"type": "function_call", "call_id": "c", **CALL},
            {"type": "function_call_output", "call_id": "c", "output": "a cat"},
            {"role": "assistant", "content": [{"type": "output_text", "text": "A cat."}]},
        ],
    },
}


@pytest.mark.parametrize("wire", FORMATS)
def test_a_conversation_reads_the_same_in_every_format(wire):
    assert FORMATS[wire].turns(BODIES[wire]) == [
        Turn("system", ["Help."]),
        Turn("user", [Attachment("image", PICTURE), "What is it?"]),
        Turn("assistant", [ToolCall("c", **CALL)]),
        Turn("tool", ["a cat"], "c"),
        Turn("assistant", ["A cat."]),
    ]


WORDS = st.sampled_from(
    [
        "type",
        "role",
        "content",
        "text",
        "source",
        "data",
        "image_url",
        "file",
        "tool_calls",
        "function",
        "output",
        "tools",
        "name",
        "namespace",
        "tool_use",
        "tool_result",
        "function_call",
        "input",
        "assistant",
    ]
)
ANYTHING = st.recursive(
    st.none() | st.integers(0, 1) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=10,
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.dictionaries(WORDS, ANYTHING, max_size=4), max_size=2))
def test_any_body_that_an_upstream_might_take_can_be_read(entries):
    body = {"messages": entries, "input": entries, "tools": entries, "system": entries}
    for wire in FORMATS.values():
        assert all(isinstance(turn.text, str) for turn in wire.turns(body))
        assert all(isinstance(name, str) for name in (*wire.tools(body), *wire.obstacles(body)))
