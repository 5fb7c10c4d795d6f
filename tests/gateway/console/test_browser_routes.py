"""What is served, acting on it, and finding one's way, in a real browser."""

import re
import time

from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from benchmarks.console.scene import MODEL
from benchmarks.console.screenshots import addresses, served
from gateway.console.rendering import link
from gateway.experiments.editing import change
from gateway.operations import control
from gateway.operations.control import Order
from gateway.store.learning import events, experiments, ledger, runs, splits
from gateway.store.learning.experiments import Baseline, Experiment
from policies.rollout.livetest import LiveTest
from policies.routes.templates import Template
from policies.variants.release import Release
from policies.variants.tree import Variant
from tests.gateway.console.conftest import TOKEN


def shares(section):
    """Each listed text's share, in percent."""
    rows = section.locator(".portions li").all_inner_texts()
    return {row.split("\n", 1)[1].strip()[:12]: int(row.partition("%")[0]) for row in rows}


def confirm(page, opener, verb):
    page.get_by_role("link", name=opener).click()
    page.get_by_role("button", name=verb).click()


def serve(scene, config, text, model=MODEL):
    """Make one text the served release, with the last one behind it."""
    experiment = experiments.load(scene.store, scene.support, model)
    with change(scene.store, config, experiment):
        release = Release.fixed(scene.support, model, experiment.tree.add(Variant.of(text)))
        number = experiments.save_release(scene.store, experiment, release).number
        rollout = experiment.rollout
        rollout.previous, rollout.served = rollout.served, LiveTest(number, rollout.epoch, 1, 0)


def rollout(scene, model=MODEL):
    return experiments.load(scene.store, scene.support, model).rollout


def test_the_top_of_a_route_is_what_users_get_and_it_follows_each_action(page, scene):
    dates, chatty = scene.variants[1], scene.variants[4]
    page.goto(link("/route", name=scene.support))
    now, segments = page.get_by_label("What users get now"), page.locator("#segments")
    before = shares(now)
    assert 98 <= sum(before.values()) <= 102
    assert 25 < before[dates.text[:12]] < 40
    expect(page.locator(f"#{dates.id} .badge")).to_have_text("served")
    assert not {"the", "is", "it", "on"} & set(
        re.findall(r"(\w+),", segments.locator("td.text").first.inner_text().split("\n")[0] + ",")
    )

    now.locator("li", has_text=dates.id).get_by_role("button", name="Copy").click()
    expect(now).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == dates.render(scene.baseline)

    confirm(page, f"Reject {dates.id}", "Reject")
    expect(segments).to_contain_text(f"in place of {dates.id}, which is rejected")
    assert dates.text[:12] not in shares(now)
    assert shares(now)["The baseline"] >= before["The baseline"] + before[dates.text[:12]] - 1

    confirm(page, f"Pin {chatty.id}", "Pin")
    expect(segments).to_contain_text(f"every query gets {chatty.id}")
    assert shares(now) == {chatty.text[:12]: 95, "The baseline": 5}

    page.get_by_role("button", name="Pause").click()
    expect(segments).to_contain_text("Every query gets the baseline")
    assert shares(now) == {"The baseline": 100}

    page.get_by_role("link", name=f"Pin {scene.variants[0].id}").click()
    expect(page.locator("form")).to_contain_text("Nobody will get it yet")
    page.get_by_role("button", name="Pin").click()
    expect(page.get_by_role("status")).to_contain_text("nobody gets while the route is paused")
    expect(page.locator(f"#{scene.variants[0].id} .badge")).to_have_text("pinned, but not sent")


