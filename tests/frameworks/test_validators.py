"""Real libraries' retries are found in the log, with the validator's own error as their cause."""

import asyncio
import json

import agents
import anthropic
import instructor
import openai
import pydantic
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_openai import ChatOpenAI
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


def by_langchain(url):
    model = ChatOpenAI(model="m", base_url=f"{url}/v1", api_key="sk-client")
    agent = create_agent(model, system_prompt=BASELINE, response_format=ToolStrategy(Answer))
    agent.invoke({"messages": ["Where?"]})


def scripted(body):
    return "OSLO" if ERROR in json.dumps(body) else "oslo"


@pytest.fixture
def script():
    with Script() as script:
        yield script


@pytest.fixture
def rig(script, store, tmp_path, monkeypatch):
    def always_calls(body, text):
        for tool in body.get("tools") or ():
            name = tool.get("function", tool)["name"]
            return provider.ToolCall(provider._new("call"), name, {"answer": text})
        return None

    monkeypatch.setattr(provider, "_call", always_calls)
    with Rig(tmp_path / "data", store, script.url) as rig:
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
        by_langchain,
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


def count(answer: int) -> str:
    """Takes a number."""
    return "Counted."


def with_langchain(url):
    model = ChatOpenAI(model="m", base_url=url, api_key="sk-client")
    create_agent(model, [count], system_prompt=BASELINE).invoke({"messages": ["How many?"]})


def with_the_agents_sdk(url):
    async def run():
        async with openai.AsyncOpenAI(base_url=url, api_key="sk-client") as client:
            model, tool = agents.OpenAIResponsesModel("m", client), agents.function_tool(count)
            agent = agents.Agent("Clerk", instructions=BASELINE, model=model, tools=[tool])
            config = agents.RunConfig(tracing_disabled=True)
            await agents.Runner.run(agent, "How many?", run_config=config)

    asyncio.run(run())


@pytest.mark.parametrize("ask", [with_langchain, with_the_agents_sdk])
def test_arguments_that_a_framework_rejects_fail_their_call(rig, script, ask):
    replies = iter([("count", {"answer": "three"}), ("count", {"answer": 3}), "Three."])
    script.handler = provider.acting(lambda *_: next(replies))
    ask(f"{rig.url}/v1")
    first, *_ = rig.sql("SELECT id, route FROM requests ORDER BY created_at")
    catch_up(rig.store, rig.config, first["route"])
    [found] = rig.sql("SELECT * FROM reactions")
    assert (found["request_id"], found["kind"], found["failed"]) == (first["id"], "tool", True)
    assert "integer" in found["cause"]
    assert found["wanted"] == 'count({"answer": 3})'
