import socket

import pytest
from aiohttp import web
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from gateway.errors import ConfigError
from tests.gateway.proxy.rig import Rig, Script
from tests.harness.gateway import eventually


@pytest.mark.parametrize("method", ["GET", "HEAD", "DELETE", "OPTIONS"])
def test_other_paths_and_methods_are_relayed_unlogged(rig, script, method):
    script.reply({"data": []}, status=207, headers={"x-request-id": "r"})
    response = rig.http.request(method, "/v1/responses/a%2Fb?after=x%20y")
    assert (response.status_code, response.headers["x-request-id"]) == (207, "r")
    assert [(s.method, s.target) for s in script.seen] == [
        (method, "/v1/responses/a%2Fb?after=x%20y")
    ]
    assert "x-causeway-request-id" not in response.headers


def test_uploads_arrive_whole_with_or_without_a_length(rig, script):
    data = bytes(range(256)) * 8000
    rig.sdk.files.create(file=("a.bin", data), purpose="batch")
    rig.http.post("/v1/uploads", content=iter([data, data]))
    sized, chunked = script.seen
    assert data in sized.body
    assert int(sized.headers["content-length"]) == len(sized.body)
    assert chunked.body == data * 2


@pytest.mark.parametrize("path", ["/v1/../admin", "/v1/%2e%2E/admin", "/v1/a/..%2f..", "/%761/x"])
def test_a_path_cannot_leave_the_base_url(rig, script, path):
    with socket.create_connection(("127.0.0.1", rig.port)) as client:
        client.sendall(f"GET {path} HTTP/1.1\r\n\r\n".encode())
        assert client.recv(100).startswith(b"HTTP/1.1 400")
    assert not script.seen


def test_a_request_cannot_choose_the_host(rig, script):
    with Script() as other, socket.create_connection(("127.0.0.1", rig.port)) as client:
        host = other.origin.removeprefix("http://")
        client.sendall(f"GET {other.url}//{host}/x HTTP/1.1\r\nhost: {host}\r\n\r\n".encode())
        assert client.recv(100).startswith(b"HTTP/1.1 200")
    assert (len(script.seen), other.seen) == (1, [])


def test_the_model_picks_among_several_upstreams(script, store, tmp_path):
    with Script() as local:
        named = {"local": {"url": f"{local.origin}/api", "models": ["llama*", "bge"]}}
        with Rig(tmp_path, store, script.url, upstreams=named) as rig:
            for model in ("llama-3", "gpt"):
                rig.chat(model=model)
            rig.http.post("/v1/embeddings", json={"model": "bge"})
            rig.http.get("/v1/models")
    assert [seen.target for seen in local.seen] == ["/api/chat/completions", "/api/embeddings"]
    assert [seen.target for seen in script.seen] == ["/v1/chat/completions", "/v1/models"]


def test_an_upstream_needs_an_address(script, store, tmp_path):
    with pytest.raises(ConfigError, match=r"upstreams\.x needs a url"):
        Rig(tmp_path, store, script.url, upstreams={"x": {"models": ["a"]}}).serve()


def test_a_websocket_is_relayed_both_ways_with_its_close_code(rig, script):
    codes = []

    async def echo(request):
        far = web.WebSocketResponse(protocols=["realtime"])
        await far.prepare(request)
        try:
            async for message in far:
                if message.data == "bye":
                    await far.close(code=4001, message=b"done")
                else:
                    await (far.send_str if message.data == "é" else far.send_bytes)(message.data)
        finally:
            codes.append(far.close_code)
        return far

    script.handler = echo
    url = f"ws://127.0.0.1:{rig.port}/v1/realtime?model=m"
    key = {"authorization": "Bearer sk-1"}
    with connect(url, subprotocols=["realtime"], additional_headers=key, proxy=None) as near:
        for message in ("é", b"\x00\xff"):
            near.send(message)
            assert near.recv() == message
        near.send("bye")
        with pytest.raises(ConnectionClosed, match=r"4001 .* done"):
            near.recv()
    assert near.subprotocol == "realtime"
    assert key.items() <= script.seen[0].headers.items()
    with connect(url, proxy=None) as near:
        near.close(4002)
    assert eventually(lambda: codes[1:]) == [4002]


def test_a_refused_websocket_keeps_its_status(rig, script):
    script.reply({"error": {}}, status=401)
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"ws://127.0.0.1:{rig.port}/v1/realtime", proxy=None).close()


def test_a_base_url_without_v1_is_told_so(rig, script):
    response = rig.http.post("/chat/completions", json={})
    assert (response.status_code, script.seen) == (404, [])
    assert "must end in /v1" in response.json()["error"]["message"]
