import math
import time

from gateway.learner.agenda import Agenda
from gateway.learner.main import Patrol
from gateway.store.log import requests, versions
from tests.harness.live import Live
from tests.harness.records import request


def served(agenda):
    due = agenda.due()
    for route in due:
        agenda.reschedule(route, math.inf)
    return due


def test_a_route_is_due_when_it_changes_or_has_asked_to_be(any_store):
    live, agenda = Live(any_store), Agenda(any_store)
    requests.add(any_store, [request("a"), request("b", route="other")])
    assert (served(agenda), served(agenda)) == ({"shop", "other"}, set())
    requests.add(any_store, [request("late", route="other", created_at=time.time() - 9999)])
    assert served(agenda) == {"other"}
    live.rate(request_id="a", score=1.0)
    assert agenda.due() == served(agenda) == {"shop"}
    agenda.reschedule("other", time.time())
    assert served(agenda) == {"other"}


def test_a_round_over_idle_routes_is_one_query_however_many_they_are(store, monkeypatch):
    monkeypatch.setattr("gateway.store.learning.tallies.SLACK", 0)
    live = Live(store)
    live.offer("Be good.")
    live.until("promoted")
    requests.add(store, [request(f"r{n}", route=f"route-{n}") for n in range(10)])
    patrol, asked, query = Patrol(store, live.config), [], store.query
    for _ in range(4):
        patrol.go_round()
    monkeypatch.setattr(store, "query", lambda *args: asked.append(args) or query(*args))
    patrol.go_round()
    assert len(asked) == 1


def test_a_busy_routes_holdout_is_read_once_in_each_refit_every(shop, clock, monkeypatch):
    reads, holdout = [], versions.holdout
    monkeypatch.setattr(versions, "holdout", lambda *a, **k: reads.append(a) or holdout(*a, **k))
    shop.configure(writer=None, refit_every="10m")
    shop.log(["chat"] * 10)
    shop.serve("Reply in digits.")
    patrol, counts = Patrol(shop.store, shop.config), []
    for clock.ahead in (0, 60, 660, 720):
        shop.log(["chat"])
        patrol.go_round()
        counts.append(len(reads))
    assert counts == [1, 1, 2, 2]
