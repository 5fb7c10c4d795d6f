import shutil

import pytest
from starlette.testclient import TestClient

from benchmarks.console.scene import Scene
from gateway.config import Config
from gateway.console.app import create_console
from gateway.store.engines.duckdb import DuckStore
from gateway.store.journal.appending import Journal

# Markup for HTML, attributes, URLs, Jinja, rich and a terminal.
MARKUP = "/../?#&\"'></title></pre><img class=planted src=x>{{7*7}}[/b][red]\x1b[31m`é"


@pytest.fixture(scope="session")
def played(tmp_path_factory):
    """A scene in which every name and text ends in markup, and the file that holds it."""
    file = tmp_path_factory.mktemp("scene") / "causeway.duckdb"
    with DuckStore(file) as store:
        scene = Scene(store, Config(), MARKUP)
        scene.play(rounds=10, size=1200)
    return scene, file


@pytest.fixture
def config(tmp_path):
    return Config(data=tmp_path)


@pytest.fixture
def scene(played, config):
    """The scene, on a copy of its store."""
    scene, file = played
    with DuckStore(shutil.copy(file, config.data)) as scene.store:
        yield scene


@pytest.fixture
def app(scene, config):
    return create_console(scene.store, config, Journal(config.data / "journal"))


@pytest.fixture
def console(app):
    return TestClient(app, headers={"origin": "http://testserver"})
