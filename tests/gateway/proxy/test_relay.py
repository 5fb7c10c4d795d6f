"""Apart from the system prompt, each side gets what the other sent."""

import asyncio
import gzip
import json
import random
import socket
import threading
import zlib
from itertools import pairwise

import httpx
import openai
import pytest
from aiohttp import web
from msgspec.structs import replace

from tests.gateway.proxy.rig import (
    BASELINE,
    BRIEF,
    REWRITTEN,
    SSE,
    Rig,
    chunk,
    completion,
    events,
    messages,
)
from tests.harness.gateway import free_port

CHAT = "/v1/chat/completions"
STREAMED = {"model": "m", "stream": True, "messages": messages()}
ODD = (
    rb'{ "seed":18446744073709551617,"metadata":{"b":"\ud83d\u0000","a":1.50},"model":"m",'
    rb'"messages":[{"role":"developer","content":"%s"},{"role":"user","content":"\udc00\u0000"}]}'
)


def test_a_rewrite_changes_only_the_prompts_bytes(rig, script):
    response = rig.http.post(CHAT, content=ODD % BASELINE.encode())
    assert script.seen[0].body == ODD % json.dumps(REWRITTEN)[1:-1].encode()
    assert response.headers["x-causeway-route"] == "shop"
    assert response.headers["x-causeway-variant"] == BRIEF.id
    row = rig.row(response)
    assert (row.baseline, row.prompt, row.variant) == (BASELINE, REWRITTEN, BRIEF.id)
    assert (row.query[0], row.reply, row.model_version) == ("\ufffd", "ok", "m-2026")
    assert BASELINE.encode() not in row.body


def test_a_bypassed_request_goes_out_byte_for_byte_and_is_logged(rig, script):
    sent = gzip.compress(ODD % BASELINE.encode())
    headers = {"content-encoding": "gzip", "x-team": "a", "authorization": "Bearer sk-1"}
    ours = {"x-causeway-bypass": "1", "connection": "keep-alive, x-hop", "x-hop": "1"}
    response = rig.http.post(f"{CHAT}?a=%2F+b", content=sent, headers=headers | ours)
    [seen] = script.seen
    assert (seen.body, seen.target) == (sent, f"{CHAT}?a=%2F+b")
    theirs = {k: v for k, v in response.request.headers.items() if k not in ours}
    assert seen.headers == theirs | {"host": script.origin.removeprefix("http://")}
    assert (rig.row(response).variant, rig.row(response).baseline) == ("baseline", BASELINE)


def test_a_compressed_request_with_a_large_image_is_rewritten(rig, script):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 5_000_000}}
    body = json.dumps({"model": "m", "messages": messages([image])}).encode()
    rig.http.post(CHAT, content=gzip.compress(body), headers={"content-encoding": "gzip"})
    assert "content-encoding" not in script.seen[0].headers
    assert script.seen[0].json()["messages"] == messages([image], REWRITTEN)


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"messages":7}', b'{"model":"\xff"}'])
def test_a_malformed_body_is_the_upstreams_to_refuse(rig, script, body):
    script.reply({"error": {"message": "bad"}}, status=400)
    response = rig.http.post(CHAT, content=body)
    assert (response.status_code, [seen.body for seen in script.seen]) == (400, [body])
    assert rig.row(response).ended == "upstream_error"


def test_bodies_past_the_limits_are_refused(script, store, tmp_path):
    with Rig(tmp_path, store, script.url, server={"max_body_mb": 1}) as rig:
        large = b" " * (2**20 + 1)
        packed = {"content": gzip.compress(large), "headers": {"content-encoding": "gzip"}}
        assert rig.http.post(CHAT, content=large).status_code == 413
        assert rig.http.post(CHAT, **packed).status_code == 413
        assert (
            rig.http.post(CHAT, content=b"[" * 100_000).json()["error"]["code"]
            == "nested_too_deeply"
        )
        assert not script.seen
        assert rig.http.post("/v1/files", content=large).status_code == 200


def test_a_prompt_is_added_only_where_the_operator_allows(script, store, tmp_path):
    rig = Rig(tmp_path, store, script.url, routes={"open": {"add_system_prompt": True}})
    for route in ("open", "closed"):
        rig.explore(route, BRIEF, baseline="")
    with rig:
        for route in ("open", "closed"):
            rig.chat({"x-causeway-route": route}, messages=messages()[1:])
    sent = [seen.json()["messages"] for seen in script.seen]
    assert sent == [messages(system=BRIEF.text), messages()[1:]]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [307, 429, 500])
def test_an_error_keeps_its_status_body_and_headers_and_is_not_retried(rig, script, status, stream):
    headers = {"retry-after": "7", "x-request-id": "r1", "x-ratelimit-limit-tokens": "9"}
    headers |= {"location": f"{script.url}/elsewhere", "set-cookie": "a=b"}
    script.reply({"error": {"message": "no"}}, status=status, headers=headers)
    response = rig.chat(stream=stream)
    rig.http.cookies.clear()
    assert (response.status_code, response.json()) == (status, {"error": {"message": "no"}})
    assert headers.items() <= response.headers.items()
    [seen] = script.seen
    assert "cookie" not in seen.headers
    assert (rig.row(response).ended, rig.row(response).status) == ("upstream_error", status)


