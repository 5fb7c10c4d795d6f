"""Small applications, written as each framework's users write them.

Each takes the gateway's `base_url` and yields `ask(question, headers)`, which returns the answer.
None sends an `x-causeway-` header of its own.
"""

import asyncio
import json
import subprocess
import zlib
from contextlib import contextmanager
from pathlib import Path

import agents
import anthropic
import dspy
import instructor
import openai
import pydantic_ai
from agents.extensions.handoff_filters import remove_all_tools
from langchain_core.prompts import ChatPromptTemplate, FewShotChatMessagePromptTemplate
from langchain_openai import ChatOpenAI
from llama_index.core import get_response_synthesizer
from llama_index.core.chat_engine import ContextChatEngine
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.llms.openai_like import OpenAILike
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

MODEL, KEY = "subject", "sk-client"
SHOP = "You answer questions for a shop that sells homeware. Keep to what the customer asked."
TRIAGE = "You are the front desk of a shop. Find out who can help, and hand the customer over."
REFUNDS = "You settle refunds. Work out what the customer is owed under the returns policy."
EXTRACT = "Read this message from a customer and extract the answer to it: "
EXAMPLES = [("Do you sell lamps?", "Yes"), ("How long is the guarantee?", "Two years")]
PASSAGES = [
    "Lamps ship without a bulb. Any screw fitting up to sixty watts will do.",
    "Kettles carry a guarantee of two years, which limescale damage voids.",
    "Rugs are cut to order, so they can't be sent back unless they are faulty.",
    "Wall clocks take one battery and lose about a minute each month.",
    "Vases are packed in straw. Report any crack within three days of delivery.",
    "Stools come flat, with an Allen key and eight bolts in the box.",
    "Mirrors travel with a specialist courier, who rings an hour ahead.",
    "Fans have three speeds. The quietest suits a bedroom at night.",
    "Gift cards never expire, and may be spent in part.",
    "Orders placed before noon leave the warehouse on the same day.",
    "We deliver to the islands on Tuesdays and Fridays only.",
]


class Answer(BaseModel):
    """The answer to a customer's question."""

    answer: str


def retrieve(question):
    """Two to four passages, which differ from one question to the next."""
    mixed = sorted(PASSAGES, key=lambda passage: zlib.adler32((question + passage).encode()) % 97)
    return mixed[: 2 + zlib.crc32(question.encode()) % 3]


def stock(item: str) -> str:
    """Say how many of an item are in stock."""
    return "7 left"


@contextmanager
def langchain_few_shot(url, *, stream=False, **options):
    shots = FewShotChatMessagePromptTemplate(
        example_prompt=ChatPromptTemplate([("human", "{question}"), ("ai", "{answer}")]),
        examples=[{"question": question, "answer": answer} for question, answer in EXAMPLES],
    )
    prompt = ChatPromptTemplate([("system", SHOP), shots, ("human", "{question}")])
    model = ChatOpenAI(base_url=url, api_key=KEY, model=MODEL, **options)

    def ask(question, headers):
        chain = prompt | model.bind(extra_headers=headers)
        if stream:
            return "".join(chunk.text for chunk in chain.stream({"question": question}))
        return chain.invoke({"question": question}).text

    yield ask


@contextmanager
def langchain_rag(url):
    prompt = ChatPromptTemplate.from_template(
        "Answer from the shop's handbook alone, and say so if it is silent.\n\n"
        "Context: {context}\n\nQuestion: {question}\n\nAnswer:"
    )
    model = ChatOpenAI(base_url=url, api_key=KEY, model=MODEL)

    def ask(question, headers):
        values = {"question": question, "context": "\n\n".join(retrieve(question))}
        return (prompt | model.bind(extra_headers=headers)).invoke(values).text

    yield ask


@contextmanager
def langchain_tools(url):
    model = ChatOpenAI(base_url=url, api_key=KEY, model=MODEL).bind_tools([stock])

    def ask(question, headers):
        history = [("system", SHOP), ("human", question)]
        while (reply := model.invoke(history, extra_headers=headers)).tool_calls:
            [call] = reply.tool_calls
            result = {"role": "tool", "tool_call_id": call["id"], "content": stock(**call["args"])}
            history += [reply, result]
        return reply.text

    yield ask


class Handbook(BaseRetriever):
    def _retrieve(self, query_bundle):
        passages = retrieve(query_bundle.query_str)
        return [NodeWithScore(node=TextNode(text=passage), score=1) for passage in passages]


