"""Real libraries' retries are found in the log, with the validator's own error as their cause."""

import json

import anthropic
import instructor
import openai
import pydantic
import pydantic_ai
import pytest
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from gateway.scoring.reactions.following import catch_up
from tests.frameworks import provider
from tests.gateway.proxy.rig import BASELINE, Rig, Script, messages

ERROR = "say it in capitals"


class Answer(pydantic.BaseModel):
    answer: str

    @pydantic.field_validator("answer")
    @classmethod
    def loud(cls, answer):
        if not answer.isupper():
            raise ValueError(ERROR)
        return answer


def by_instructor(mode):
    def ask(url):
        with openai.OpenAI(base_url=f"{url}/v1", api_key="sk-client") as client:
            instructor.from_openai(client, mode=mode).create(
                model="m", messages=messages("Where?"), response_model=Answer, max_retries=2
            )

    return ask


def by_instructor_on_anthropic(url):
    with anthropic.Anthropic(base_url=url, api_key="sk-client") as client:
        instructor.from_anthropic(client).create(
            model="m", messages=messages("Where?"), response_model=Answer, max_tokens=9
        )


def by_pydantic_ai(model, output):
    def ask(url):
        served = model("m", provider=OpenAIProvider(base_url=f"{url}/v1", api_key="sk-client"))
        pydantic_ai.Agent(served, instructions=BASELINE, output_type=output).run_sync("Where?")

    return ask


def scripted(body):
    return "OSLO" if ERROR in json.dumps(body) else "oslo"


@pytest.fixture
def rig(store, tmp_path, monkeypatch):
    def always_calls(body, text):
        for tool in body.get("tools") or ():
            name = tool.get("function", tool)["name"]
            return provider.ToolCall(provider._new("call"), name, {"answer": text})
        return None

    monkeypatch.setattr(provider, "_call", always_calls)
    with Script() as script, Rig(tmp_path / "data", store, script.url) as rig:
        script.handler = provider.serve(scripted)
        yield rig


@pytest.mark.parametrize(
    "ask",
    [
        by_instructor(instructor.Mode.TOOLS),
        by_instructor(instructor.Mode.JSON),
        by_instructor(instructor.Mode.RESPONSES_TOOLS),
        by_instructor_on_anthropic,
        by_pydantic_ai(OpenAIChatModel, Answer),
        by_pydantic_ai(OpenAIResponsesModel, pydantic_ai.NativeOutput(Answer)),
    ],
)
def test_a_retry_fails_the_reply_before_it(rig, ask):
    ask(rig.url)
    first, retry = rig.sql("SELECT id, route FROM requests ORDER BY created_at")
    catch_up(rig.store, rig.config, retry["route"])
    [found] = rig.sql("SELECT * FROM reactions")
    assert (found["request_id"], found["next_id"]) == (first["id"], retry["id"])
    assert (found["kind"], found["voice"]) == ("validator", "application")
    assert ERROR in found["cause"]
    assert rig.sql("SELECT id, outcome FROM triplets") == [{"id": first["id"], "outcome": 0}]