def test_a_refused_rewrite_is_followed_by_the_original_once(rig, script):
    async def fussy(request):
        refused = BRIEF.text.encode() in await request.read()
        return web.json_response(completion(), status=400 if refused else 200)

    script.handler = fussy
    label = {"x-causeway-conversation": "refused"}
    response = rig.chat(label)
    assert (response.status_code, response.headers["x-causeway-variant"]) == (200, "baseline")
    assert script.seen[1].body == response.request.content
    row = rig.row(response)
    assert (row.refused, row.variant, row.prompt, row.ended) == (True, BRIEF.id, None, "completed")
    rig.chat(label)
    assert len(script.seen) == 3


@pytest.mark.parametrize("status", [400, 429, 502])
def test_a_400_is_not_the_variants_fault_if_the_original_fails_too(rig, script, status):
    statuses = iter([400, status])

    async def failing(request):
        return web.json_response({"error": {}}, status=next(statuses))

    script.handler = failing
    response = rig.chat()
    assert (response.status_code, len(script.seen), rig.row(response).refused) == (status, 2, False)


def test_a_dead_upstream_is_named(store, tmp_path):
    origin = f"http://127.0.0.1:{free_port()}"
    with Rig(tmp_path, store, f"{origin}/v1") as rig:
        response = rig.chat()
        assert response.status_code == rig.http.get("/v1/models").status_code == 502
        assert origin in response.json()["error"]["message"]
        row = rig.row(response)
        assert (row.ended, row.error) == ("upstream_error", response.json()["error"]["message"])


def test_the_providers_message_is_logged_without_the_key(rig, script):
    script.reply({"error": {"message": "Incorrect API key: sk-client. " + "x " * 9000}}, status=401)
    error = rig.row(rig.chat({"authorization": "Bearer sk-client"})).error
    assert (error[:27], len(error) <= 2000) == ("Incorrect API key: [key]. x", True)


def test_a_web_page_under_a_200_is_relayed_and_logged_as_an_error(rig, script):
    script.stream(page := b"<html><title>Sign in</title>", headers={"content-type": "text/html"})
    row = rig.row(response := rig.chat())
    assert (response.status_code, response.content) == (200, page)
    assert (row.ended, row.error) == ("upstream_error", "the upstream sent a web page: Sign in")


def test_a_background_response_is_logged_as_queued(rig, script):
    script.reply({"id": "resp_1", "object": "response", "status": "queued", "output": []})
    sent = rig.http.post("/v1/responses", json={"model": "m", "input": "Hi", "background": True})
    assert (rig.row(sent).ended, rig.row(sent).reply_id) == ("queued", "resp_1")


@pytest.mark.parametrize("seed", range(8))
def test_any_chunking_gives_the_same_bytes_and_the_same_row(rig, script, seed):
    rng = random.Random(seed)
    words = rng.choices(["é", "😀", "\u2028", "data: ", "\n\n"], k=6)
    lines = [json.dumps(chunk(content=word), ensure_ascii=False) for word in words]
    sent = (b": hello\n\n" + events(*lines, "[DONE]")).replace(b"\n", rng.choice([b"\n", b"\r\n"]))
    rows = []
    for cuts in (0, 40):
        points = [0, *sorted(rng.sample(range(1, len(sent)), cuts)), len(sent)]
        script.stream(*(sent[start:end] for start, end in pairwise(points)))
        response = rig.chat(stream=True)
        assert response.content == sent
        rows.append(replace(rig.row(response), id="", created_at=0, latency_ms=0, conversation=""))
    assert rows[0] == rows[1]
    assert (rows[0].reply, rows[0].output_tokens) == ("".join(words), None)
    assert "stream_options" not in script.seen[0].json()


@pytest.mark.parametrize("compressed", [False, True])
def test_a_stream_is_not_held_back_and_is_journaled_before_its_end(rig, script, compressed):
    packer = zlib.compressobj(wbits=31)

    def pack(data):
        return packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH) if compressed else data

    first, last = events(chunk(content="Hi")), events("[DONE]")
    heard, checked = threading.Event(), threading.Event()
    headers = SSE | ({"content-encoding": "gzip"} if compressed else {})
    script.stream(pack(first), heard, pack(last), checked, headers=headers)
    with rig.http.stream("POST", CHAT, json=STREAMED) as response:
        pieces = response.iter_bytes()
        assert (next(pieces), rig.row(response)) == (first, None)
        heard.set()
        assert next(pieces) == last
        assert (rig.row(response).reply, rig.row(response).ended) == ("Hi", "completed")
        checked.set()


