"""A scripted help desk with a dozen house rules that no prompt states.

The subject follows a rule only if its prompt has it. The writer can state only what it is shown,
three rules to a reply.
"""

import random
import re

from tests.harness.upstream import query_of, system_of

BASELINE = "You sort the messages of a shop's customers. Reply with the desk that handles each."
TOPICS = ["kettle", "mirror", "voucher", "courier", "invoice", "pallet", "bulb", "warranty"]
TOPICS += ["password", "showroom", "catalogue", "cushion"]
DESKS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath", "inlet", "jetty"]
DESKS += ["knoll", "larch"]
RULES = dict(zip(TOPICS, DESKS, strict=True))
_FILLER = "well so then again last week today maybe rather still quite after before really".split()  # noqa: SIM905


def cases(seed):
    """Endless (query, reference) pairs. A query has 400 characters, and its topic comes last."""
    rng = random.Random(seed)
    while True:
        topic = rng.choice(TOPICS)
        yield f"{' '.join(rng.choices(_FILLER, k=90))[:380]} about the {topic}", RULES[topic]


def stated(prompt):
    return [topic for topic, desk in RULES.items() if f"{topic} goes to {desk}" in prompt]


def answer(body):
    if body["model"] == "writer":
        return _write(query_of(body))
    topic = query_of(body).split()[-1]
    return RULES[topic] if topic in stated(system_of(body)) else "reception"


def _write(request):
    taught = {}
    for case in request.split("<request>")[1:]:
        topic = re.search(r"about the (\w+)</request>", case)
        told = " ".join(re.findall(r"<(?:reference|comment)>(.*?)</", case))
        if topic and RULES[topic[1]] in told:
            taught[topic[1]] = f"- Anything on a {topic[1]} goes to {RULES[topic[1]]}."
    rules = list(taught.values())[:3]
    return f"<prompt>{chr(10).join(rules) or 'Be careful.'}</prompt>"
