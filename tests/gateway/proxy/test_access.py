"""The rig always binds loopback. `server.host` only tells the guards what to assume."""

import pytest

from gateway.config import Server
from gateway.errors import ConfigError
from gateway.proxy.access import Access
from tests.gateway.proxy.rig import Rig

EXPOSED = {"host": "0.0.0.0", "admin_token": "admin", "feedback_token": "rater"}
ADMIN_PATHS = ["/", "/requests", "/metrics", "/openapi.json"]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "gateway.example"])
def test_off_loopback_an_admin_token_is_required(host):
    with pytest.raises(ConfigError, match="CAUSEWAY_SERVER__ADMIN_TOKEN"):
        Access(Server(host=host, admin_token=""))


def test_on_loopback_a_foreign_host_or_site_is_refused(rig):
    for path in ADMIN_PATHS:
        assert rig.http.get(path, headers={"host": "127.0.0.1.example"}).status_code == 403
    for host in ("localhost:4000", "[::1]:4000"):
        assert rig.http.get("/openapi.json", headers={"host": host}).status_code == 200
    id = rig.chat({"host": "gateway.example"}).json()["id"]
    assert rig.feedback({"sec-fetch-site": "cross-site"}, id=id, score=1).status_code == 401


def test_off_loopback_only_inference_and_health_are_open(script, store, tmp_path):
    with Rig(tmp_path, store, script.url, server=EXPOSED) as rig:
        for path in ADMIN_PATHS:
            for headers in ({}, bearer("rater"), {"authorization": "Basic !"}):
                refused = rig.http.get(path, headers=headers)
                assert refused.status_code == 401
            assert refused.headers["www-authenticate"].startswith("Basic")
            assert rig.http.get(path, headers=bearer("admin")).status_code == 200
            assert rig.http.get(path, auth=("anyone", "admin")).status_code == 200
        for path in ("/healthz", "/readyz", "/v1/models"):
            assert rig.http.get(path).status_code == 200


def test_off_loopback_feedback_needs_the_requests_key_on_any_replica(script, store, tmp_path):
    with (
        Rig(tmp_path / "a", store, script.url, server=EXPOSED) as first,
        Rig(tmp_path / "b", store, script.url, server=EXPOSED) as second,
    ):
        keyed = first.row(first.chat(bearer("sk-mine") | {"x-causeway-conversation": "c"}))
        keyless = first.row(first.chat())
        for rig in (first, second):
            for named in ({"id": keyed.id}, {"id": keyed.reply_id}, {"conversation": "c"}):
                tried = [{}, *map(bearer, ("sk-other", "sk-mine", "rater", "admin"))]
                statuses = [rig.feedback(each, **named, score=1).status_code for each in tried]
                assert statuses == [401, 403, 200, 200, 200]
            assert rig.feedback(bearer("sk-mine"), id=keyless.id, score=1).status_code == 403


def test_keys_are_relayed_never_supplied_and_never_stored(rig, script, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-held")
    rig.chat()
    rig.chat(bearer("sk-secret-1234"))
    sent = [seen.headers.get("authorization") for seen in script.seen]
    assert sent == [None, "Bearer sk-secret-1234"]
    journal = b"".join(file.read_bytes() for file in rig.folder.journal.iterdir())
    assert b"m-2026" in journal
    assert b"sk-secret" not in journal
