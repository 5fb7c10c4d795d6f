import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.wire import document
from gateway.wire.formats import FORMATS, read_request, with_prompt

quick = settings(max_examples=120, derandomize=True, deadline=None, database=None)
texts = st.text(st.sampled_from('ab "\\/{}[],:\n\0é😀\u2028'), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
USER = {"role": "user", "content": "Hi"}


def encode(**fields):
    return json.dumps(fields).encode()


def parts(*texts, kind="text"):
    return [{"type": kind, "text": text} for text in texts]


PLACES = {
    "system": ("chat", lambda p: {"messages": [{"role": "system", "content": p}, USER]}),
    "developer": ("chat", lambda p: {"messages": [{"content": p, "role": "developer"}, USER]}),
    "parts": ("chat", lambda p: {"messages": [{"role": "system", "content": parts(p)}, USER]}),
    "first of several": (
        "chat",
        lambda p: {
            "messages": [{"role": "system", "content": p}, USER, {"role": "system", "content": "x"}]
        },
    ),
    "instructions": ("responses", lambda p: {"input": "Hi", "instructions": p}),
    "instructions before an item": (
        "responses",
        lambda p: {"input": [{"role": "developer", "content": "x"}, USER], "instructions": p},
    ),
    "system field": ("messages", lambda p: {"messages": [USER], "system": p}),
    "system blocks": ("messages", lambda p: {"system": parts(p), "messages": [USER]}),
    "input item": (
        "responses",
        lambda p: {
            "instructions": None,
            "input": [{"role": "system", "content": parts(p, kind="input_text")}, USER],
        },
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_the_prompt_is_found_and_edited_wherever_it_lives(place):
    wire, build = PLACES[place]
    request = read_request(wire, encode(**build("Old.")))
    assert (request.parsed.baseline, request.parsed.query) == ("Old.", "Hi")
    assert request.with_prompt("Old. More.") == encode(**build("Old. More."))
    assert request.with_prompt("New.") == encode(**build("New."))
    assert b"Old." not in request.for_log()
    assert with_prompt(wire, request.for_log(), "Old.") == request.body


@quick
@given(st.sampled_from(list(PLACES)), texts.filter(bool), texts, values, st.booleans())
def test_a_rewrite_changes_the_prompt_and_nothing_else(place, old, new, extra, spaced):
    wire, build = PLACES[place]

    def whole(prompt):
        return {"metadata": {"echo": old, "like": build(old)}, **build(prompt), "extra": extra}

    body = json.dumps(whole(old), indent=2 if spaced else None, ensure_ascii=spaced).encode()
    for prompt in (new, old + new):
        assert json.dumps(json.loads(with_prompt(wire, body, prompt))) == json.dumps(whole(prompt))


def test_odd_bytes_survive_a_rewrite():
    body = (
        rb' {"z":1e999, "seed":' + b"9" * 5000 + rb', "x":"Hi\ud83d\u0000", "messages" : ['
        rb'{"role":"system","content":"Hi\ud83d\u0000"},'
        rb'{"role":"user","content":"\udc00 \\ud800"}]}'
    )
    request = read_request("chat", body)
    assert (request.parsed.baseline, request.parsed.query) == ("Hi\ufffd\0", "\ufffd \\ud800")
    rewritten = request.with_prompt(request.parsed.baseline + "!")
    assert rewritten == body.replace(rb'\u0000"},', rb'\u0000!"},')


def test_of_duplicate_keys_the_one_that_parsers_keep_is_edited():
    body = b'{"instructions":"a","input":"a","instructions":"a"}'
    assert json.loads(with_prompt("responses", body, "b")) == {"instructions": "b", "input": "a"}


@pytest.mark.parametrize("marker", ["cache_control", "prompt_cache_breakpoint"])
@pytest.mark.parametrize(
    ("marked", "prompt", "expected"),
    [
        (2, "a\nb\nc\n\nnew", ["a", "b", "c*", "\nnew"]),
        (1, "a\nb\nc\n\nnew", ["a", "b*", "c\n\nnew"]),
        (2, "a\nnew", ["a", "new*"]),
        (2, "new", ["new*"]),
    ],
)
def test_a_variant_goes_after_the_last_cache_marker(marker, marked, prompt, expected):
    content = parts("a", "b", "c")
    content[marked][marker] = {"type": "ephemeral"}
    request = read_request("messages", encode(system=content, messages=[USER]))
    sent = request.with_prompt(prompt)
    assert [p["text"] + "*" * (marker in p) for p in json.loads(sent)["system"]] == expected
    assert read_request("messages", sent).parsed.baseline == prompt
    assert with_prompt("messages", request.for_log(), request.parsed.baseline) == request.body


@pytest.mark.parametrize(
    ("wire", "fields"),
    [
        ("chat", {"messages": [USER]}),
        ("chat", {"messages": []}),
        ("responses", {"input": "Hi"}),
        ("responses", {"input": "Hi", "instructions": None}),
        ("responses", {}),
        ("messages", {"messages": [USER]}),
    ],
)
def test_a_prompt_can_be_added_where_there_was_none(wire, fields):
    request = read_request(wire, encode(**fields))
    assert not request.parsed.has_system_prompt
    after = read_request(wire, request.with_prompt("New.")).parsed
    assert (after.baseline, after.query) == ("New.", request.parsed.query)


def test_the_query_is_the_last_user_text_on_tool_turns_too():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    turns = [
        {"role": "assistant", "content": "Welcome!"},
        USER,
        {"role": "assistant", "content": "Hello."},
        {"role": "user", "content": [*parts("What is"), image, *parts("this?")]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c1"}]},
        {"role": "tool", "tool_call_id": "c1", "content": "a cat"},
    ]
    parsed = read_request("chat", encode(messages=turns, tools=[{}])).parsed
    assert (parsed.query, parsed.tools) == ("What is\nthis?", True)
    assert (parsed.history.opening, parsed.history.answered) == ("Hi", True)
    assert not read_request("chat", encode(messages=turns[:2])).parsed.history.answered


REMINDER = "<system-reminder>\nThe todo list is empty.\n</system-reminder>"
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "c1"}]}
RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": "Done"}
SCREENSHOT = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.mark.parametrize(
    ("wire", "turns"),
    [
        ("messages", [{"role": "user", "content": parts(REMINDER, "Hi", REMINDER)}]),
        ("messages", [USER, CALL, {"role": "user", "content": [RESULT, *parts(REMINDER)]}]),
        ("chat", [{"role": "user", "content": f"{REMINDER}\n\nHi"}]),
        ("chat", [USER, CALL, {"role": "tool"}, {"role": "user", "content": REMINDER}]),
        ("chat", [USER, CALL, {"role": "tool"}, {"role": "user", "content": [SCREENSHOT]}]),
        (
            "responses",
            '<ide_selection file="a/b.py" line=3>x</ide_selection>Hi<user_info os="a" />',
        ),
        ("responses", "Hi<environment_context>/home</environment_context>"),
    ],
)
def test_what_a_harness_adds_is_not_the_query(wire, turns):
    assert read_request(wire, encode(messages=turns, input=turns)).parsed.query == "Hi"


@pytest.mark.parametrize(
    "query", ["<b>Hi</b>", "<user_info_2>a</user_info>", "Is <system-reminder> like </b>?"]
)
def test_a_users_own_tags_stay_in_the_query(query):
    turns = [USER, CALL, {"role": "user", "content": [RESULT, *parts(query)]}]
    assert read_request("messages", encode(messages=turns)).parsed.query == query


@quick
@given(st.dictionaries(st.sampled_from(["messages", "input", "instructions", "system"]), values))
def test_no_shape_of_body_raises(fields):
    for wire in FORMATS:
        for body in (encode(**fields), encode(messages=[{"role": "system", "content": fields}])):
            read_request(wire, body).for_log()
            assert not read_request(wire, body[:-1]).readable


def depth(value):
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth, inner), default=0) if isinstance(value, dict | list) else 0


@quick
@given(values, st.integers(0, 3))
def test_nesting_ignores_brackets_in_strings(value, limit):
    for body in (text := json.dumps(value).encode(), text + b" " * document.LONG_BODY):
        assert document.nested_beyond(body, limit) == (depth(value) > limit)


@pytest.mark.parametrize("wire", ["chat", "messages"])
def test_a_prefilled_reply_leaves_a_first_turn_a_first_turn(wire):
    def history(*turns):
        body = json.dumps({"model": "m", "messages": turns}).encode()
        return FORMATS[wire].read_request(body).parsed.history

    asked = {"role": "user", "content": "How do I feel?"}
    assert history(asked, {"role": "assistant", "content": '{"mood": "'}) == history(asked)
