"""An OpenAI-wire server on loopback whose replies come from a function."""

import asyncio
import itertools
import json
import re
import threading

from aiohttp import web


def system_of(body):
    systems = (m for m in body.get("messages", []) if m["role"] in ("system", "developer"))
    return body.get("instructions") or next((m["content"] for m in systems), "")


def query_of(body):
    turns = body.get("messages") or body["input"]
    if isinstance(turns, str):
        return turns
    return next(turn["content"] for turn in reversed(turns) if turn.get("role") == "user")


def addition_of(body):
    """The text that a call asks to have checked, if it is such a call."""
    found = re.search(r"<addition>\n(.*)\n</addition>", str(query_of(body)), re.DOTALL)
    return found and found[1]


class Upstream:
    """Answers with `answer(body)`: text, or an aiohttp response to send as it is.

    `versions` maps a requested model to the name that it is served under. The model "writer" checks
    a variant with `check(text)`, and names any problem `title`.
    """

    def __init__(self, answer=lambda body: "ok"):
        self.answer = answer
        self.check = lambda text: "<conflict>none</conflict>"
        self.title = "<title>A problem</title>"
        self.versions = {}
        self.received = []
        self._ids = itertools.count()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/v1/responses", self._complete)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def calls_to(self, model):
        return [body for body in self.received if body["model"] == model]

    def _answer(self, body):
        if body.get("model") == "writer":
            if (checked := addition_of(body)) is not None:
                return self.check(checked)
            if "between <title> and </title>" in str(query_of(body)):
                return self.title
        return self.answer(body)

    async def _complete(self, request):
        body = await request.json()
        self.received.append(body)
        text = self._answer(body)
        if not isinstance(text, str):
            return text
        head = {
            "id": f"reply-{next(self._ids)}",
            "model": self.versions.get(body["model"], body["model"]),
        }
        if "messages" not in body:
            return web.json_response(head | _response(text))
        if body.get("stream"):
            return web.Response(text=_stream(head, text), content_type="text/event-stream")
        return web.json_response(head | _completion(text))


def _completion(text):
    message = {"role": "assistant", "content": text}
    return {
        "object": "chat.completion",
        "created": 0,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25},
    }


def _response(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "object": "response",
        "created_at": 0,
        "status": "completed",
        "output": [{"type": "message", "id": "msg", "role": "assistant", "content": content}],
        "usage": {"input_tokens": 20, "output_tokens": 5, "total_tokens": 25},
    }


def _stream(head, text):
    choices = [{"delta": {"content": text}}, {"delta": {}, "finish_reason": "stop"}]
    chunks = (
        head | {"object": "chat.completion.chunk", "created": 0, "choices": [{"index": 0} | choice]}
        for choice in choices
    )
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
