"""From traffic with no feedback to a variant that is admitted, or isn't."""

import json
import random

import pytest
from aiohttp import web

from gateway.learner import schedule
from gateway.learner.jobs import Worker
from gateway.store.learning import experiments, runs
from gateway.store.log import traffic as routes
from reward import model
from reward.triplets import CannotLearn
from tests.gateway.proxy.rig import completion
from tests.harness import desk, query_of, system_of

ORDER = {"type": "object", "properties": {"currency": {"enum": ["EUR", "USD"]}}}


@pytest.fixture(autouse=True)
def no_fit(monkeypatch):
    """The search and its admission come before the fit, which would load the embedder."""

    def fit(*_, **__):
        raise CannotLearn("not in this test")

    monkeypatch.setattr(model, "fit", fit)


def cycle(traffic):
    """Whatever the schedule finds due."""
    traffic.follow()
    store, config = traffic.store, traffic.config
    [route] = routes.routes(store)
    schedule.queue_if_due(store, config, route, experiments.load(store, "desk", "subject"))
    while Worker(store, config).work():
        pass
    assert not [run.error for run in runs.recent(store, "desk") if run.error]
    return experiments.load(store, "desk", "subject")


def test_corrections_teach_a_method_and_neither_a_policy_nor_a_deflection(traffic):
    rng = random.Random(0)
    traffic.models.errs = 0
    traffic.configure(writer={"model": "writer"})
    traffic.converse(rng, 30)
    cycle(traffic)
    assert not runs.recent(traffic.store, "desk", "fit")  # too few failures to admit on

    def more_failures():
        while not traffic.reading.pace.ripe(0):
            [desk.converse(traffic.ask, rng, pressing=0.1) for _ in range(40)]
            traffic.follow()

    more_failures()
    traffic.models.insists_on = "- Send them to the hotline."
    assert cycle(traffic).rollout.challenger is None
    traffic.follow()
    assert not traffic.reading.pace.ripe(0)

    more_failures()
    traffic.models.insists_on = None
    experiment = cycle(traffic)
    [tested] = experiments.load_release(
        traffic.store, "desk", experiment.rollout.challenger
    ).variants
    assert all(need in tested.text for need in desk.NEEDS.values())
    assert desk.PRESSED not in tested.text
    assert any(desk.PRESSED in variant.text for variant in experiment.tree.having("held"))


def test_a_broken_schema_is_mended_with_no_reader(traffic):
    rng, scripted = random.Random(0), traffic.script.handler

    async def handler(request):
        body = await request.json()
        if body["model"] == "writer":
            told = "".join(desk.tagged("reason", query_of(body)))
            traffic.models.insists_on = "- Write EUR for euros." * ('"EUR" or "USD"' in told)
            return await scripted(request)
        currency = "EUR" if "Write EUR" in system_of(body) else "euros"
        return web.json_response(completion(json.dumps({"currency": currency})))

    traffic.script.handler = handler
    traffic.configure(writer={"model": "writer"})
    wanted = {"type": "json_schema", "json_schema": {"name": "order", "schema": ORDER}}
    for _ in range(50):
        turns = [{"role": "system", "content": desk.INTAKE}]
        traffic.send([*turns, {"role": "user", "content": desk.email(rng)}], response_format=wanted)
    assert cycle(traffic).rollout.challenger
    assert not any(b"<score>" in seen.body for seen in traffic.script.seen)