def test_a_compressed_reply_is_relayed_as_it_is_and_read_for_the_log(rig, script):
    packed = gzip.compress(json.dumps(completion("packed")).encode())
    script.stream(packed[:20], packed[20:], headers={"content-encoding": "gzip"})
    with rig.http.stream("POST", CHAT, json={"model": "m", "messages": messages()}) as response:
        assert b"".join(response.iter_raw()) == packed
    assert rig.row(response).reply == "packed"


def test_a_stream_that_never_marks_its_end_is_passed_on(rig, script):
    script.stream(events(chunk(content="Par"), chunk(content="is")))
    stream = rig.sdk.chat.completions.create(**STREAMED)
    assert [each.choices[0].delta.content for each in stream] == ["Par", "is"]
    assert (rig.row(stream.response).ended, rig.row(stream.response).reply) == (
        "completed",
        "Paris",
    )


@pytest.mark.parametrize("rest", [b"", b'data: {"choi'], ids=["abruptly", "inside an event"])
def test_a_cut_stream_reaches_the_sdk_as_an_error(rig, script, rest):
    script.stream(events(chunk(content="Par")) + rest, abort=not rest)
    stream = rig.sdk.chat.completions.create(**STREAMED)
    assert next(stream).choices[0].delta.content == "Par"
    with pytest.raises(Exception, match=r"incomplete chunked read|Connection error"):
        next(stream)
    assert (rig.row(stream.response).ended, rig.row(stream.response).reply) == (
        "upstream_cut",
        "Par",
    )


def test_a_cut_plain_reply_is_an_error_too(rig, script):
    script.stream(b'{"id":', headers={"content-length": "100"}, abort=True)
    with pytest.raises(httpx.RemoteProtocolError):
        rig.chat(messages=messages("cut plain"))
    assert rig.row_of("cut plain").ended == "upstream_cut"


def test_an_error_event_is_relayed_and_logged(rig, script):
    script.stream(events(chunk(content="Par"), {"error": {"message": "overloaded"}}))
    stream = rig.sdk.chat.completions.create(**STREAMED)
    with pytest.raises(openai.APIError, match="overloaded"):
        list(stream)
    assert rig.row(stream.response).ended == "upstream_error"


@pytest.mark.parametrize("phase", ["waiting", "streaming", "unlogged"])
def test_a_client_that_leaves_closes_the_upstream_call(rig, script, phase):
    arrived, closed = threading.Event(), threading.Event()

    async def silent(request):
        if phase == "streaming":
            await web.StreamResponse(headers=SSE).prepare(request)
        arrived.set()
        try:
            await asyncio.Future()
        finally:
            closed.set()

    script.handler = silent
    body = json.dumps({"model": "m", "messages": messages(phase)})
    path = "/v1/embeddings" if phase == "unlogged" else CHAT
    with socket.create_connection(("127.0.0.1", rig.port)) as client:
        client.sendall(
            f"POST {path} HTTP/1.1\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
        )
        assert arrived.wait(30)
    assert closed.wait(30)
    assert phase == "unlogged" or rig.row_of(phase).ended == "client_left"


def test_many_streams_are_open_upstream_at_once(rig, script):
    count, barrier = 150, asyncio.Barrier(150)

    async def together(request):
        await barrier.wait()
        return web.Response(body=events(chunk("stop", content="Hi"), "[DONE]"), headers=SSE)

    async def ask_all():
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        async with httpx.AsyncClient(base_url=rig.url, limits=limits, timeout=60) as client:
            return await asyncio.gather(*(client.post(CHAT, json=STREAMED) for _ in range(count)))

    script.handler = together
    assert all(response.text.endswith("[DONE]\n\n") for response in asyncio.run(ask_all()))


def test_a_release_that_breaks_fails_open_and_is_counted(script, store, tmp_path):
    rig = Rig(tmp_path, store, script.url)
    for file in rig.folder.releases.glob("split-*"):
        file.write_text(file.read_text().replace(f'"variant":"{BRIEF.id}"', '"variant":"gone"'))
    with rig:
        response = rig.chat()
        assert script.seen[0].body == response.request.content
        assert (rig.row(response).variant, rig.row(response).arm) == ("baseline", None)
        assert 'causeway_failed_open_total{stage="choose"} 1.0' in rig.http.get("/metrics").text


def test_a_journal_that_cannot_write_fails_no_request_but_refuses_feedback(script, store, tmp_path):
    with Rig(tmp_path, store, script.url) as rig:
        id = rig.chat().json()["id"]
        rig.sql("SELECT 1")
        rig.journal.close()
        rig.folder.journal.rename(tmp_path / "elsewhere")
        rig.folder.journal.touch()
        assert (rig.chat().status_code, rig.feedback(id=id, score=1).status_code) == (200, 503)
        assert "causeway_journal_dropped_total 2.0" in rig.http.get("/metrics").text
        rig.folder.journal.unlink()
