"""A provider that binds thinking to all that came before it, as recent Claude models do."""

import hashlib
import json

import anthropic
import pytest
from aiohttp import web

from gateway.llm.cases import Case
from gateway.store.journal.redaction import Redactor
from gateway.store.learning import splits
from gateway.store.mirror import Mirror
from gateway.wire import thinking
from policies.rollout.split import Split
from policies.routes.templates import Template
from tests.gateway.proxy.rig import BASELINE, REWRITTEN, Rig
from tests.harness.gateway import eventually


def signature(system, earlier, thought):
    return hashlib.sha256(json.dumps([system, earlier, thought]).encode()).hexdigest()


def is_valid(body):
    return all(
        block["signature"] == signature(body["system"], body["messages"][:n], block["thinking"])
        for n, message in enumerate(body["messages"])
        for block in message["content"]
        if message["role"] == "assistant" and block["type"] == "thinking"
    )


async def claude(request):
    body = await request.json()
    if not is_valid(body):
        error = {"type": "invalid_request_error", "message": "Invalid `signature` in `thinking`"}
        return web.json_response({"type": "error", "error": error}, status=400)
    if request.path.endswith("count_tokens"):
        return web.json_response({"input_tokens": len(json.dumps(body))})
    thought = "I might write to ann@example.com."
    signed = signature(body["system"], body["messages"], thought)
    blocks = [
        {"type": "thinking", "thinking": thought, "signature": signed},
        {"type": "text", "text": f"Reply {len(body['messages'])}. " * 30},
    ]
    return web.json_response({"type": "message", "role": "assistant", "content": blocks})


class Chat:
    def __init__(self, rig):
        self.sdk = anthropic.Anthropic(base_url=rig.url, api_key="sk-client", max_retries=0)
        self.request = {"model": "m", "system": BASELINE, "messages": []}

    def say(self, text):
        self.request["messages"].append({"role": "user", "content": text})
        response = self.sdk.messages.with_raw_response.create(**self.request, max_tokens=9)
        blocks = response.http_response.json()["content"]
        self.request["messages"].append({"role": "assistant", "content": blocks})
        return response


@pytest.fixture
def rig(store, script, tmp_path):
    script.handler = claude
    with Rig(tmp_path, store, script.url, storage={"redact": ["email"]}) as rig:
        yield rig


@pytest.fixture
def chat(rig):
    chat = Chat(rig)
    with chat.sdk:
        yield chat


def test_a_conversation_goes_on_after_its_variant_is_withdrawn(rig, chat, script):
    chat.say("One"), chat.say("Two")
    assert [seen.json()["system"] for seen in script.seen] == [REWRITTEN] * 2
    splits.save(rig.store, "shop", "m", Split(template=Template.literal(BASELINE)))
    Mirror(rig.store, rig.folder.releases).sync()
    eventually(lambda: rig.chat().headers["x-causeway-variant"] == "baseline")
    row = rig.row(chat.say("Three"))
    assert (row.variant, row.refused, row.unbound) == ("baseline", False, 2)
    script.seen.clear()
    chat.say("Four")
    [sent] = script.seen  # at the first try, and with the thinking that was made since
    assert (sent.json()["system"], sent.body.count(b'"signature"')) == (BASELINE, 1)


def test_a_variant_that_is_refused_midway_falls_back_to_the_baseline(rig, chat, script):
    async def refusing(request):
        refused = (await request.json())["system"] == REWRITTEN
        return web.json_response({}, status=400) if refused else await claude(request)

    chat.say("One")
    script.handler = refusing
    assert rig.row(chat.say("Two")).refused
    script.seen.clear()
    chat.say("Three")
    assert [seen.json()["system"] for seen in script.seen] == [BASELINE]


def test_a_clients_own_mistake_reaches_it_where_nothing_was_rewritten(chat, script):
    chat.request["system"] = "Another application."
    chat.say("One")
    chat.request["messages"][1]["content"][0]["thinking"] = "Edited."
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        chat.say("Two")
    assert len(script.seen) == 2


def test_tokens_are_counted_under_the_conversations_prompt(rig, chat, script):
    first = rig.row(chat.say("One"))
    draft = [*chat.request["messages"], {"role": "user", "content": "A draft"}]
    assert chat.sdk.messages.count_tokens(**chat.request | {"messages": draft}).input_tokens
    assert script.seen[-1].json() == {"model": "m", "system": REWRITTEN, "messages": draft}
    assert rig.row(chat.say("Two")).follows == first.id
    assert len(rig.sql("SELECT id FROM requests")) == 2


def test_a_replay_sends_no_thinking_that_another_prompt_made_or_that_was_redacted(rig, chat):
    chat.say("One")
    row = rig.row(chat.say("Two"))
    for logged in (row, Redactor(rig.config)(row)):
        for prompt in (BASELINE, REWRITTEN):
            body = Case.logged(logged, None, lambda _: None).request("m", prompt)
            assert is_valid(body)
            assert [message["role"] for message in body["messages"]] == ROLES


ROLES = ["user", "assistant", "user"]
USER, SAID = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
THOUGHT = {"type": "thinking", "thinking": "Hm", "signature": "s"}
USE = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c"}]}
CALL = {"type": "function_call", "call_id": "c", "name": "f"}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"messages": [USER, SAID | {"content": [THOUGHT]}, USER]}, {"messages": [USER, USER]}),
        ({"messages": [SAID | {"thinking_blocks": [THOUGHT]}]}, {"messages": [SAID]}),
        (
            {"messages": [SAID | {"reasoning_details": [{"format": "anthropic-claude-v1"}]}]},
            {"messages": [SAID]},
        ),
        ({"messages": [SAID | {"reasoning_content": "Hm"}]}, None),
        ({"messages": [SAID | {"reasoning_details": [{"format": "google-gemini-v1"}]}]}, None),
        (
            {"input": [{"type": "reasoning", "encrypted_content": "x"}, CALL | {"id": "fc"}]},
            {"input": [CALL]},
        ),
        ({"input": "What is reasoning?"}, None),
        (
            {
                "thinking": {"type": "enabled"},
                "messages": [SAID | {"content": [THOUGHT, USE]}, RESULT],
            },
            {"messages": [SAID | {"content": [USE]}, RESULT]},
        ),
    ],
)
def test_only_signed_thinking_is_left_out(body, expected):
    assert json.loads(thinking.strip(json.dumps(body).encode()).body) == (expected or body)
