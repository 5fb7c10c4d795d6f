import re
import time
from html import unescape

import pytest
from starlette.testclient import TestClient

from benchmarks.console.screenshots import addresses
from gateway.console.app import create_console
from gateway.console.rendering import link
from gateway.store.engines.remote import RemoteStore
from gateway.store.journal.appending import Journal
from gateway.store.learning import experiments, runs
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.learning.ledger import day_of
from gateway.store.log import filtering, requests
from gateway.store.records import Request
from gateway.views import status
from gateway.views.figures import points
from policies.routes.templates import Template


def words(response):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def client(store, config):
    return TestClient(create_console(store, config, Journal(config.data / "journal")))


def logged(id, route="shop", **fields):
    return Request(id, 1e9, route, "chat", "m", "query", "Be brief.", b"", id, **fields)


def test_an_empty_gateway_shows_the_lines_that_connect_an_application(any_store, config):
    console = client(any_store, config)
    assert 'OpenAI(base_url="http://testserver/v1")' in words(console.get("/"))
    assert "No request has been logged" in words(console.get("/requests"))
    assert "No model has changed" in words(console.get("/upgrades"))


def test_the_overview_shows_the_interval_that_decides_and_the_next_step(console, scene, config):
    scene.store.execute("UPDATE calls SET day = ?", [day_of(time.time())])  # It may have turned.
    [support] = status.routes(scene.store, config, scene.support)
    lift, page = support.rollout.lift, words(console.get("/"))
    assert f"{points(lift.estimate)} points {points(lift.low)} to {points(lift.high)}" in page
    assert "Needs you pending billing-agent" in page
    assert "Waiting for outcomes" in page
    assert "640 of 2,000" in page


def test_the_overview_pages_through_many_routes(any_store, config):
    requests.add(any_store, [logged(f"r{i}", route=f"route-{i:02}") for i in range(12)])
    console = client(any_store, config)
    first, second = (re.findall(r">(route-\d+)<", console.get(f"/?page={n}").text) for n in (1, 2))
    assert (len(first), second) == (10, ["route-10", "route-11"])


def test_a_route_shows_its_chart_tree_segments_and_fit(console, scene):
    response = console.get(link("/route", name=scene.support))
    assert {"release", "model"} <= set(re.findall(r'<svg class="(\w+)" x=', response.text))
    assert len(re.findall("<polyline", response.text)) >= 2
    assert re.search(f'depth-1" id="{scene.variants[1].id}"', response.text)
    assert "<ins>Lead with the delivery date" in response.text
    for part in ("Holdout", "Which queries get which variant", "Kendall's tau-b", "is now served"):
        assert part in words(response)


def test_a_route_shows_each_requested_model_apart(console, scene):
    experiments.create(
        scene.store, Experiment(scene.support, "", Baseline(Template.literal("Imported.")))
    )
    imported = words(console.get(link("/route", name=scene.support, model="")))
    assert "Imported." in imported
    assert "Lead with the delivery date" not in imported
    assert "Imported." not in words(console.get(link("/route", name=scene.support)))


def test_a_request_shows_what_was_changed_and_why(console, scene):
    response = console.get(addresses(scene)["request"])
    assert "<ins>Lead with the delivery date" in response.text
    assert f"picked variant {scene.variants[1].id} for this query. It expects +" in words(response)


def test_a_huge_request_makes_a_bounded_page(any_store, config):
    requests.add(any_store, [logged("big", reply="word " * 10**6, prompt="other " * 10**6)])
    response = client(any_store, config).get("/request?id=big")
    assert "more characters" in response.text
    assert len(response.content) < 200_000


def test_searching_for_an_id_opens_its_request(console, scene):
    [latest] = filtering.matching(scene.store, filtering.Filter(), 1).requests
    assert console.get(link("/requests", text=latest.id)).url.params["id"] == latest.id


def test_older_requests_follow_on_with_the_same_filters(console, scene):
    wanted = filtering.Filter(text="ATLAS", route=scene.support, outcome="bad")
    first = console.get(link("/requests", text="ATLAS", route=scene.support, outcome="bad"))
    second = console.get(unescape(re.search('rel="next" href="(.*?)"', first.text)[1]))
    expected = [each.id for each in filtering.matching(scene.store, wanted, 100).requests]
    assert re.findall(r"/request\?id=(\w+)", first.text + second.text) == expected


def test_an_upgrade_shows_before_after_and_every_candidate(console, scene):
    response = console.get(addresses(scene)["upgrade"])
    assert "the baseline 0.47" in words(response)
    assert "the winner 0.55" in words(response)
    assert all(variant.id in response.text for variant in scene.variants)


def test_an_upgrade_without_a_report_says_where_it_stands(any_store, config):
    console, run = client(any_store, config), runs.enqueue(any_store, "shop", "m", "budgetapo")
    assert "waiting for a learner" in words(console.get(f"/upgrade?id={run.id}"))
    runs.finish(any_store, run.id, error="its learner died")
    for path in ("/upgrades", f"/upgrade?id={run.id}"):
        assert "its learner died" in words(console.get(path))


@pytest.mark.parametrize(
    ("path", "code", "cause"),
    [
        ("/nowhere", 404, "no page"),
        ("/route?name=gone", 404, "No route is named 'gone'"),
        ("/request?id=gone", 404, "No request has the id"),
        ("/upgrade?id=gone", 404, "No run has the id"),
        ("/route", 400, "name"),
        ("/route?name=a&span=1y", 400, "span"),
        ("/route?name=a%00", 400, "NUL"),
        ("/?page=0", 400, "page"),
        ("/requests?before=nan", 400, "before"),
        ("/requests?text=" + "a" * 201, 400, "text"),
        ("/control?action=pause&name=a", 405, "Not Allowed"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(store, config, path, code, cause):
    response = client(store, config).get(path)
    assert response.status_code == code
    assert cause in words(response)


def test_a_store_that_is_down_gets_a_page_that_says_so(config):
    response = client(RemoteStore(config.data / "store.sock"), config).get("/")
    assert response.status_code == 503
    assert "Requests still pass" in words(response)
