from pathlib import Path

import pytest

from gateway import config, config_loading
from gateway.errors import ConfigError


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "causeway.toml").write_text(text)
        return config_loading.load(tmp_path / "causeway.toml", **flags)

    return load


def test_flags_beat_variables_which_beat_the_file(load, monkeypatch):
    monkeypatch.setenv("CAUSEWAY_SERVER__PORT", "2")
    monkeypatch.setenv("CAUSEWAY_WRITER__MODEL", "variable")
    text = '[server]\nport = 1\nworkers = 3\n[writer]\nmodel = "file"'
    loaded = load(text, server={"port": None}, writer={"model": "flag"})
    assert (loaded.server.workers, loaded.server.port, loaded.writer.model) == (3, 2, "flag")


def test_a_route_is_laid_over_the_default(load):
    loaded = load('[routes.default]\nscore = "f1"\ntask = "a"\n[routes.support]\ntask = "b"')
    assert (loaded.route("support").score, loaded.route("support").task) == ("f1", "b")
    assert loaded.route("other").task == "a"


@pytest.mark.parametrize(("text", "seconds"), [("2s", 2), ("15m", 900), ("1.5 H", 5400)])
def test_durations(load, text, seconds):
    assert load(f'[learning]\nrefit_every = "{text}"').learning.refit_every == seconds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[learning]\ndaily_cals = 1", "nearest known one is learning.daily_calls"),
        ("[lerning]\nmode = 'auto'", "nearest known one is learning"),
        ("[routes.a]\nscoer = 'f1'", "nearest known one is routes.a.score"),
        ("[routes.a]\nscore = 'exat'", "'exat' is not a scorer"),
        ("[routes.a]\nmatch = '('", "not a regular expression"),
        ("[learning]\nrefit_every = 'soon'", "learning.refit_every: 'soon' is not a duration"),
        ("[learning]\nholdout = 0.9", "more than 1"),
        ("[upstream]\nurl = 'localhost:8000'", "upstream.url: 'localhost:8000' is not a URL"),
        ("[learning", "causeway.toml"),
        pytest.param("a = " + "[" * 5000, "causeway.toml", id="nested"),
    ],
)
def test_a_mistake_is_one_line_that_names_its_cause(load, text, message):
    with pytest.raises(ConfigError) as caught:
        load(text)
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(ConfigError, match=r"missing\.toml"):
        config_loading.load(tmp_path / "missing.toml")


def test_each_flag_has_a_variable_of_its_own_name(load, monkeypatch):
    monkeypatch.setenv("CAUSEWAY_UPSTREAM", "http://127.0.0.1:8000/v1/")
    monkeypatch.setenv("CAUSEWAY_PORT", "tcp://kubernetes-service:4000")
    loaded = load("")
    assert (loaded.upstream.url, loaded.server.port) == ("http://127.0.0.1:8000/v1", 4000)


def test_the_manual_lists_every_setting():
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    sections = [config.Config, *config.Section.__subclasses__(), config.NamedUpstream]
    keys = {key for s in sections for key, field in s.model_fields.items() if field.description}
    assert {key for key in keys if f"| `{key}` |" not in page} == set()


def test_a_variable_needs_only_one_underscore_and_others_are_left_alone(load, monkeypatch):
    monkeypatch.setenv("CAUSEWAY_LEARNING_DAILY_CALLS", "0")
    for foreign in ("URL", "SERVICE_HOST", "PORT_4000_TCP_PORT"):
        monkeypatch.setenv(f"CAUSEWAY_{foreign}", "theirs")
    assert load("").learning.daily_calls == 0


@pytest.mark.parametrize("name", ["DAILY_CALLS", "LEARNING_DAILY_CALS"])
def test_a_near_miss_of_a_variable_is_an_error(load, monkeypatch, name):
    monkeypatch.setenv(f"CAUSEWAY_{name}", "0")
    with pytest.raises(ConfigError, match="nearest known one is CAUSEWAY_LEARNING__DAILY_CALLS"):
        load("")


def test_a_command_with_no_file_takes_the_gateways_settings_but_not_its_writer(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    routes = {"default": {"score": "number"}, "shop": {"mode": "review"}}
    served = config.Config(data=tmp_path, routes=routes, writer={"model": "w"})
    config_loading.remember(served)
    taken = config_loading.load_as_served(data=tmp_path)
    assert (taken.route("shop"), taken.writer.model) == (served.route("shop"), None)
    config_loading.DEFAULT_FILE.write_text("")
    assert config_loading.load_as_served(data=tmp_path).routes == {}