def test_a_double_click_or_a_stale_tab_rolls_back_once(page, scene, config):
    behind = rollout(scene).serving
    serve(scene, config, "Be newer.")
    stale = page.context.new_page()
    for tab in (stale, page):
        tab.goto(link("/confirm", action="rollback", name=scene.support))
    assert rollout(scene).serving == behind + 1  # a confirmation changes nothing
    page.get_by_role("button", name="Roll back").dblclick()
    expect(page.get_by_role("status")).to_contain_text(f"Rolled back to release {behind}")

    stale.get_by_label("Reason").fill("too wordy")
    stale.keyboard.press("Enter")
    expect(stale.get_by_role("heading", level=1)).to_have_text("This has changed")
    expect(stale.get_by_role("main")).to_contain_text("too wordy")
    assert rollout(scene).serving == behind

    page.reload()
    expect(page.get_by_role("status")).to_have_count(0)


def test_a_rollback_says_that_exploration_goes_on(page, scene, config):
    experiment = experiments.load(scene.store, scene.support, MODEL)
    with change(scene.store, config, experiment):
        experiment.rollout.explore([scene.variants[4].id])
    page.goto(link("/confirm", action="rollback", name=scene.support))
    expect(page.locator("form")).to_contain_text("Exploration goes on")
    promised = shares(page.get_by_label("Afterwards"))
    assert promised.keys() == {scene.variants[4].text[:12], "The baseline"}
    page.get_by_role("button", name="Roll back").click()
    expect(page.get_by_role("status")).to_be_visible()
    assert shares(page.get_by_label("What users get now")) == promised


def test_a_button_acts_on_the_model_that_is_shown(page, scene, config):
    experiments.create(
        scene.store, Experiment(scene.support, "other", Baseline(Template.literal("Hi.")))
    )
    serve(scene, config, "Be other.", "other")
    control.pin(scene.store, config, scene.support, scene.variants[0].id)
    busiest, mine = rollout(scene), Variant.of("Be mine.")
    page.goto(link("/route", name=scene.support, model="other"))
    page.get_by_text("Add your own").click()
    page.get_by_label("Text to append").fill(mine.text)
    page.get_by_role("button", name="Add variant").click()
    confirm(page, f"Pin {mine.id}", "Pin")
    page.get_by_role("button", name="Unpin").first.click()
    confirm(page, "Roll back", "Roll back")
    expect(page.get_by_role("status")).to_contain_text("Rolled back to the baseline")
    assert (rollout(scene, "other").serving, rollout(scene, "other").pinned) == (None, None)
    assert rollout(scene) == busiest
    assert mine.id not in experiments.load(scene.store, scene.support, MODEL).tree.variants


def test_a_rejected_text_stays_rejected_and_a_refused_one_stays_in_the_form(page, scene, config):
    variant = control.add_variant(scene.store, config, scene.support, "Be curt.")
    control.reject(scene.store, config, scene.support, variant.id)
    page.goto(link("/confirm", action="pin", name=scene.support, variant=variant.id))
    expect(page.get_by_role("alert")).to_contain_text("was rejected")
    page.goto(link("/route", name=scene.support))
    page.get_by_text("Add your own").click()
    for text, cause in (("\nBe curt.", "was rejected"), ("</textarea> word" * 500, "limit")):
        page.get_by_label("Text to append").fill(text)
        page.get_by_role("button", name="Add variant").click()
        expect(page.get_by_role("alert")).to_contain_text(cause)
        expect(page.get_by_label("Text to append")).to_have_value(text)
    assert variant.id in splits.load(scene.store, scene.support, MODEL).barred


def test_the_history_goes_back_to_the_start_and_names_each_source(page, scene, config):
    for n in range(100):
        events.record(scene.store, scene.support, MODEL, "dropped", f"Number {n}.")
    control.pause(scene.store, config, scene.support, Order(user_name="bo"))
    page.goto(link("/route", name=scene.support))
    page.get_by_role("button", name="Resume").click()
    page.get_by_role("link", name="The whole history").click()
    sources = ["From the console, by ada", "From a command, by bo", "From the learner"]
    expect(page.locator("td small").first).to_be_visible()
    assert page.locator("td small").all_inner_texts()[:3] == sources
    page.get_by_role("link", name="Older").click()
    expect(page.get_by_role("main")).to_contain_text("Release 1 is up for a live test")


