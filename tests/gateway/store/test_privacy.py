import base64
import itertools
import json
import random
import time
from contextlib import closing

import pytest

from gateway.config import Config
from gateway.operations.forgetting import forget
from gateway.store import retention
from gateway.store.folder import Folder
from gateway.store.journal.appending import Journal, encode
from gateway.store.journal.redaction import MARK, Redactor, scrubber
from gateway.store.log import feedback as feedback_log
from gateway.store.log import requests
from tests.harness import Gateway, eventually, query_of
from tests.harness.records import feedback, replay, request


def everything_in(store):
    return repr(list(store.dump()))


def fill(store, folder, **private):
    """One request that says "sesame" wherever it can, and one that doesn't."""
    secret = {"query": "sesame?", "baseline": "Call me sesame.", "reply": "sesame"}
    doomed = request("a", body=b"sesame", end_user="ann", reply_id="chatcmpl-a", **secret | private)
    requests.add(store, [doomed, request("b", end_user="bob")])
    words = [feedback("a", reference="sesame", comment="sesame"), feedback("b", score=1)]
    feedback_log.add(store, Config(), words)
    store.insert("replays", [replay("r", "a", query="sesame?", reply="sesame", outcome=1.0)])
    report = json.dumps({"segments": [{"examples": ["sesame?", "query b"], "words": ["query"]}]})
    release = {"route": "shop", "number": 1, "model": "", "baseline_version": "", "data": b""}
    store.insert("releases", [release | {"created_at": time.time(), "report": report}])
    folder.set_aside.mkdir()
    (folder.set_aside / "kept.segment").write_bytes(encode(doomed))


def assert_only_the_other_is_left(store):
    assert "sesame" not in everything_in(store)
    assert store.query("SELECT id, prompt FROM triplets") == [{"id": "b", "prompt": "Be brief."}]
    assert "query b" in store.query("SELECT report FROM releases")[0]["report"]


def test_forgetting_a_user_reaches_everything_made_from_their_requests(any_store, tmp_path):
    folder = Folder(tmp_path)
    fill(any_store, folder)
    assert forget(any_store, Config(data=folder.root), users=["ann"]).requests == 1
    assert_only_the_other_is_left(any_store)
    assert list(folder.set_aside.iterdir()) == []


def test_forgotten_text_is_gone_from_the_bytes_on_disk(store):
    folder = Folder(store.path.parent)
    fill(store, folder)
    store.execute("CHECKPOINT")
    assert b"sesame" in store.path.read_bytes()
    assert forget(store, Config(data=folder.root), requests=["chatcmpl-a"]).requests == 1
    assert not any(b"sesame" in path.read_bytes() for path in folder.root.glob("*.*"))
    assert_only_the_other_is_left(store)


def test_retention_deletes_by_the_requests_age(any_store, tmp_path):
    fill(any_store, Folder(tmp_path), created_at=time.time() - 7200)
    assert retention.expire(any_store, Folder(tmp_path), 3600) == 1
    assert_only_the_other_is_left(any_store)


def redacting(*names):
    return Config.model_validate({"storage": {"redact": names}})


@pytest.mark.parametrize(
    ("name", "private", "harmless"),
    [
        ("email", "ann.lee+shop@mail.example.org", "meet @ 5, or @ann"),
        ("phone", "+44 20 7946 0958", "order 20260114"),
        ("phone", "(415) 555-0132", "2026-01-14"),
        ("card", "4111 1111 1111 1111", "12,345.67"),
        ("secret", "sk-abcdefghijklmnop0123", "task-management-for-everyone"),
        (r"ACCT-\d+", "ACCT-991", "ACCT"),
    ],
)
def test_each_pattern_takes_what_it_names_and_no_more(name, private, harmless):
    redactor = Redactor(redacting(name))
    assert redactor.text(f"Use {private}. {harmless}") == f"Use {MARK}. {harmless}"


