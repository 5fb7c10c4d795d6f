import pytest
from playwright.sync_api import expect

from benchmarks.console.scene import BASELINE, MODEL, PENDING, Scene
from gateway.config import Config
from gateway.store.engines.duckdb import DuckStore
from tests.harness import Gateway, Upstream, eventually, system_of


@pytest.fixture(scope="module")
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def page(upstream, browser):
    """Playwright keeps an event loop running in this thread, so the upstream must start first."""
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
        page.goto(gateway.console())
        page.get_by_role("link", name=scene.billing).first.click()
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