def test_upgrades_tell_of_a_change_with_no_run_and_of_a_cancelled_winner(page, scene, config):
    page.goto("/upgrades")
    expect(page.locator("article .badge")).to_have_text(["comparison", "serving"])
    experiment = experiments.load(scene.store, scene.support, MODEL)
    with change(scene.store, config, experiment):
        experiment.start_over("the served model changed back")
    events.record(scene.store, scene.support, MODEL, "upgrade", "A model change: back.")
    page.reload()
    expect(page.locator("article .badge")).to_have_text(["comparison", "no run", "ended"])
    expect(page.locator("article").last).to_contain_text("the served model changed back")


def test_the_overview_puts_what_needs_a_person_first_and_can_be_searched(page, scene, config):
    events.record(scene.store, scene.support, MODEL, "withdrawn", "Release 9 was withdrawn.")
    ledger.announce_spent(scene.store, ledger.day_of(time.time()), scene.titles, "it is spent")
    page.goto("/")
    badges = page.locator("main section").first.locator(".badge")
    expect(badges).to_have_text(["withdrawn", "pending", "cap spent"])
    control.pause(scene.store, config, scene.support)
    page.reload()
    expect(badges).to_have_text(["pending", "cap spent"])
    assert "causeway resume" not in page.get_by_role("main").inner_text()

    for text, found in ((" BILLING ", 1), ("harbour books", 2), ("nothing", 0)):
        page.goto("/")
        page.keyboard.type(f"/{text}\n")
        expect(page.get_by_role("link", name="Search the requests")).to_be_visible()
        expect(page.locator("article")).to_have_count(found)


def test_a_route_that_waits_for_a_cycle_has_a_button(page, scene, config):
    experiments.create(
        scene.store, Experiment(scene.support, "other", Baseline(Template.literal("Hi.")))
    )
    page.goto(link("/route", name=scene.support, model="other"))
    page.get_by_role("button", name="Learn now").click()
    expect(page.get_by_role("status")).to_contain_text("queued")
    [run] = runs.recent(scene.store, scene.support, limit=1)
    assert (run.kind, run.model, run.status) == ("fit", "other", "queued")


def test_a_browser_that_is_not_let_in_gets_a_page_until_it_follows_the_link(site, browser):
    wrong = {"username": "eve", "password": "wrong"}
    with browser.new_page(ignore_https_errors=True, http_credentials=wrong) as page:
        assert page.goto(site).status == 401
        expect(page.get_by_role("heading")).to_contain_text("needs the admin token")
        assert page.goto(f"{site}/?token={TOKEN}").ok
        assert page.goto(f"{site}/requests").ok


def test_markup_is_text_on_every_page_and_every_page_fits_a_phone(page, scene):
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.set_viewport_size({"width": 360, "height": 700})
    searched = link("/requests", text=scene.suffix, conversation=scene.suffix, variant=scene.suffix)
    searches = {"search": searched, "route search": link("/", text=scene.suffix)}
    for name, path in (addresses(scene) | searches).items():
        page.goto(path)
        assert "<img class=planted src=x>{{7*7}}" in page.locator("main").inner_text(), name
        assert page.locator(".planted, body script").count() == 0, name
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, name
    assert [each for each in complaints if "404" not in each] == []


def test_the_keyboard_reaches_a_route_whatever_its_name(page, scene):
    page.goto("/")
    for key in ("Tab", "Enter", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_contain_text("billing-agent/../?#&")


def test_a_form_on_another_site_changes_nothing(app, scene, browser):
    with served(app) as url, browser.new_page() as page:
        target = url + link("/control", action="pause", name=scene.support)
        other = HTMLResponse(f'<form method="post" action="{target}"><button>Win</button></form>')
        with served(other) as elsewhere:
            page.goto(elsewhere)
            page.get_by_role("button").click()
            expect(page.locator("body")).to_contain_text("Refused")
    assert not splits.switches(scene.store, scene.support).paused
