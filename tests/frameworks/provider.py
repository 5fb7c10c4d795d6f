"""A scripted model that calls tools and fills schemas, in three wire formats, plain or streamed."""

import json
import re
import uuid
from typing import NamedTuple

from aiohttp import web

from tests.gateway.proxy.rig import SSE


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: dict


def serve(answer):
    """A handler for `Script`. `answer(body)` is the text that the model has for the user."""

    def act(_, body):
        call = _call(body, text := answer(body))
        return (call.name, call.arguments) if call else _shaped(body, text)

    return acting(act)


def acting(act):
    """`act(wire, body)` is the reply's text, or a call's name and arguments.

    The `body` of a request that continues an earlier reply has the whole conversation.
    """
    kept = {}

    async def handler(request):
        body, wire = await request.json(), request.path.rpartition("/")[2]
        plain, stream = FORMATS[wire]
        body = _resumed(body, kept)
        done = act(wire.replace("completions", "chat"), body)
        text, call = (done, None) if isinstance(done, str) else ("", ToolCall(_new("call"), *done))
        reply = {"id": _new("reply"), "model": body["model"]} | plain(text, call)
        if "thread" in body or wire == "responses":
            kept[reply["id"]] = body, reply
        if not body.get("stream"):
            return web.json_response(reply)
        return web.Response(text="".join(stream(reply)), headers=SSE)

    return handler


def _resumed(body, kept):
    """As Anthropic does, it takes a thread's system prompt and tools only with its first turn."""
    if isinstance(body.get("input"), str):
        body["input"] = [{"role": "user", "content": body["input"]}]
    if previous := body.get("previous_response_id"):
        before, reply = kept[previous]
        return body | {"input": [*before["input"], *reply["output"], *body["input"]]}
    if previous := body.get("thread", {}).get("previous_message_id"):
        assert not body.keys() & {"system", "tools"}
        before, reply = kept[previous]
        said = {"role": "assistant", "content": reply["content"]}
        return before | body | {"messages": [*before["messages"], said, *body["messages"]]}
    return body


def _call(body, text):
    """The first tool on offer, unless the history shows a call of it since the user last spoke."""
    for tool in body.get("tools") or ():
        tool = tool.get("function", tool)
        turns = body.get("messages") or body["input"]
        asked = [n for n, turn in enumerate(turns) if _by_user(turn)]
        if tool["name"] not in json.dumps(turns[max(asked, default=0) :]):
            schema = tool.get("parameters") or tool["input_schema"]
            return ToolCall(_new("call"), tool["name"], _filled(schema, text))
    return None


def _by_user(turn):
    return turn.get("role") == "user" and "tool_result" not in json.dumps(turn)


def _shaped(body, text):
    """The text as the request wants it: in a JSON schema's fields, in DSPy's, or bare."""
    wanted = body.get("response_format") or body.get("text", {}).get("format") or {}
    if schema := wanted.get("json_schema", wanted).get("schema"):
        return json.dumps(_filled(schema, text))
    if wanted.get("type") == "json_object":
        return json.dumps({"answer": text})
    fields = dict.fromkeys(re.findall(r"<(\w+)>\\n\{\1\}", json.dumps(body)))
    return "".join(f"<{field}>\n{text}\n</{field}>\n" for field in fields) or text


def _filled(schema, text):
    return dict.fromkeys(schema.get("properties", ()), text)


def _new(kind):
    return f"{kind}_{uuid.uuid4().hex[:24]}"


def _completion(text, call):
    message = {"role": "assistant", "content": text or None}
    if call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        message["tool_calls"] = [{"id": call.id, "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
    return {"object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}


def _chunks(reply):
    [choice] = reply["choices"]
    for call in choice["message"].get("tool_calls", ()):
        call["index"] = 0
    head = {name: reply[name] for name in ("id", "model", "created")}
    for delta, finish in ((choice["message"], None), ({}, choice["finish_reason"])):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        chunk = head | {"object": "chat.completion.chunk", "choices": choices}
        yield f"data: {json.dumps(chunk)}\n\n"
    yield "data: [DONE]\n\n"


def _response(text, call):
    if call:
        item = {"type": "function_call", "call_id": call.id, "name": call.name}
        item["arguments"] = json.dumps(call.arguments)
    else:
        part = {"type": "output_text", "text": text, "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [part]}
    usage = {"input_tokens": 20, "output_tokens": 5, "total_tokens": 25}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    output = [item | {"id": _new("item"), "status": "completed"}]
    head = {"object": "response", "created_at": 1, "status": "completed"}
    return head | {"output": output, "usage": usage}


def _response_events(reply):
    [item] = reply["output"]
    yield _event("response.created", response=reply | {"status": "in_progress", "output": []})
    yield _event("response.output_item.added", output_index=0, item=item | {"content": []})
    for part in item.get("content", ()):
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        yield _event("response.content_part.added", **place, part=part | {"text": ""})
        yield _event("response.output_text.delta", **place, delta=part["text"], logprobs=[])
    yield _event("response.output_item.done", output_index=0, item=item)
    yield _event("response.completed", response=reply)


def _message(text, call):
    block = {"type": "text", "text": text}
    if call:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
    head = {"type": "message", "role": "assistant", "content": [block]}
    usage = {"input_tokens": 20, "output_tokens": 5}
    return head | {"stop_reason": "tool_use" if call else "end_turn", "usage": usage}


def _message_events(reply):
    [block] = reply["content"]
    if block["type"] == "text":
        empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty = {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    yield _event("message_start", message=reply | {"content": [], "stop_reason": None})
    yield _event("content_block_start", index=0, content_block=block | empty)
    yield _event("content_block_delta", index=0, delta=delta)
    yield _event("content_block_stop", index=0)
    yield _event("message_delta", delta={"stop_reason": reply["stop_reason"]}, usage=reply["usage"])
    yield _event("message_stop")


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"


FORMATS = {
    "completions": (_completion, _chunks),
    "responses": (_response, _response_events),
    "messages": (_message, _message_events),
}
