"""Applications on frameworks go from nothing to `serving`, on a simulated model."""

import uuid
from functools import partial
from itertools import islice

import pytest

from tests.frameworks import applications as apps
from tests.frameworks import provider
from tests.gateway.proxy.rig import Script
from tests.harness import Gateway, Upstream, eventually
from tests.harness.shop import Shop, questions

CONFIG = """
[learning]
probes = 0
refit_every = "3s"
calls_per_minute = 100000
pool = 2
cycle_replays = 60

[routes.default]
add_system_prompt = true  # instructor's recipe sends none
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("application", "as_reference"),
    [
        (apps.langchain_few_shot, str),
        (partial(apps.handoff, chat=True), str),
        (apps.instructor_extraction, lambda answer: apps.Answer(answer=answer).model_dump_json()),
        (apps.pydantic_agent, str),
    ],
    ids=["langchain", "agents", "instructor", "pydantic-ai"],
)
def test_an_application_goes_from_nothing_to_serving(tmp_path, application, as_reference):
    model, asked = Upstream(), questions(seed=1)
    Shop(model, ["Use digits and geography.", "Be warm."])
    with (
        Script() as script,
        Gateway(tmp_path, script.url, CONFIG, ["--writer", "writer"]) as gateway,
        application(f"{gateway.url}/v1") as ask,
    ):
        script.handler = provider.serve(model.answer)

        def play(count):
            right = 0
            for query, reference in islice(asked, count):
                id = uuid.uuid4().hex
                right += ask(query, {"x-client-request-id": id}) == reference
                gateway.feedback(id=id, reference=as_reference(reference))
            return right / count

        def serving():
            play(40)
            gateway.rest()
            routes = gateway.routes()
            for route in (each["name"] for each in routes if each["pending"]):
                for node in gateway.json("show", "--route", route)["variants"]:
                    variant = node["variant"]
                    if variant["status"] == "pending":
                        gateway.run("approve", variant["id"], "--route", route)
            return any(route["state"] == "serving" for route in routes)

        assert play(20) == 0
        eventually(serving, patience=400)
        assert play(60) > 0.3
