"""An ordinary OpenAI application, with Causeway's `base_url` and three kinds of feedback.

pip install openai
OPENAI_API_KEY=... python shop.py
"""

import os

from openai import OpenAI

client = OpenAI(base_url=os.environ.get("CAUSEWAY_URL", "http://127.0.0.1:4000/v1"))
MODEL = os.environ.get("MODEL", "gpt-6-luna")
SYSTEM = "You answer questions for a bicycle shop."


def conversation(question):
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]


def feedback(**fields):
    client.post("/feedback", body=fields, cast_to=object)


# The right answer is worth the most: it also scores replays of this request under other prompts.
completion = client.chat.completions.create(
    model=MODEL, messages=conversation("Inner tubes are $6 each. What do three cost?")
)
print(completion.choices[0].message.content)
feedback(id=completion.id, reference="18")

# A thumbs-up on a streamed reply.
with client.chat.completions.stream(
    model=MODEL, messages=conversation("How often should I oil my chain?")
) as stream:
    for event in stream:
        if event.type == "content.delta":
            print(event.delta, end="", flush=True)
    print()
    feedback(id=stream.get_final_completion().id, score=True)

# A score from 0 to 1, on the Responses API.
response = client.responses.create(model=MODEL, instructions=SYSTEM, input="Which lock is best?")
print(response.output_text)
feedback(id=response.id, score=0.8, comment="Right, but long.")
