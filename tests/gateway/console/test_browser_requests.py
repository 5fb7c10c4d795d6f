"""Reading conversations, rating them, and comparing models, in a real browser."""

import json
import re

import pytest
from playwright.sync_api import expect

from gateway.console.rendering import link
from gateway.store.log import feedback, outcomes, pages, requests
from gateway.wire.transcript import read_reply
from tests.harness import records


def log(scene, id, **fields):
    requests.add(scene.store, [records.request(id, **fields)])
    return link("/request", id=id)


def test_a_conversation_reads_in_order_with_its_tools_image_and_routes(page, scene):
    ids = scene.talk(44)
    page.goto(link("/request", id=ids[2]))
    turns = page.locator(".turn")
    roles = turns.locator("small > b").all_inner_texts()
    assert roles == ["User", "Assistant", "Tool result", "Assistant"] * 6 + ["User", "Assistant"]
    expect(turns.nth(1)).to_contain_text('"town": "Köln')
    expect(turns.nth(2)).to_contain_text("über Zürich")
    expect(turns.nth(3)).to_contain_text("support")
    expect(page.locator("#this")).to_contain_text("billing-agent")
    expect(turns.first.locator("img")).to_have_js_property("naturalWidth", 1)
    page.get_by_role("link", name="Later turns").click()
    expect(page.get_by_role("main")).to_contain_text("Request 14 of 44")
    page.goto(link("/request", id=ids[-1]))
    page.get_by_role("link", name="Earlier turns").click()
    expect(turns.first.locator("img")).to_be_visible()


def turn(role, content, **more):
    return {"role": role, "content": content} | more


def chat(scene, id, *messages, **fields):
    body = json.dumps({"messages": messages}).encode()
    return log(scene, id, body=body, **{"conversation": "c", "baseline": ""} | fields)


def test_a_request_shows_what_it_sent_whatever_became_of_its_history(page, scene):
    call = {"id": "k", "function": {"name": "find", "arguments": "{}"}}
    called, image = turn("assistant", "", tool_calls=[call]), {"url": "https://a.invalid/theirs"}
    first = [turn("user", "Hi"), called, turn("tool", "9 in stock", tool_call_id="k")]
    edited = [turn("user", [{"type": "image_url", "image_url": image}]), turn("user", "Inserted")]
    edited += [called, turn("tool", "[cleared]", tool_call_id="k"), turn("assistant", "Nine")]
    edited += [turn("user", "Thanks"), turn("assistant", "Prefill:")]
    chat(scene, "failed", first[0], ended="upstream_error", reply="", error="Overloaded")
    one, two = chat(scene, "one", *first, reply="Nine"), chat(scene, "two", *edited, reply="Bye")
    sent = page.get_by_label("Sent and received")
    page.goto(one)
    expect(sent.locator("pre")).to_have_text(["Hi", "{}", "9 in stock", "Nine"])
    expect(page.get_by_label("Later requests").locator("pre")).to_have_text(
        ["Thanks", "Prefill:", "Bye"]
    )
    expect(page.get_by_label("Conversation")).not_to_contain_text("theirs")
    expect(page.get_by_label("Conversation")).to_contain_text("Overloaded")
    page.goto(two)
    texts = ["Inserted", "{}", "[cleared]", "Nine", "Thanks", "Prefill:", "Bye"]
    expect(sent.locator("pre")).to_have_text(texts)
    expect(sent.get_by_role("link", name="Open")).to_have_attribute("href", f"{one}#this")


def test_a_reply_shows_the_calls_that_the_provider_ran(page, scene):
    output = [
        {"type": "web_search_call", "id": "ws", "action": {"type": "search", "query": "tides"}},
        {"type": "mcp_call", "id": "m", "name": "roll", "arguments": '{"d":6}', "output": "4"},
        {"type": "message", "content": [{"type": "output_text", "text": "Four"}]},
    ]
    reply = read_reply("responses", json.dumps({"status": "completed", "output": output}).encode())
    assert (reply.tool_calls, reply.finish_reason) == (None, "stop")
    page.goto(log(scene, "hosted", reply=reply.text, hosted_calls=reply.hosted_calls))
    for shown in ("web_search_call", "tides", "roll", '{"d":6}', "Four"):
        expect(page.locator("#this")).to_contain_text(shown)


