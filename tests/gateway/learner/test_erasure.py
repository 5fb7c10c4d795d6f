"""`forget` reaches what the learner's jobs hold, even while one is running."""

from gateway.experiments.editing import change
from gateway.learner import edits
from gateway.learner.upgrade import detection
from gateway.operations.forgetting import forget
from policies.routes.templates import Template
from tests.gateway.learner import conftest
from tests.harness import query_of


def erase(shop, folder, user):
    return forget(shop.store, shop.config.overlaid({"data": folder}), users=[user])


def test_a_running_job_stops_sending_their_queries_and_stores_none(any_shop, tmp_path):
    def answer(body):
        if not erased:
            erased.append(erase(shop, tmp_path, "jane"))
        return shop.answer(body)

    shop, erased = any_shop, []
    shop.configure(concurrency=1)
    shop.log(["v1"] * 60, reference=True, end_user="jane")
    shop.log(["v1"] * 30, reference=True, end_user="bob")
    shop.upstream.answer = answer
    detection.rehearse(shop.store, shop.experiment(), "chat", 60)
    shop.work()

    hers = {f"Add 1 to {number}" for number in range(1000, 1060)}
    after_the_first_batch = set(map(query_of, shop.upstream.calls_to("chat")[8:]))
    stored = {row["query"] for row in shop.store.query("SELECT query FROM replays")}
    assert (erased[0].requests, hers & (after_the_first_batch | stored)) == (60, set())


def test_no_job_keeps_their_prompt_in_its_report(shop, monkeypatch, tmp_path):
    shared = conftest.BASELINE
    monkeypatch.setattr(conftest, "BASELINE", "You help Zanzibar add numbers.")
    shop.log(["v1"] * 120, reference=True, end_user="jane")
    detection.rehearse(shop.store, shop.experiment(), "chat", 60)
    shop.work()
    assert "Zanzibar" in str(shop.runs())
    monkeypatch.setattr(conftest, "BASELINE", shared)
    shop.log(["v1"] * 30, end_user="bob")
    with change(shop.store, shop.config, experiment := shop.experiment()):
        edits.follow(shop.store, shop.config, experiment, Template.literal(shared))

    erase(shop, tmp_path, "jane")

    assert "Zanzibar" not in str(shop.store.query("SELECT * FROM jobs"))
