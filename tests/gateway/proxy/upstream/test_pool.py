"""The upstream client against a server that sends exact bytes."""

import asyncio
import ssl
import subprocess
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

import httpx
import pytest
import uvloop
from aiohttp import web

from gateway.proxy.upstream.pool import BUFFER_BYTES, Cut, Pool
from tests.gateway.proxy.rig import Rig, Script, completion

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n"


@asynccontextmanager
async def serving(reply, *, hang_up=False, step=None, tls=None):
    """A pool, and the connections that its server has accepted."""
    accepted = []

    async def answer(reader, writer):
        accepted.append(writer)
        with closing(writer), suppress(OSError):
            while await reader.readline():
                for start in range(0, len(reply), step or len(reply)):
                    writer.write(reply[start : start + (step or len(reply))])
                    await asyncio.sleep(0)
                if hang_up:
                    return

    server = await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls)
    port = server.sockets[0].getsockname()[1]
    with closing(server), closing(Pool("127.0.0.1", port, secure=bool(tls))) as pool:
        yield pool, accepted


async def fetch(pool):
    answer, body = await pool.send(b"request\n"), b""
    try:
        while chunk := await answer.read():
            body += chunk
        return answer.status, body
    finally:
        await answer.close()


def fetch_twice(reply, **how):
    async def run():
        async with serving(reply, **how) as (pool, accepted):
            first = await fetch(pool)
            await asyncio.sleep(0.02)
            assert await fetch(pool) == first
            return *first, len(accepted)

    return uvloop.run(run())


@pytest.mark.parametrize("step", [None, 1])
@pytest.mark.parametrize(
    ("reply", "hang_up", "connections"),
    [
        (OK, False, 1),
        (CHUNKED + b"0\r\nx-trailer: 1\r\n\r\n", False, 1),
        (b"HTTP/1.1 103 Early Hints\r\nlink: a\r\n\r\n" + OK, False, 1),
        (OK.replace(b"OK\r\n", b"OK\r\nconnection: close\r\n"), False, 2),
        (b"HTTP/1.0 200 OK\r\n\r\nok", True, 2),
        (OK, True, 2),
        (OK + OK.replace(b"ok", b"no"), False, 2),
    ],
    ids=[
        "length",
        "chunks",
        "interim",
        "close",
        "until closed",
        "closed when idle",
        "one too many",
    ],
)
def test_each_framing_is_read_and_only_a_clean_connection_is_reused(
    reply, hang_up, connections, step
):
    assert fetch_twice(reply, hang_up=hang_up, step=step) == (200, b"ok", connections)


@pytest.mark.parametrize("reply", [OK[:10], OK[:-1], CHUNKED, CHUNKED + b"zz\r\n", b"SSH-2.0\r\n"])
def test_a_short_or_malformed_reply_is_a_cut(reply):
    with pytest.raises(Cut):
        fetch_twice(reply, hang_up=True)


@pytest.mark.parametrize(
    ("method", "path"), [("POST", "chat/completions"), ("POST", "embeddings"), ("PATCH", "other")]
)
def test_a_connection_that_closes_as_it_is_reused_costs_no_error(
    script, store, tmp_path, method, path
):
    used, doomed = set(), False

    async def once(request):
        if doomed or request.transport in used:
            request.transport.close()
        used.add(request.transport)
        return web.json_response(completion())

    script.handler = once
    with Rig(tmp_path, store, script.url) as rig:
        ask = partial(rig.http.request, method, f"/v1/{path}", json={"messages": []})
        assert ([ask().status_code, ask().status_code], len(script.seen)) == ([200, 200], 3)
        doomed = True
        assert (ask().status_code, len(script.seen)) == (502, 5)
        assert (ask().status_code, len(script.seen)) == (502, 6)


def test_a_slow_reader_holds_the_upstream_back():
    size = 128 * BUFFER_BYTES

    async def run():
        reply = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % size + bytes(size)
        async with serving(reply) as (pool, _):
            answer, sizes = await pool.send(b"request\n"), []
            await asyncio.sleep(0.1)
            while chunk := await answer.read():
                sizes.append(len(chunk))
            await answer.close()
            return sizes

    sizes = uvloop.run(run())
    assert (sum(sizes), max(sizes) <= 3 * BUFFER_BYTES) == (size, True)


def test_certificates_are_verified(tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key -out cert"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with pytest.raises(ssl.SSLCertVerificationError):
        fetch_twice(OK, tls=tls)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    assert fetch_twice(OK, tls=tls) == (200, b"ok", 1)


def test_a_forward_proxy_is_used(script, store, tmp_path, monkeypatch):
    with Script() as behind:
        with monkeypatch.context() as environment:
            environment.setenv("http_proxy", script.origin)
            environment.setenv("no_proxy", "")
            rig = Rig(tmp_path, store, behind.url).serve()
        with rig, httpx.Client(trust_env=False) as client:
            response = client.post(f"{rig.url}/v1/chat/completions", json={"messages": []})
            assert rig.row(response).reply == "ok"
    assert (script.seen[0].headers["host"], behind.seen) == (
        behind.origin.removeprefix("http://"),
        [],
    )
