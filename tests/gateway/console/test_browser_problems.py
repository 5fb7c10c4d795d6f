"""From a route's commonest problem to an example, to its rule, and to the proof of its fix."""

from playwright.sync_api import expect

from gateway.console.rendering import link
from gateway.learner.problems import listing
from gateway.store.learning import experiments, traces
from gateway.store.log import reactions
from gateway.store.log.reactions import Reaction
from reward.embeddings import SentenceEmbedder

ERROR = "refund: <img src=x onerror=alert(1)> is not an order that can be refunded"


def plant(scene, config):
    """A tool error that a third of the holdout meets, and that the served release never does."""
    store, route = scene.store, scene.support
    sql = """
        SELECT id, created_at, query FROM request_log
        WHERE route = ? AND arm = 'holdout' ORDER BY created_at DESC"""
    failed = store.query(sql, [route])[::3]
    drawn = (Reaction(r["id"], route, r["created_at"], "tool", "tool", cause=ERROR) for r in failed)
    reactions.save(store, drawn)
    store.execute("DELETE FROM outcomes WHERE request_id = ANY(?)", [[r["id"] for r in failed]])
    store.execute("DELETE FROM outcomes WHERE outcome < 0.5")
    current = experiments.current(store, route)
    served = experiments.load_release(store, route, current.rollout.serving).variants
    variant = next(each for each in served if each.origin == "search")
    with experiments.edit(store, route, current.model) as experiment:
        experiment.known_since = 0  # The scene's traffic is backdated.
    traces.note_sources(store, route, variant.id, [failed[0]["query"]])
    listing.update(store, config, route, SentenceEmbedder())
    return variant


def test_a_problem_leads_to_an_example_to_its_rule_and_to_fixed(page, scene, config):
    variant = plant(scene, config)
    page.goto(link("/route", name=scene.support))
    page.get_by_label("What goes wrong").get_by_role("link", name="All problems").click()
    page.get_by_role("link", name=ERROR).click()
    page.get_by_label("Cases").get_by_role("link", name=ERROR).first.click()
    expect(page.get_by_role("heading", name="Request", exact=True)).to_be_visible()
    page.get_by_label("Problem", exact=True).get_by_role("link").last.click()
    rules = page.get_by_label("Rules aimed at it")
    expect(rules).to_contain_text(variant.text.splitlines()[-1])
    expect(rules.locator(".badge").first).to_have_text("served")
    expect(rules).to_contain_text("Fixed")

    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_role("status")).to_contain_text("nothing more is spent")
    page.get_by_role("button", name="Reopen").click()
    expect(page.locator("h1 + .badge")).to_have_text("fixed")
    rules.get_by_role("link", name=variant.id).first.click()
    expect(page.locator(f"#{variant.id}")).to_be_in_viewport()
