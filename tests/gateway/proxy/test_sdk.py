"""The official SDKs, changed in nothing but their base URL."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import openai
import pydantic
import pytest
from aiohttp import web

from tests.gateway.proxy.rig import (
    BASELINE,
    REWRITTEN,
    SSE,
    Rig,
    chunk,
    completion,
    events,
    messages,
)

EXAMPLES = Path(__file__).parents[3] / "examples"


def chat_events():
    chunks = chunk(role="assistant", content="Hel"), chunk("stop", content="lo")
    own = {"id": completion()["id"]}
    return events(*(each | own for each in chunks), "[DONE]")


def response(text="Hello", **fields):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "msg", "role": "assistant", "content": [part]}
    usage = {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}}
    head = {"id": f"resp_{os.urandom(4).hex()}", "object": "response", "model": "m-2026"}
    return head | {"status": "completed", "output": [item], "usage": usage} | fields


def response_events():
    done = response()
    [item], where = done["output"], {"output_index": 0, "content_index": 0, "item_id": "msg"}
    return events(
        {"type": "response.created", "response": done | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "item": item | {"content": []}, **where},
        {"type": "response.content_part.added", "part": item["content"][0] | {"text": ""}, **where},
        {"type": "response.output_text.delta", "delta": "Hello", "logprobs": [], **where},
        {"type": "response.completed", "response": done},
    )


async def anything(request):
    chat = "messages" in (body := await request.json())
    if body.get("stream"):
        return web.Response(body=chat_events() if chat else response_events(), headers=SSE)
    return web.json_response(completion("Hello") if chat else response())


def prompts(script):
    bodies = [seen.json() for seen in script.seen]
    return [body.get("instructions") or body["messages"][0]["content"] for body in bodies]


def test_the_sync_client_and_its_stream_helpers(rig, script):
    script.handler = anything
    chat = {"model": "m", "messages": messages("sync")}
    asked = {"model": "m", "instructions": BASELINE, "input": "sync"}
    assert rig.sdk.chat.completions.create(**chat).choices[0].message.content == "Hello"
    with rig.sdk.chat.completions.stream(**chat) as stream:
        assert stream.get_final_completion().choices[0].message.content == "Hello"
    assert rig.sdk.responses.create(**asked).output_text == "Hello"
    with rig.sdk.responses.stream(**asked) as stream:
        assert stream.get_final_response().output_text == "Hello"
    assert prompts(script) == [REWRITTEN] * 4
    rows = rig.sql("SELECT * FROM requests WHERE query = 'sync' ORDER BY created_at")
    assert {(row["reply"], row["ended"]) for row in rows} == {("Hello", "completed")}
    assert [row["cached_tokens"] for row in rows] == [None, None, 4, 4]


def test_the_async_client_and_its_stream_helpers(rig, script):
    async def ask():
        async with openai.AsyncOpenAI(base_url=f"{rig.url}/v1", api_key="sk") as client:
            plain = await client.chat.completions.create(model="m", messages=messages())
            async with client.chat.completions.stream(model="m", messages=messages()) as stream:
                streamed = await stream.get_final_completion()
            async with client.responses.stream(
                model="m", instructions=BASELINE, input=""
            ) as stream:
                last = await stream.get_final_response()
        return {each.choices[0].message.content for each in (plain, streamed)} | {last.output_text}

    script.handler = anything
    assert asyncio.run(ask()) == {"Hello"}
    assert prompts(script) == [REWRITTEN] * 3


def test_structured_output_tools_and_several_choices(rig, script):
    class Answer(pydantic.BaseModel):
        reasoning: str
        answer: int

    call = {"id": "c1", "type": "function", "function": {"name": "Answer", "arguments": "{}"}}
    text = '{"reasoning": "", "answer": 4}'
    choices = [
        {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"},
        {"index": 1, "message": {"role": "assistant", "content": text.replace("4", "5")}},
    ]
    script.reply(completion(choices=choices))
    raw = rig.sdk.chat.completions.with_raw_response.parse(
        model="m", messages=messages(), n=2, response_format=Answer
    )
    assert [choice.message.parsed.answer for choice in raw.parse().choices] == [4, 5]
    schema = script.seen[0].json()["response_format"]["json_schema"]["schema"]
    assert (list(schema["properties"]), rig.row(raw).reply) == (["reasoning", "answer"], text)

    script.reply(completion(choices=[{"message": {"tool_calls": [call]}}]))
    row = rig.row(rig.chat(tools=[openai.pydantic_function_tool(Answer)]))
    assert row.tools
    assert json.loads(row.tool_calls) == [{"id": "c1", **call["function"]}]


def test_conversations_keep_their_prompt_with_no_help_from_the_client(rig, script):
    script.handler = anything
    options = {"model": "m", "extra_headers": {"x-causeway-route": "mixed"}}
    for number in range(12):
        turns = messages(f"Order {number}")
        turns.append(rig.sdk.chat.completions.create(messages=turns, **options).choices[0].message)
        rig.sdk.chat.completions.create(messages=[*turns, messages("And?")[1]], **options)
        first = rig.sdk.responses.create(instructions=BASELINE, input="Hi", **options)
        rig.sdk.responses.create(
            instructions=BASELINE, input="And?", previous_response_id=first.id, **options
        )
    sent = prompts(script)
    assert sent[::2] == sent[1::2]
    assert len(set(sent)) == 2


def test_instructions_are_neither_inherited_nor_hidden_from_the_echo(rig, script):
    script.reply(response(instructions=REWRITTEN))
    first = rig.sdk.responses.create(model="m", instructions=BASELINE, input="Hi")
    assert first.instructions == REWRITTEN
    rig.sdk.responses.create(model="m", input="And?", previous_response_id=first.id)
    assert "instructions" not in script.seen[1].json()


def test_azure_clients(script, store, tmp_path):
    with Rig(tmp_path, store, f"{script.origin}/openai/v1") as rig:
        azure = openai.AzureOpenAI(azure_endpoint=rig.url, api_key="az", api_version="2025-01")
        plain = azure.chat.completions.create(model="m", messages=messages())
        azure.post("/feedback", body={"id": plain.id, "score": 1}, cast_to=object)
        script.reply(response(model="m"), headers={"x-ms-served-model": "gpt-2026"})
        raw = azure.responses.with_raw_response.create(model="m", instructions=BASELINE, input="")
        assert rig.row(raw).model_version == "gpt-2026"
        rig.http.post("/openai/deployments/m/chat/completions", json={"messages": messages()})
        rig.http.post("/openai/v1/chat/completions", json={"model": "m", "messages": messages()})
        azure.close()
    assert [seen.target for seen in script.seen] == [
        "/openai/deployments/m/chat/completions?api-version=2025-01",
        "/openai/responses?api-version=2025-01",
        "/openai/deployments/m/chat/completions",
        "/openai/v1/chat/completions",
    ]
    assert (prompts(script), script.seen[0].headers["api-key"]) == ([REWRITTEN] * 4, "az")


@pytest.mark.parametrize("language", ["python", "node"])
def test_the_example_applications_ask_and_send_feedback(rig, script, language):
    if language == "node" and not (
        shutil.which("node") and (EXAMPLES / "node/node_modules").exists()
    ):
        pytest.skip("needs Node, and `npm install` in examples/node")
    script.handler = anything
    command = [sys.executable, "shop.py"] if language == "python" else ["node", "shop.js"]
    settings = {"CAUSEWAY_URL": f"{rig.url}/v1", "OPENAI_API_KEY": "sk", "MODEL": language}
    done = subprocess.run(
        command, cwd=EXAMPLES / language, env=os.environ | settings, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.count("Hello")) == (0, 3), done.stderr
    outcomes = rig.sql(
        """SELECT wire, scorer = 'feedback', outcome FROM outcomes JOIN requests ON id = request_id
           WHERE model = ? ORDER BY requests.created_at""",
        language,
    )
    assert [tuple(row.values()) for row in outcomes] == [
        ("chat", False, 0),  # by whichever scorer the shared route's references have picked
        ("chat", True, 1),
        ("responses", True, 0.8),
    ]
