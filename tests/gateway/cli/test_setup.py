import json
import stat
from pathlib import Path

import pytest
from aiohttp import web

from gateway.cli.app import run
from gateway.config import Config
from gateway.config_loading import load
from gateway.operations.doctor import examine
from gateway.store.connect import open_store
from tests.harness import free_port


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def finding(check, **settings):
    """The doctor stops at the check that is asked for, before it loads the embedder."""
    return next(each for each in examine(Config.model_validate(settings)) if each.check == check)


def test_init_writes_the_defaults_and_names_no_writer():
    assert run(["init"]) == 0
    config = load()
    assert config.learning == Config().learning
    assert (config.writer.model, config.judge.model) == (None, None)


def test_init_keeps_its_flags_as_given():
    name, store = 'a "$writer"\\ 😀', "postgresql://me:pw@127.0.0.1/db"
    assert run(["init", "--writer", name, "--store", store, "--config", "own.toml"]) == 0
    config = load(Path("own.toml"))
    assert (config.writer.model, config.store.get_secret_value()) == (name, store)
    assert stat.S_IMODE(Path("own.toml").stat().st_mode) == 0o600


def test_init_replaces_a_file_only_when_forced_and_with_a_good_url():
    Path("causeway.toml").write_text("mine")
    assert run(["init"]) == run(["init", "--force", "--upstream", "nowhere"]) == 1
    assert Path("causeway.toml").read_text() == "mine"
    assert run(["init", "--force"]) == 0


def test_doctor_tries_everything_and_counts_its_calls(upstream, capsys):
    arguments = ["--upstream", upstream.url, "--writer", "gpt-6-luna", "--judge", "j", "--json"]
    Path("causeway.toml").write_text("models.j = { input_usd = 1, output_usd = 2 }")
    assert run(["doctor", *arguments]) == 0
    checks = {
        each["check"]: each["status"] for each in json.loads(capsys.readouterr().out)["checks"]
    }
    tried = ["upstream", "store", "writer", "judge", "retirement", "embedder"]
    assert checks == dict.fromkeys(tried, "ok")
    with open_store(Config()) as store:
        counted = store.query("SELECT writer_calls, judge_calls FROM runs")
    assert counted == [{"writer_calls": 1, "judge_calls": 1}]


def test_doctor_fails_with_a_fix_for_each_failure(capsys):
    Path("empty").mkdir()
    Path("causeway.toml").write_text(
        '[learning]\nembedder = "./empty"\n[routes.a]\nscore = "judge"'
    )
    assert run(["doctor", "--upstream", f"http://me:pw@127.0.0.1:{free_port()}/v1"]) == 1
    out, err = capsys.readouterr()
    assert err.endswith("failed: upstream, scorer, embedder\n")
    assert all(fix in out for fix in ("server is running", "--judge", "learning.embedder"))
    assert "me:pw" not in out


def test_doctor_notices_a_base_url_without_its_version(upstream):
    assert "/v1" in finding("upstream", upstream={"url": upstream.url.removesuffix("/v1")}).fix


def test_doctor_names_the_variable_of_a_refused_key(upstream):
    upstream.answer = lambda body: web.Response(status=401)
    found = finding("writer", upstream={"url": upstream.url}, writer={"model": "w"})
    assert found.status == "failed"
    assert "OPENAI_API_KEY" in found.detail


def test_doctor_spends_nothing_beyond_the_cap(upstream):
    settings = {"upstream": {"url": upstream.url}, "writer": {"model": "w"}}
    assert finding("writer", **settings, learning={"daily_calls": 0}).status == "warning"
    assert upstream.received == []


def test_doctor_reports_a_data_folder_that_cannot_be_made():
    Path("file").touch()
    assert finding("store", data="file/data").status == "failed"
