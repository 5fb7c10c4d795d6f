"""A bug in a parser costs part of a log row, and never the request."""

import pytest

from gateway.wire.chat import Chat, ChatStream
from gateway.wire.request import ClientRequest
from gateway.wire.sse import Events
from tests.gateway.proxy.rig import Rig, Script, chunk, completion, events

STREAM = [events(chunk(content="o")), events(chunk("stop", content="k"), "[DONE]")]
COUNTED = 'causeway_failed_open_total{stage="parse"} 1.0'


def bug(*_):
    raise ZeroDivisionError


@pytest.fixture
def own_rig(script, store, tmp_path):
    with Rig(tmp_path, store, script.url) as rig:
        yield rig


def test_a_request_that_breaks_the_parser_reaches_its_models_upstream(
    script, store, tmp_path, monkeypatch
):
    monkeypatch.setattr(Chat, "read_request", bug)
    with Script() as other:
        upstreams = {"other": {"url": other.url, "models": ["m"]}}
        with Rig(tmp_path, store, script.url, upstreams=upstreams) as rig:
            response = rig.chat()
            assert (script.seen, other.seen[0].body) == ([], response.request.content)
            assert (response.status_code, rig.row(response).reply) == (200, "ok")
            assert COUNTED in rig.http.get("/metrics").text


@pytest.mark.parametrize(
    ("broken", "logged"), [((Chat, "read_reply"), ""), ((ClientRequest, "for_log"), "ok")]
)
def test_a_plain_reply_is_relayed_and_logged(own_rig, script, monkeypatch, broken, logged):
    monkeypatch.setattr(*broken, bug)
    script.reply(sent := completion())
    response = own_rig.chat()
    row = own_rig.row(response)
    assert (response.json(), row.ended, row.query, row.reply) == (sent, "completed", "Hi", logged)
    assert COUNTED in own_rig.http.get("/metrics").text


@pytest.mark.parametrize("broken", [(ChatStream, "add"), (ChatStream, "reply"), (Events, "finish")])
def test_a_stream_is_relayed_whole_and_logged(own_rig, script, monkeypatch, broken):
    monkeypatch.setattr(*broken, bug)
    script.stream(*STREAM)
    response = own_rig.chat(stream=True)
    assert (response.content, own_rig.row(response).ended) == (b"".join(STREAM), "completed")
    assert COUNTED in own_rig.http.get("/metrics").text
