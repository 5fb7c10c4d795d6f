"""The rig always binds loopback. `server.host` only tells the guards what to assume."""

import httpx
import pytest

from gateway.config import Config
from gateway.errors import ConfigError
from gateway.proxy.access import Access, sign_in_link
from tests.gateway.proxy.rig import Rig
from tests.harness.front import NGINX, plain_proxy

EXPOSED = {"host": "0.0.0.0", "admin_token": "admin", "feedback_token": "rater"}
ADMIN_PATHS = ["/", "/requests", "/metrics", "/openapi.json"]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "gateway.example"])
def test_off_loopback_an_admin_token_is_required(host):
    with pytest.raises(ConfigError, match="CAUSEWAY_SERVER__ADMIN_TOKEN"):
        Access(Config(server={"host": host, "admin_token": ""}))


def test_on_loopback_a_foreign_host_or_site_is_refused(rig):
    for path in ADMIN_PATHS:
        assert rig.http.get(path, headers={"host": "127.0.0.1.example"}).status_code == 401
    for host in ("localhost:4000", "[::1]:4000"):
        assert rig.http.get("/openapi.json", headers={"host": host}).status_code == 200
    id = rig.chat({"host": "gateway.example"}).json()["id"]
    assert rig.feedback({"sec-fetch-site": "cross-site"}, id=id, score=1).status_code == 401


def test_the_console_always_needs_a_token_and_its_link_signs_in(rig):
    assert [rig.http.get(path).status_code for path in ADMIN_PATHS] == [401, 401, 200, 200]
    assert rig.feedback(id=rig.chat().json()["id"], score=1).status_code == 200
    file = rig.config.data / "admin-token"
    assert file.stat().st_mode & 0o077 == 0
    assert rig.http.get("/", headers=bearer(file.read_text().strip())).status_code == 200
    with httpx.Client(base_url=rig.url, follow_redirects=True) as browser:
        assert browser.get("/?token=wröng").status_code == 401
        landed = browser.get(sign_in_link(rig.config, rig.url))
        assert (landed.status_code, landed.url.query) == (200, b"")
        assert browser.get("/requests").status_code == 200
        assert browser.post("/control", headers={"origin": "http://other.test"}).status_code == 403


@pytest.mark.skipif(not NGINX, reason="nginx isn't installed")
def test_a_plain_proxy_in_front_opens_nothing(rig, tmp_path):
    with plain_proxy(tmp_path, rig.url) as url, httpx.Client(base_url=url) as outside:
        assert {outside.get(path).status_code for path in ADMIN_PATHS} == {401}
        assert outside.post("/control", headers={"origin": rig.url}).status_code == 401
        said = {"id": rig.chat(bearer("sk-mine")).json()["id"], "reference": "365 days"}
        assert outside.post("/v1/feedback", json=said).status_code == 401
        assert outside.post("/v1/feedback", json=said, headers=bearer("sk-mine")).is_success
        assert outside.get(sign_in_link(rig.config, url), follow_redirects=True).is_success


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