def test_redaction_comes_before_the_journal(tmp_path):
    mail = "ann@example.org"
    fields = dict.fromkeys(["query", "baseline", "prompt", "reply"], mail)
    body = b'{"messages": [{"content": "ann\\u0040example.org"}], "n": 1}'
    with closing(Journal(tmp_path, scrubber(redacting("email")))) as journal:
        journal.append(request("a", body=body, tool_calls=json.dumps([{"x": mail}]), **fields))
        journal.append(feedback("a", reference=mail, comment=mail))
    [segment] = tmp_path.iterdir()
    assert b"example.org" not in segment.read_bytes()
    assert b'{"messages":[{"content":"[redacted]"}],"n":1}' in segment.read_bytes()


PRIVATE = ["+81 3 1234 5678", "138-1234-5678", "sk-abcdefghij0123456789", "jörg@example.org"]
PRIVATE += ["4111 1111 1111 1111"]
AROUND = [("请联系", "谢谢"), ("サーバー", "です。"), ("번호는", "입니다"), ("โทร", "ครับ")]
AROUND += [("Call\n", "\nsoon"), ("é\t", "\r"), ('"\\ ', '"')]


def test_neither_a_script_nor_an_escape_hides_what_is_private_or_costs_the_rest():
    redactor = Redactor(redacting("email", "phone", "card", "secret"))
    for private, (before, after) in itertools.product(PRIVATE, AROUND):
        said, kept = before + private + after, before + MARK + after
        for _ in range(3):  # as it was said, in a call's arguments, and in JSON inside those
            assert redactor.text(said) == kept
            said, kept = json.dumps({"note": said}), json.dumps({"note": kept})
    assert "例子" not in redactor.text("邮箱：用户@例子.公司")


def test_a_text_that_a_pattern_cannot_finish_is_redacted_whole():
    redactor = Redactor(redacting(r"(\d|\d\d)+-$"))
    assert redactor.text("see 12-") == f"see {MARK}"
    assert redactor.text("see " + "1" * 80 + "-x") == MARK


def test_a_gateway_relays_what_is_private_and_logs_none_of_it(tmp_path, upstream):
    query = "電話は415-555-0134です。メールはann@example.comまで。"
    with Gateway(tmp_path, upstream.url, '[storage]\nredact = ["phone", "email"]') as gateway:
        gateway.ask(query)
        [row] = eventually(lambda: gateway.sql("SELECT query FROM requests"))
    assert query_of(upstream.calls_to("subject")[0]) == query
    assert row["query"] == f"電話は{MARK}です。メールは{MARK}まで。"


def test_half_an_emoji_does_not_cost_a_redacted_request_its_body():
    body = b'{"content": "ann@example.org \\ud83d"}'
    redacted = Redactor(redacting("email"))(request("a", body=body))
    assert json.loads(redacted.body) == {"content": f"{MARK} \ufffd"}


def test_a_route_can_store_no_text():
    scrub = scrubber(Config.model_validate({"routes": {"shop": {"store_text": False}}}))
    fields = dict.fromkeys(["query", "baseline", "prompt", "reply", "tool_calls"], "sesame")
    bare = scrub(request("a", body=b"sesame", input_tokens=7, **fields))
    assert "sesame" not in repr(bare)
    assert bare.input_tokens == 7
    assert scrub(request("b", route="other")).query == "query b"
    assert scrubber(Config()) is None


def test_redaction_reads_text_and_leaves_attachments_as_they_are():
    data = "4111111111111111/AKIA" + base64.b64encode(random.Random(0).randbytes(600)).decode()
    parts = [
        {"type": "text", "text": "data:x;base64, card 4111111111111111"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        {"type": "image", "source": {"type": "base64", "data": data}},
    ]
    body = json.dumps({"messages": [{"content": parts}]}).encode()
    [kept] = json.loads(Redactor(redacting("card", "secret"))(request("a", body=body)).body)[
        "messages"
    ]
    assert kept["content"] == [{"type": "text", "text": f"data:x;base64, card {MARK}"}, *parts[1:]]
