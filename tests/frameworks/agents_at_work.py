"""The depot's agent on four frameworks, each reporting a tool's error as its users would.

Each takes the gateway's `base_url` and the tools, and yields `ask(query)`.
"""

import asyncio
import functools
from contextlib import contextmanager, suppress

import agents
import anthropic
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, ToolException
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.harness.depot import PROMPT, Refused

MODEL, KEY = "subject", "sk-client"


@contextmanager
def agents_sdk(url, tools, *, triage=None, chained=True):
    """On Responses. With `triage`, an agent that has those instructions hands over first."""
    client = openai.AsyncOpenAI(base_url=url, api_key=KEY)
    offered = [
        agents.function_tool(tool, failure_error_function=lambda _, error: f"Error: {error}")
        for tool in tools
    ]
    model = agents.OpenAIResponsesModel(MODEL, client)
    agent = agents.Agent("Depot", instructions=PROMPT, model=model, tools=offered)
    if triage:
        agent = agents.Agent("Triage", instructions=triage, model=model, handoffs=[agent])
    options = {"run_config": agents.RunConfig(tracing_disabled=True)}
    run = functools.partial(agents.Runner.run, agent, auto_previous_response_id=chained, **options)
    with asyncio.Runner() as loop:
        yield lambda query: loop.run(run(query)).final_output
        loop.run(client.close())


@contextmanager
def pydantic_agent(url, tools):
    """On Chat. A tool that fails twice ends the run with an exception."""

    client = openai.AsyncOpenAI(base_url=url, api_key=KEY)
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client))
    agent = pydantic_ai.Agent(
        model, instructions=PROMPT, tools=[_raising(pydantic_ai.ModelRetry, tool) for tool in tools]
    )

    async def ask(query):
        with suppress(pydantic_ai.UnexpectedModelBehavior):
            return (await agent.run(query)).output

    with asyncio.Runner() as loop:
        yield lambda query: loop.run(ask(query))
        loop.run(client.close())


@contextmanager
def anthropic_runner(url, tools):
    """On Messages, through the SDK's own loop, which marks an exception with `is_error`."""
    request = {"model": MODEL, "max_tokens": 100, "system": PROMPT}
    offered = [anthropic.beta_tool(tool) for tool in tools]

    def ask(query):
        messages = [{"role": "user", "content": query}]
        runner = client.beta.messages.tool_runner(**request, tools=offered, messages=messages)
        return runner.until_done().content[0].text

    with anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key=KEY) as client:
        yield ask


@contextmanager
def langchain_agent(url, tools):
    """On Chat. LangChain sends an exception's own words, and nothing that marks them as one."""
    offered = [
        StructuredTool.from_function(_raising(ToolException, tool), handle_tool_error=True)
        for tool in tools
    ]
    model = ChatOpenAI(model=MODEL, base_url=url, api_key=KEY, use_responses_api=False)
    agent = create_agent(model, offered, system_prompt=PROMPT)
    yield lambda query: agent.invoke({"messages": [query]})["messages"][-1].text


def _raising(kind, tool):
    @functools.wraps(tool)
    def call(**arguments):
        try:
            return tool(**arguments)
        except Refused as error:
            raise kind(str(error)) from None

    return call


AGENTS = {"agents": agents_sdk, "pydantic-ai": pydantic_agent, "anthropic": anthropic_runner}
UNMARKED = {"langchain": langchain_agent}
"""Those whose tools' errors take a reader to find."""