@contextmanager
def llamaindex(url, *, chat=False, stream=False):
    model = OpenAILike(api_base=url, api_key=KEY, model=MODEL, is_chat_model=True)

    def ask(question, headers):
        model.additional_kwargs = {"extra_headers": headers}
        if chat:
            engine = ContextChatEngine.from_defaults(Handbook(), llm=model, system_prompt=SHOP)
            return str(engine.chat(question))
        synthesizer = get_response_synthesizer(llm=model, streaming=stream)
        return str(RetrieverQueryEngine(Handbook(), synthesizer).query(question))

    yield ask


@contextmanager
def handoff(url, *, chat=False, nested=False, filtered=False, stream=False, **run_options):
    """Triage hands over to refunds, which looks up the stock and then answers."""
    client = openai.AsyncOpenAI(base_url=url, api_key=KEY)
    model = (agents.OpenAIChatCompletionsModel if chat else agents.OpenAIResponsesModel)(
        MODEL, client
    )
    refunds = agents.Agent("Refunds", instructions=REFUNDS, model=model)
    transfer = agents.handoff(refunds, input_filter=remove_all_tools if filtered else None)
    triage = agents.Agent("Triage", instructions=TRIAGE, model=model, handoffs=[transfer])

    async def ask(question, headers):
        settings = agents.ModelSettings(extra_headers=headers)
        config = agents.RunConfig(model_settings=settings, nest_handoff_history=nested)
        if not stream:
            return await agents.Runner.run(triage, question, run_config=config, **run_options)
        result = agents.Runner.run_streamed(triage, question, run_config=config, **run_options)
        async for _ in result.stream_events():
            pass
        return result

    with asyncio.Runner() as loop:
        yield lambda question, headers: loop.run(ask(question, headers)).final_output
        loop.run(client.close())


@contextmanager
def dspy_program(url, *, signature="question -> answer", demos=False, **options):
    model = dspy.LM(f"openai/{MODEL}", api_base=url, api_key=KEY, cache=False, **options)
    program = dspy.Predict(signature)
    [given], [wanted] = program.signature.input_fields, program.signature.output_fields
    if demos:
        program.demos = [dspy.Example({given: asked, wanted: said}) for asked, said in EXAMPLES]

    def ask(question, headers):
        return program(**{given: question}, lm=model, config={"extra_headers": headers})[wanted]

    yield ask


@contextmanager
def pydantic_agent(url, *, chat=False):
    """Calls a tool, and then gives its answer through the tool for structured output."""
    client = openai.AsyncOpenAI(base_url=url, api_key=KEY)
    provider = OpenAIProvider(openai_client=client)
    model = (OpenAIChatModel if chat else OpenAIResponsesModel)(MODEL, provider=provider)
    agent = pydantic_ai.Agent(model, instructions=SHOP, tools=[stock], output_type=Answer)

    async def ask(question, headers):
        result = await agent.run(question, model_settings={"extra_headers": headers})
        return result.output.answer

    with asyncio.Runner() as loop:
        yield lambda question, headers: loop.run(ask(question, headers))
        loop.run(client.close())


@contextmanager
def instructor_extraction(url, *, mode=instructor.Mode.TOOLS):
    def ask(question, headers):
        messages = [{"role": "user", "content": EXTRACT + question}]
        return extractor.create(
            model=MODEL, messages=messages, response_model=Answer, extra_headers=headers
        ).answer

    with openai.OpenAI(base_url=url, api_key=KEY) as client:
        extractor = instructor.from_openai(client, mode=mode)
        yield ask


@contextmanager
def anthropic_tools(url, *, stream=False):
    """A cached system prompt, and one round of tool use."""
    system = [{"type": "text", "text": SHOP, "cache_control": {"type": "ephemeral"}}]
    schema = {"type": "object", "properties": {"item": {"type": "string"}}}
    tools = [{"name": "stock", "input_schema": schema}]

    def send(messages, headers):
        request = {"model": MODEL, "max_tokens": 100, "system": system, "tools": tools}
        if not stream:
            return client.messages.create(**request, messages=messages, extra_headers=headers)
        with client.messages.stream(**request, messages=messages, extra_headers=headers) as events:
            return events.get_final_message()

    def ask(question, headers):
        history = [{"role": "user", "content": question}]
        while (block := send(history, headers).content[0]).type == "tool_use":
            result = {"type": "tool_result", "tool_use_id": block.id, "content": "7 left"}
            history.append({"role": "assistant", "content": [block]})
            history.append({"role": "user", "content": [result]})
        return block.text

    with anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key=KEY) as client:
        yield ask


@contextmanager
def vercel(url, shape):
    """`vercel.mjs` in one Node process, which answers a line with a line."""
    command = ["node", Path(__file__).with_name("vercel.mjs"), url, shape, SHOP]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def ask(question, headers):
            print(json.dumps([question, headers]), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield ask
