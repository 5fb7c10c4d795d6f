"""Reading conversations, rating them, and comparing models, in a real browser."""

import json

from playwright.sync_api import expect

from gateway.console.rendering import link
from gateway.store.learning import runs
from gateway.store.log import feedback, pages, requests
from tests.harness import records


def log(scene, id, **fields):
    requests.add(scene.store, [records.request(id, **fields)])
    return link("/request", id=id)


def test_a_conversation_reads_in_order_with_its_tools_image_and_routes(page, scene):
    ids = scene.talk(44)
    page.goto(link("/request", id=ids[2]))
    turns = page.locator(".turn")
    roles = turns.locator("small > b").all_inner_texts()
    assert roles == ["User", "Assistant", "Tool result", "Assistant"] * 20
    expect(turns.nth(1)).to_contain_text('"town": "Köln')
    expect(turns.nth(2)).to_contain_text("über Zürich")
    expect(turns.nth(3)).to_contain_text("support")
    expect(page.locator("#this")).to_contain_text("billing-agent")
    expect(turns.first.locator("img")).to_have_js_property("naturalWidth", 1)
    page.get_by_role("link", name="Later turns").click()
    expect(turns).to_have_count(8)


def test_long_text_can_be_found_and_read_and_no_remote_image_is_fetched(page, scene):
    far = "word " * 12_000 + "quokka "
    parts = [{"type": "text", "text": f"שלום\nHello\n{far}"}]
    parts += [{"type": "image_url", "image_url": {"url": "https://images.invalid/a.png"}}]
    body = json.dumps({"messages": [{"role": "user", "content": parts}]}).encode()
    log(scene, "long", query=far, body=body, baseline="")
    log(scene, "called", tool_calls='[{"name": "wombat"}]', end_user="numbat-7")
    for text in ("WOMBAT", "numbat-7 ", " quokka "):
        page.goto(link("/requests", text=text))
        expect(page.locator("mark")).to_have_text([text.strip().lower()])
    page.locator("td.text a").click()
    expect(page.locator(".turn pre").first).to_have_css("unicode-bidi", "plaintext")
    expect(page.get_by_role("main")).to_contain_text("images.invalid")
    page.get_by_role("link", name="Read all").click()
    expect(page.locator("body")).to_contain_text("quokka")


def test_what_went_wrong_can_be_listed_and_read_and_a_failure_is_not_rated(page, scene):
    said = f"Rate limit reached{scene.suffix}"
    failed = log(scene, "failed", ended="upstream_error", status=429, error=said, reply="")
    log(scene, "short", finish_reason="length")
    page.goto("/requests")
    page.get_by_label("Ended").select_option("wrong")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("td .badge")).to_have_text(["cut off", "upstream error"])
    page.goto(failed)
    expect(page.get_by_role("alert")).to_contain_text("Status 429 Rate limit reached/../?#&")
    expect(page.get_by_role("button", name="Good reply")).to_have_count(0)


def test_the_queue_takes_one_key_a_reply_and_hides_the_arm(page, scene):
    page.goto(link("/queue", name=scene.billing))
    expect(page.get_by_role("main")).to_contain_text("The next decision needs about")
    for keys in ("g", "b", "s", "aParis\n", "cToo long\nb"):
        assert not any(word in page.content() for word in ("holdout", "explore", "v5f0c2a91be"))
        with page.expect_navigation():
            page.keyboard.type(keys)
    given = scene.store.query("SELECT score, reference, comment FROM feedback ORDER BY created_at")
    assert [tuple(row.values()) for row in given] == [
        (1, None, None),
        (0, None, None),
        (0, "Paris", None),
        (0, None, "Too long"),
    ]


def test_a_correction_can_be_removed_and_an_outranked_rating_says_so(page, scene, config):
    page.goto(log(scene, "one"))
    for answer in ("Paris", "Lyon"):
        page.get_by_label("correct answer").fill(answer)
        with page.expect_navigation():
            page.get_by_role("button", name="Save answer").click()
    expect(page.locator(".old")).to_have_text("Paris")
    for left in ([1], []):
        with page.expect_navigation():
            page.get_by_role("button", name="Remove").first.click()
        assert [each.outcome for each in pages.outcomes(scene.store, "one")] == left

    feedback.add(scene.store, config, [records.feedback(conversation="one", score=0.25)])
    page.get_by_role("button", name="Good reply").click()
    expect(page.get_by_role("status")).to_contain_text("0.25, which counts in its place")


def test_a_comparison_is_read_and_another_is_priced_before_it_starts(page, scene):
    page.goto("/upgrades")
    page.get_by_role("link", name="against chat-next").click()
    expect(page.get_by_role("status")).to_contain_text("Change the client first: Leave")
    expect(page.locator("#chart circle title")).to_have_count(3)
    page.goto(link("/route", name=scene.support))
    page.get_by_role("link", name="Compare models").click()
    page.get_by_label("Models").fill("one, two")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Price")).to_contain_text("no price is known for one, two")
    page.get_by_role("button", name="Start the comparison").dblclick()
    expect(page.get_by_role("main")).to_contain_text("It is waiting")
    queued = [run for run in runs.recent(scene.store, scene.support) if run.status == "queued"]
    assert [run.params["models"] for run in queued] == [["one", "two"]]
