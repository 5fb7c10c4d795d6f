"""Rules accumulate in a learning cycle, on a scripted help desk."""

import json
import time
from itertools import islice

import pytest

from gateway.learner import jobs
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import feedback, requests
from gateway.store.records import Feedback, Request
from policies.routes.templates import Template
from tests.harness import house


@pytest.mark.parametrize("told", ["reference", "comment"])
@pytest.mark.slow
def test_a_cycle_learns_more_rules_than_one_reply_of_the_writer_holds(shop, told):
    shop.upstream.answer = house.answer
    shop.configure(pool=1, cycle_replays=200)
    logged, said = [], []
    for n, (query, desk) in enumerate(islice(house.cases(2), 80)):
        messages = [{"role": "system", "content": "…"}, {"role": "user", "content": query}]
        body = json.dumps({"model": "chat", "messages": messages}).encode()
        facts = f"r{n}", time.time(), "shop", "chat", "chat", query, house.BASELINE, body, f"c{n}"
        logged.append(Request(*facts, reply="reception"))
        word = {"reference": desk} if told == "reference" else {"score": 0, "comment": desk}
        said.append(Feedback(f"f{n}", time.time(), f"r{n}", **word))
    requests.add(shop.store, logged)
    feedback.add(shop.store, shop.config, said)
    experiments.create(
        shop.store, Experiment("shop", "chat", Baseline(Template.literal(house.BASELINE)))
    )

    jobs.learn(shop.store, shop.config, "shop")

    assert max(len(house.stated(variant.text)) for variant in shop.experiment().tree) >= 6
