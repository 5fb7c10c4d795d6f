"""Other providers through litellm, against loopback servers that speak their wire formats."""

import json
import shutil
import struct
import zlib

import httpx
import pytest

from gateway.store.engines.duckdb import DuckStore
from tests.gateway.proxy.rig import BASELINE, REWRITTEN, Rig, Script, completion, events, messages

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")  # litellm's own types

CLAUDE, GEMINI, NOVA = "claude-sonnet-4-5", "gemini-2.5-flash", "amazon.nova-lite-v1:0"
OWN_KEY, TOKEN = {"authorization": "Bearer sk-own"}, {"authorization": "Bearer let-me-in"}
MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": f"{CLAUDE}-20250929",
    "content": [{"type": "text", "text": "Hello"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 9, "output_tokens": 2},
}
MESSAGE_EVENTS = [
    {"type": "message_start", "message": MESSAGE | {"content": [], "stop_reason": None}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hello"}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
    {"type": "message_stop"},
]
CANDIDATES = {
    "candidates": [
        {"content": {"role": "model", "parts": [{"text": "Hello"}]}, "finishReason": "STOP"}
    ],
    "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 2, "totalTokenCount": 11},
    "modelVersion": f"{GEMINI}-001",
}
CONVERSE = {
    "output": {"message": {"role": "assistant", "content": [{"text": "Hello"}]}},
    "stopReason": "end_turn",
    "usage": {"inputTokens": 9, "outputTokens": 2, "totalTokens": 11},
}


def aws_event(kind, payload):
    fields = {":message-type": "event", ":event-type": kind}
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(head) + len(body), len(head))
    frame += struct.pack(">I", zlib.crc32(frame)) + head + body
    return frame + struct.pack(">I", zlib.crc32(frame))