def test_a_search_finds_calls_results_and_ids(console, scene):
    arguments = json.dumps({"town": "Zürich", "sku": "A1"}, separators=(",", ":"))
    calls = json.dumps([{"id": "k", "name": "find", "arguments": arguments}])
    chat(scene, "calling", turn("user", "Hi " * 2000), tool_calls=calls, client_id="mine-7")
    result = turn("tool", json.dumps({"bay": "Köpenick"}), tool_call_id="k")
    chat(scene, "told", turn("user", "Hi " * 2000), result, conversation="visit-9")
    wanted = dict.fromkeys(["zürich", '"sku":"A1"', "mine-7"], "calling")
    for text, id in (wanted | {"Köpenick": "told", "visit-9": "told"}).items():
        found = console.get(link("/requests", text=text, route="shop")).text
        assert set(re.findall(r"/request\?id=(\w+)", found)) == {id}, text


def test_the_queue_goes_back_to_the_same_reply_and_its_rating_can_be_undone(page, scene):
    page.goto(link("/queue", name=scene.billing))
    first, shown = page.url, page.locator(".turns").inner_text()
    with page.expect_navigation():
        page.keyboard.type("aParis\n")
    expect(page.get_by_role("main")).to_contain_text("The last reply was rated bad")
    expect(page.get_by_label("The right answer")).to_be_empty()
    page.go_back()
    expect(page.get_by_role("main")).to_contain_text("This reply was rated bad, with the answer")
    assert (page.url, page.locator(".turns").inner_text()) == (first, shown)
    with page.expect_navigation():
        page.get_by_role("button", name="Undo").click()
    assert (page.url, scene.store.query("SELECT * FROM feedback")) == (first, [])


@pytest.mark.parametrize("link_by", [{"previous_response_id": "r1"}, {"conversation": "conv"}])
def test_a_queued_reply_has_the_turns_that_the_provider_kept(console, scene, link_by):
    for id, body in {"one": {"input": "To Lyon?"}, "two": {"input": "And back?"} | link_by}.items():
        fields = {"wire": "responses", "conversation": "c", "reply": f"Reply {id}"}
        log(scene, id, body=json.dumps(body).encode(), reply_id=f"r{1 + (id == 'two')}", **fields)
    shown = console.get(link("/queue", name="shop", id="two")).text
    assert re.search(r"(?s)To Lyon\?.*Reply one.*And back\?.*Reply two", shown)


def test_an_answer_is_saved_with_bad_and_its_removal_spares_the_judges_score(page, scene):
    page.goto(log(scene, "one"))
    outcomes.save(scene.store, "shop", [outcomes.Outcome("one", "judge:1", 0.8)])
    page.get_by_label("correct answer").fill("Lyon")
    with page.expect_navigation():
        page.get_by_role("button", name="Bad reply").click()
    assert [(f.score, f.reference) for f in pages.feedback(scene.store, "one")] == [(0, "Lyon")]
    with page.expect_navigation():
        page.get_by_role("button", name="Remove").click()
    assert [(o.scorer, o.outcome) for o in pages.outcomes(scene.store, "one")] == [("judge:1", 0.8)]


def test_a_conversations_score_is_removed_from_all_its_routes(page, scene, config):
    first, _ = (log(scene, route, route=route, conversation="c") for route in ("desk", "till"))
    feedback.add(scene.store, config, [records.feedback(conversation="c", score=0.25)])
    assert pages.outcomes(scene.store, "till")
    page.goto(first)
    with page.expect_navigation():
        page.get_by_role("button", name="Remove").click()
    assert pages.outcomes(scene.store, "desk") == pages.outcomes(scene.store, "till") == []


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


def test_a_comparison_is_read(page, scene):
    page.goto("/upgrades")
    page.get_by_role("link", name="against chat-next").click()
    expect(page.get_by_role("status")).to_contain_text("Change the client first: Leave")
    expect(page.locator("#chart circle title")).to_have_count(3)
