"""Each framework's real package, through a socket, unchanged but for its base URL."""

import uuid
from functools import partial
from typing import NamedTuple

import instructor
import pytest

from gateway.operations import control
from gateway.store.mirror import Mirror
from tests.frameworks import applications as apps
from tests.frameworks import provider
from tests.gateway.proxy.rig import Rig, Script
from tests.harness.gateway import eventually
from tests.harness.shop import questions

WARM_UP, MEASURED = 40, 15
VARIANT = "Mind the budget."


class Shape(NamedTuple):
    application: object
    calls: int = 1
    """Requests for one question."""
    routes: int = 1
    kept: str = ""
    """Fixed text that stays in the query, as it does wherever there is a system prompt."""


SHAPES = {
    "langchain few-shot": Shape(apps.langchain_few_shot),
    "langchain few-shot streamed": Shape(partial(apps.langchain_few_shot, stream=True)),
    "langchain responses": Shape(partial(apps.langchain_few_shot, use_responses_api=True)),
    "langchain rag": Shape(apps.langchain_rag),
    "langchain tools": Shape(apps.langchain_tools, calls=2),
    "llamaindex query": Shape(apps.llamaindex),
    "llamaindex streamed": Shape(partial(apps.llamaindex, stream=True)),
    "llamaindex chat": Shape(partial(apps.llamaindex, chat=True)),
    "agents": Shape(apps.handoff, calls=2, routes=2),
    "agents on chat": Shape(partial(apps.handoff, chat=True), calls=2, routes=2),
    "agents streamed": Shape(partial(apps.handoff, stream=True), calls=2, routes=2),
    "agents stateful": Shape(partial(apps.handoff, auto_previous_response_id=True), 2, 2),
    "agents nested": Shape(partial(apps.handoff, nested=True), calls=2, routes=2),
    "agents filtered": Shape(partial(apps.handoff, filtered=True), calls=2, routes=2),
    "dspy": Shape(apps.dspy_program),
    "dspy demos": Shape(partial(apps.dspy_program, demos=True)),
    "pydantic ai": Shape(apps.pydantic_agent, calls=2),
    "pydantic ai on chat": Shape(partial(apps.pydantic_agent, chat=True), calls=2),
    "instructor": Shape(apps.instructor_extraction),
    "instructor json": Shape(
        partial(apps.instructor_extraction, mode=instructor.Mode.JSON), kept=apps.EXTRACT
    ),
    "anthropic": Shape(apps.anthropic_tools, calls=2),
    "anthropic streamed": Shape(partial(apps.anthropic_tools, stream=True), calls=2),
    "vercel tools": Shape(partial(apps.vercel, shape="tools"), calls=2),
    "vercel streamed": Shape(partial(apps.vercel, shape="stream"), calls=2),
    "vercel object": Shape(partial(apps.vercel, shape="object")),
}


@pytest.fixture
def rig(store, tmp_path):
    routes = {"shop": {}, "no-system-prompt": {"add_system_prompt": True}}
    with Script() as script, Rig(tmp_path, store, script.url, routes=routes) as rig:
        script.handler = provider.serve(lambda body: "Pinned" if VARIANT in str(body) else "Plain")
        yield rig


def pin_everywhere(rig):
    for row in rig.sql("SELECT DISTINCT route FROM requests"):
        variant = control.add_variant(rig.store, rig.config, row["route"], VARIANT)
        control.pin(rig.store, rig.config, row["route"], variant.id)
    Mirror(rig.store, rig.folder.releases).sync()


@pytest.mark.parametrize("name", SHAPES)
def test_an_application_is_understood_rated_and_rewritten(rig, name):
    application, calls, routes, kept = SHAPES[name]
    queries = (query for query, _ in questions(0))
    with application(f"{rig.url}/v1") as ask:
        assert {ask(next(queries), {}) for _ in range(WARM_UP // calls)} == {"Plain"}
        pin_everywhere(rig)
        eventually(lambda: ask(next(queries), {}) == "Pinned", patience=20)
        asked = {uuid.uuid4().hex: next(queries) for _ in range(MEASURED)}
        for id, query in asked.items():
            ask(query, {"x-client-request-id": id})
            rig.sdk.post("/feedback", body={"id": id, "score": True}, cast_to=object)

    rows = rig.sql("SELECT * FROM request_log WHERE client_id IS NOT NULL")
    assert len(rows) == calls * MEASURED
    assert len({row["route"] for row in rows}) == routes
    assert [row["query"] for row in rows] == [kept + asked[row["client_id"]] for row in rows]
    assert len({(row["conversation"], row["route"]) for row in rows}) == routes * MEASURED
    assert len({(row["client_id"], row["route"]) for row in rows}) == routes * MEASURED
    assert sum(row["first_turn"] for row in rows) == routes * MEASURED
    assert not any(row["missed"] for row in rows)
    assert all(row["variant"] != "baseline" or row["arm"] == "holdout" for row in rows)
    scored = rig.sql("SELECT count(*) AS n FROM triplets GROUP BY route")
    assert [row["n"] for row in scored] == [MEASURED] * routes


def test_two_dspy_programs_are_two_routes(rig):
    queries = (query for query, _ in questions(0))
    for signature in ("question -> answer", "document -> summary"):
        with apps.dspy_program(f"{rig.url}/v1", signature=signature) as ask:
            for _ in range(5):
                ask(next(queries), {})
    assert [r["n"] for r in rig.sql("SELECT count(*) AS n FROM requests GROUP BY route")] == [5, 5]
