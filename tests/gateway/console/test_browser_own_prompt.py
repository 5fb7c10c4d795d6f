from playwright.sync_api import expect

from gateway.console.rendering import link
from gateway.learner.jobs import Worker
from gateway.store.mirror import Mirror
from tests.gateway.console.test_browser_end_to_end import page, upstream  # noqa: F401
from tests.gateway.proxy.rig import Rig, messages
from tests.harness import eventually, query_of, system_of

TODAY = "You help {}. Repeat the number. Use digits."
NAMES = ("Ada", "Bob", "Cyd", "Dee")


def test_an_edited_prompt_is_priced_compared_and_tested_live(page, upstream, store, tmp_path):  # noqa: F811
    upstream.answer = lambda body: (
        "eight" if query_of(body) == "7" and "digits" not in system_of(body) else query_of(body)
    )
    settings = {
        "server": {"admin_token": "a-token-for-the-console-tests"},
        "learning": {"calls_per_minute": 10**6, "explore": 0.5},
        "routes": {"desk": {"match": "^You help"}},
    }
    rig = Rig(tmp_path, store, upstream.url, models=(), **settings)
    rig.config = rig.config.overlaid({"models": {"m": {"input_usd": 100, "output_usd": 100}}})

    def ask(number):
        return rig.chat(messages=messages(str(number), TODAY.format(NAMES[number % 4])))

    with rig:
        token = {"authorization": f"Bearer {settings['server']['admin_token']}"}
        for number in range(16):
            rig.feedback(token, id=ask(number).json()["id"], reference=str(number))
        rig.sql("SELECT 1")
        page.set_extra_http_headers(token)
        page.goto(rig.url + link("/compare", name="desk"))
        page.get_by_label("Your whole prompt").fill("You help Bob. Repeat the number. Be brief.")
        page.get_by_role("button", name="Price it").click()
        expect(page.locator("ins")).to_contain_text("brief")
        Worker(store, rig.config).work()
        expect(page.get_by_label("Price", exact=True)).to_contain_text("$0.12")
        page.get_by_role("button", name="Start the comparison").dblclick()
        expect(page.get_by_role("main")).to_contain_text("It is waiting")
        assert [Worker(store, rig.config).work() for _ in range(2)] == [True, False]
        page.reload()
        expect(page.get_by_role("status")).to_contain_text("Too close to call")
        expect(page.locator(".halves")).to_contain_text("eight")
        page.get_by_role("button", name="Start its live test").click()
        expect(page.get_by_role("status").first).to_contain_text("as a whole prompt")

        Mirror(store, rig.folder.releases).sync()
        eventually(lambda: ask(0).headers["x-causeway-variant"] != "baseline")
    versions = (TODAY, TODAY.replace("Use digits", "Be brief"))
    allowed = {version.format(name) for version in versions for name in NAMES}
    assert set(map(system_of, upstream.received)) == allowed