CONVERSE_EVENTS = [
    aws_event("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "Hello"}}),
    aws_event("messageStop", {"stopReason": "end_turn"}),
    aws_event("metadata", {"usage": CONVERSE["usage"]}),
]


@pytest.fixture(scope="module")
def translating(shared_script, empty_duckdb, tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("providers"), shared_script.origin
    settings = {
        "models": (CLAUDE, GEMINI, NOVA),
        "server": {"client_token": "let-me-in"},
        "upstreams": {
            "anthropic": {"provider": "anthropic", "models": ["claude*"], "url": url},
            "gemini": {"provider": "gemini", "models": ["gemini*"], "url": url},
            "bedrock": {"provider": "bedrock", "models": ["amazon.*"], "url": url},
            "openai": {"provider": "openai", "models": ["gpt*"], "url": shared_script.url},
        },
    }
    with (
        pytest.MonkeyPatch.context() as environment,
        DuckStore(shutil.copy(empty_duckdb, folder)) as store,
        Rig(folder, store, shared_script.url, **settings) as rig,
    ):
        for name in (
            "ANTHROPIC_API_KEY",
            "GEMINI_API_KEY",
            "OPENAI_API_KEY",
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
        ):
            environment.setenv(name, "held")
        environment.setenv("AWS_REGION_NAME", "us-east-1")
        environment.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield rig


@pytest.fixture
def rig(translating, script):
    return translating


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize(
    ("model", "plain", "pieces", "served"),
    [
        (CLAUDE, MESSAGE, [events(*MESSAGE_EVENTS)], MESSAGE["model"]),
        (GEMINI, CANDIDATES, [events(CANDIDATES)], CANDIDATES["modelVersion"]),
        (NOVA, CONVERSE, CONVERSE_EVENTS, NOVA),
    ],
    ids=["anthropic", "gemini", "bedrock"],
)
def test_chat_is_translated_with_the_served_version(
    rig, script, model, plain, pieces, served, stream
):
    script.stream(*pieces) if stream else script.reply(plain)
    raw = rig.sdk.with_options(api_key="let-me-in").chat.completions.with_raw_response.create(
        model=model, messages=messages(), stream=stream
    )
    if stream:
        assert "".join(each.choices[0].delta.content or "" for each in raw.parse()) == "Hello"
    else:
        assert raw.parse().choices[0].message.content == "Hello"
    [seen] = script.seen
    assert json.dumps(REWRITTEN) in seen.body.decode()
    assert "let-me-in" not in repr(seen)
    row = rig.row(raw)
    assert (row.reply, row.model_version, row.ended) == ("Hello", served, "completed")


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_responses_are_translated_too(rig, script, stream):
    script.stream(events(*MESSAGE_EVENTS)) if stream else script.reply(MESSAGE)
    raw = rig.sdk.responses.with_raw_response.create(
        model=CLAUDE, instructions=BASELINE, input="Hi", stream=stream
    )
    response = list(raw.parse())[-1].response if stream else raw.parse()
    assert response.output_text == "Hello"
    assert (rig.row(raw).reply, rig.row(raw).model_version) == ("Hello", MESSAGE["model"])


def test_a_held_key_is_spent_only_for_the_client_token(rig, script):
    script.reply(MESSAGE)
    for model, headers in [(CLAUDE, {}), (GEMINI, {}), (NOVA, {}), (NOVA, OWN_KEY)]:
        assert rig.chat(headers, model=model).status_code == 401
    for headers in (OWN_KEY, TOKEN):
        rig.chat(headers, model=CLAUDE)
    assert [seen.headers["x-api-key"] for seen in script.seen] == ["sk-own", "held"]


def test_a_request_cannot_point_litellm_at_another_host(rig, script):
    script.reply(CANDIDATES)
    with Script() as other:
        options = dict.fromkeys(["api_base", "base_url", "mock_response"], other.origin)
        assert rig.chat(TOKEN, model=GEMINI, **options).json()["usage"]["total_tokens"] == 11
        assert rig.chat(TOKEN, model=f"gemini/{other.origin}").status_code == 400
        tools = [{"type": "mcp", "server_url": other.origin}]
        assert rig.chat(TOKEN, model=GEMINI, tools=tools).status_code == 400
        image = {"type": "image_url", "image_url": {"url": f"{other.origin}/a.png"}}
        assert rig.chat(TOKEN, model=NOVA, messages=messages([image])).status_code == 400
    assert not other.seen


@pytest.mark.parametrize("stream", [False, True])
def test_an_error_keeps_its_status_and_retry_after(rig, script, stream):
    error = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down"}}
    script.reply(error, status=429, headers={"retry-after": "7"})
    response = rig.chat(OWN_KEY, model=CLAUDE, stream=stream)
    assert (response.status_code, response.headers["retry-after"], len(script.seen)) == (
        429,
        "7",
        1,
    )
    assert "Slow down" in response.json()["error"]["message"]


@pytest.mark.parametrize("abort", [False, True], ids=["cleanly", "abruptly"])
def test_a_cut_stream_is_an_error(rig, script, abort):
    script.stream(events(*MESSAGE_EVENTS[:3]), abort=abort)
    with pytest.raises(httpx.RemoteProtocolError):
        rig.chat(OWN_KEY, model=CLAUDE, stream=True)


@pytest.mark.parametrize("field", ["conversation", "previous_response_id", "prompt", "background"])
def test_state_that_translation_would_lose_is_refused_by_name(rig, script, field):
    body = {"model": CLAUDE, "input": "And then?", field: "x_1"}
    response = rig.http.post("/v1/responses", json=body, headers=OWN_KEY)
    assert (response.status_code, script.seen) == (400, [])
    assert f"`{field}`" in response.json()["error"]["message"]


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/messages/count_tokens"])
def test_a_request_in_the_providers_own_format_is_relayed(rig, script, path):
    script.reply(MESSAGE)
    for key in ("sk-own", "let-me-in"):
        sent = rig.http.post(
            path, json={"model": CLAUDE, "messages": []}, headers={"x-api-key": key}
        )
        assert (sent.json(), script.seen[-1].body) == (MESSAGE, sent.request.content)
    seen = [(each.target, each.headers["x-api-key"]) for each in script.seen]
    assert seen == [(path, "sk-own"), (path, "held")]
    refused = rig.http.post(path, json={"model": GEMINI, "messages": []}, headers=TOKEN)
    assert refused.json()["error"]["type"] == "not_found_error"


def test_only_the_two_logged_endpoints_are_translated(rig):
    response = rig.http.post("/v1/embeddings", json={"model": CLAUDE}, headers=TOKEN)
    assert response.json()["error"]["code"] == "unsupported_endpoint"


@pytest.mark.parametrize("named", [{"provider": "anthropic"}, {}], ids=["provider", "url"])
def test_anthropics_protocol_never_falls_through_to_another_upstream(
    script, store, tmp_path, named
):
    with Script() as theirs:
        upstreams = {"theirs": named | {"models": ["claude-s*"], "url": theirs.url}}
        with Rig(tmp_path, store, script.url, upstreams=upstreams) as rig:
            batch = {"requests": [{"custom_id": "1", "params": {"model": CLAUDE}}]}
            key = {"x-api-key": "sk-ant", "anthropic-version": "2023-06-01"}
            assert rig.http.post("/v1/messages/batches", json=batch).is_success
            for path in ("/v1/messages/batches/b_1", "/v1/models", "/v1/files"):
                assert rig.http.get(path, headers=key).is_success
            unlisted = {"model": "claude-opus-5", "messages": []}
            refused = rig.http.post("/v1/messages/count_tokens", json=unlisted, headers=key)
            assert "claude-opus-5" in refused.json()["error"]["message"]
            assert (len(theirs.seen), script.seen) == (4, [])
            assert rig.http.get("/v1/models", headers=OWN_KEY).is_success
            assert (len(theirs.seen), len(script.seen)) == (4, 1)


EXTRAS = {
    "metadata": {"user_id": "ada"},
    "prompt_cache_retention": "24h",
    "max_tool_calls": 3,
    "speed": "fast",
    "cache_control": {"type": "ephemeral"},
    "seed": 7,
    "novel": True,
}
RESPONSE = {"id": "r", "object": "response", "created_at": 1, "status": "completed", "output": []}


@pytest.mark.parametrize(
    ("model", "path", "reply", "arriving"),
    [
        ("claude-opus-5", "chat/completions", MESSAGE, "metadata speed cache_control"),
        ("claude-opus-5", "responses", MESSAGE, "metadata speed cache_control"),
        ("gpt-5", "chat/completions", completion(), "metadata prompt_cache_retention seed"),
        ("gpt-5", "responses", RESPONSE, "metadata prompt_cache_retention max_tool_calls"),
    ],
)
def test_a_field_arrives_or_the_client_is_told(rig, script, model, path, reply, arriving):
    script.reply(reply)
    asked = {"input": "Hi"} if path == "responses" else {"messages": messages()}
    headers = TOKEN | {"anthropic-workspace-id": "w", "openai-project": "p"}
    sent = rig.http.post(f"/v1/{path}", json={"model": model} | asked | EXTRAS, headers=headers)
    [seen] = script.seen
    arrived = {name for name, value in EXTRAS.items() if seen.json().get(name) == value}
    assert arrived == set(arriving.split())
    assert set(sent.headers["x-causeway-dropped"].split(", ")) == EXTRAS.keys() - arrived
    carried = [seen.headers.get(name) for name in ("anthropic-workspace-id", "openai-project")]
    assert carried == (["w", None] if "claude" in model else [None, "p"])


def test_the_log_names_the_deployment_that_azure_goes_by(script, store, tmp_path):
    with Rig(tmp_path, store, f"{script.origin}/openai/deployments/east") as rig:
        body = {"model": "gpt-4", "messages": messages()}
        paths = ("/v1/chat/completions", "/openai/deployments/west/chat/completions")
        assert [rig.row(rig.http.post(path, json=body)).model for path in paths] == ["east", "west"]
        beside = rig.http.post("/openai/responses", json={"model": "north", "input": "Hi"})
        assert rig.row(beside).model == "north"
    assert [seen.target.split("/")[-3] for seen in script.seen] == ["east", "west", ""]
