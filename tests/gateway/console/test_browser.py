import shutil

import pytest
from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from benchmarks.console.scene import BASELINE, MODEL, PENDING, Scene
from benchmarks.console.screenshots import addresses, chromium, served
from gateway.config import Config
from gateway.console.rendering import link
from gateway.store.engines.duckdb import DuckStore
from gateway.store.learning import splits
from tests.harness import Gateway, Upstream, eventually, system_of

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture(scope="module")
def browser(upstream):
    """Playwright keeps an event loop running in this thread, so the upstream must start first."""
    expect.set_options(timeout=30_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        yield page


def test_an_operator_approves_pins_and_rolls_back_and_traffic_follows(page, upstream, tmp_path):
    (tmp_path / "causeway-data").mkdir()
    with DuckStore(tmp_path / "causeway-data" / "causeway.duckdb") as store:
        scene = Scene(store, Config())
        scene.play(rounds=4, size=60)
    rewritten = f"{BASELINE}\n\n{PENDING}"

    with Gateway(tmp_path, upstream.url, flags=["--no-learner"]) as gateway:

        def share_rewritten():
            for _ in range(20):
                gateway.ask("Refund me.", BASELINE, route=scene.billing, model=MODEL)
            return [system_of(body) for body in upstream.received[-20:]].count(rewritten) / 20

        assert share_rewritten() == 0
        page.goto(gateway.url)
        page.get_by_role("link", name=scene.billing).click()
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("status")).to_contain_text("Approved variant")
        expect(page.locator(".badge.pending")).to_have_count(0)
        eventually(lambda: share_rewritten() > 0)

        page.get_by_role("link", name=f"Pin {scene.pending.id}").click()
        page.get_by_role("button", name="Pin").click()
        eventually(lambda: share_rewritten() > 0.8)

        page.get_by_role("link", name="Roll back").click()
        page.get_by_label("Reason").fill("it was too wordy")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text("the baseline: it was too wordy")
        eventually(lambda: share_rewritten() < 0.3)

        page.get_by_role("button", name="Pause").click()
        eventually(lambda: sum(share_rewritten() for _ in range(3)) == 0)

        page.get_by_role("main").get_by_role("link", name="Requests").click()
        page.get_by_role("link", name="Refund me.").first.click()
        page.get_by_role("button", name="Bad reply").click()
        expect(page.get_by_role("status")).to_contain_text("feedback is recorded")


def test_markup_is_text_on_every_page_and_every_page_fits_a_phone(page, app, scene):
    complaints, fetched = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: fetched.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    searched = link("/requests", text=scene.suffix, conversation=scene.suffix, variant=scene.suffix)
    with served(app) as url:
        for name, path in (addresses(scene) | {"search": searched}).items():
            page.goto(url + path)
            assert "<img class=planted src=x>{{7*7}}" in page.locator("main").inner_text(), name
            assert page.locator(".planted, script").count() == 0, name
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, name
    assert [each for each in complaints if "404" not in each] == []
    assert all(each.startswith(url) for each in fetched)


def test_the_keyboard_reaches_a_route_whatever_its_name(page, app, scene):
    with served(app) as url:
        page.goto(url)
        for key in ("Tab", "Enter", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_role("heading", level=1)).to_contain_text("support/../?#&")


def test_a_form_on_another_site_changes_nothing(page, app, scene):
    with served(app) as url:
        target = url + link("/control", action="pause", name=scene.support)
        other = HTMLResponse(f'<form method="post" action="{target}"><button>Win</button></form>')
        with served(other) as elsewhere:
            page.goto(elsewhere)
            page.get_by_role("button").click()
            expect(page.locator("body")).to_contain_text("Refused")
    assert not splits.switches(scene.store, scene.support).paused
