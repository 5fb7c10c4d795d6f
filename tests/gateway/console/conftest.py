"""A scene on each engine. A browser has the admin token, and reaches PostgreSQL's through TLS."""

import shutil
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect
from pydantic import SecretStr
from starlette.testclient import TestClient

from benchmarks.console.scene import Scene
from benchmarks.console.screenshots import CHROMIUM, chromium, served
from gateway.config import Config
from gateway.console.app import create_console
from gateway.server.app import create_app
from gateway.store import copying
from gateway.store.connect import open_postgres
from gateway.store.engines.duckdb import DuckStore
from gateway.store.journal.appending import Journal
from tests.harness.front import NGINX, tls_proxy

# Markup for HTML, attributes, URLs, Jinja, rich and a terminal.
MARKUP = "/../?#&\"'></title></pre><img class=planted src=x>{{7*7}}[/b][red]\x1b[31m`é"
TOKEN = "a-token-for-the-console-tests"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """On PostgreSQL, a quick run opens every page in the browser, and leaves the other walks."""
    for item in items:
        if "site" in item.fixturenames and "postgres" in item.name and "markup" not in item.name:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def played(tmp_path_factory):
    """A scene in which every name and text ends in markup, and the file that holds it."""
    file = tmp_path_factory.mktemp("scene") / "causeway.duckdb"
    with DuckStore(file) as store:
        scene = Scene(store, Config(), MARKUP)
        scene.play(rounds=10, size=1200)
    return scene, file


@pytest.fixture(scope="session")
def played_on_postgres(played, cluster):
    url = cluster.create_database()
    with DuckStore(played[1]) as source, closing(open_postgres(SecretStr(url))) as target:
        copying.copy(source.dump(), target, lambda *_: None)
        target.execute("ANALYZE")
    return url


@pytest.fixture
def config(tmp_path):
    return Config(data=tmp_path, upstream={"url": "http://127.0.0.1:9/v1"})


@pytest.fixture(params=["duckdb", "postgres"])
def engine(request):
    return request.param


@pytest.fixture
def scene(played, engine, config, request):
    """The scene, on a copy of its store."""
    scene, file = played
    if engine == "duckdb":
        store = DuckStore(shutil.copy(file, config.data))
    else:
        template = request.getfixturevalue("played_on_postgres")
        store = open_postgres(
            SecretStr(request.getfixturevalue("cluster").create_database(template))
        )
    with closing(store) as scene.store:
        yield scene


@pytest.fixture
def app(scene, config):
    return create_console(scene.store, config, Journal(config.data / "journal"))


@pytest.fixture
def console(app):
    return TestClient(app, headers={"origin": "http://testserver"})


@pytest.fixture
def site(scene, engine, config, tmp_path):
    """The address of a whole gateway over the scene."""
    guarded = engine == "postgres"
    if guarded and not NGINX:
        pytest.skip("nginx isn't installed")
    config = config.overlaid({"server": {"admin_token": TOKEN}})
    with ExitStack() as stack:
        gateway = create_app(config, Journal(tmp_path / "journal"), scene.store)
        url = stack.enter_context(served(gateway))
        yield stack.enter_context(tls_proxy(tmp_path, url)) if guarded else url


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(site, browser):
    """Ada's tab. It fails its test if it fetches from elsewhere or its script breaks."""
    faults = []
    with browser.new_context(
        base_url=site,
        ignore_https_errors=True,
        http_credentials={"username": "ada", "password": TOKEN},
        permissions=["clipboard-read", "clipboard-write"],
    ) as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda sent: sent.url.startswith(site) or faults.append(sent.url))
        yield context.new_page()
    assert faults == []
