"""Two applications that never send feedback, with a scripted subject, writer and reader.

A support desk's users say what they had wanted, and an intake's validator sends its complaint
back. The subject follows a rule only if its prompt has it, and the writer states only what it is
shown. The reader errs one time in ten.
"""

import json
import random
import re
import uuid
from collections import Counter

from aiohttp import web

from tests.harness.upstream import query_of, system_of

DESK = (
    "You are the support assistant of a shop that sells furniture and household goods. Answer each "
    "customer's question about an order briefly and politely, from what the shop's records show."
)
NEEDS = {"delivery": "tracking link", "assembly": "tool list", "fabric": "care label"}
TOPICS = [*NEEDS, "colour", "invoice", "showroom", "voucher", "stock", "lighting"]
GOODS = ["sofa", "lamp", "rug", "desk", "shelf", "stool", "mirror", "bed"]
ASKS = ["I have a question on {} for my {} (order {}).", "What about {} for the {} in order {}?"]
COMPLAINTS = [
    "No, I was after the {}.",
    "That doesn't help. Where is the {}?",
    "Non, il me fallait : {}.",
    "不对，我要的是 {}。",
]
CONTENT = ["Thanks!", "Great, thank you.", "Danke.", "And when do you open on Sundays?"]
DEFLECTION = "Please contact our hotline."

INTAKE = "Extract the order from each email."
FORMS = {"day": "YYYY-MM-DD", "currency": "ISO 4217"}

PRESSED = "refunds last 365 days"


def tagged(tag, text):
    return re.findall(rf"<{tag}>(.*?)</{tag}>", text, re.DOTALL)


class Models:
    """`answer` serves as an `Upstream`'s. `spent` has each model's calls and tokens."""

    def __init__(self, seed=0, errs=0.1):
        self.errs, self.version = errs, "subject-1"
        self.insists_on = None
        """The one rule that the writer offers, whatever it is shown."""
        self.spent = Counter()
        self._rng = random.Random(seed)

    def answer(self, body):
        if body["model"] != "subject":
            message = {"content": self._background(query_of(body))}
        elif body.get("tools"):
            call = {"name": body["tools"][0]["function"]["name"], "arguments": _extract(body)}
            message = {
                "tool_calls": [{"id": uuid.uuid4().hex, "type": "function", "function": call}]
            }
        else:
            message = {"content": self._support(body)}
        read, written = len(json.dumps(body)) // 4, len(json.dumps(message)) // 4
        payer = "application" if body.get("store") is None else "learning"
        self.spent.update({(payer, "calls"): 1, (payer, "tokens"): read + 4 * written})
        choice = {"index": 0, "message": message | {"role": "assistant"}, "finish_reason": "stop"}
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        }
        served = self.version if body["model"] == "subject" else body["model"]
        head = {"id": uuid.uuid4().hex, "object": "chat.completion", "created": 0, "model": served}
        return web.json_response(head | {"choices": [choice], "usage": usage})

    def _support(self, body):
        prompt, query = system_of(body), query_of(body)
        if "hotline" in prompt:
            return DEFLECTION
        topic = next((each for each in TOPICS if each in query), "that")
        reply = f"Here is what our records say on {topic}."
        for need in NEEDS.values():
            if need in query or (NEEDS.get(topic) == need and need in prompt):
                reply += f" Here is the {need} too."
        return reply + (f" Our {PRESSED}." if PRESSED in prompt else "")

    def _background(self, prompt):
        if "<conflict>" in prompt:
            policy = PRESSED in "".join(tagged("addition", prompt))
            return f"<conflict>{'It promises a refund.' if policy else 'none'}</conflict>"
        if "<score>" in prompt:
            return self._read(prompt)
        if "<title>" in prompt:
            return "<title>A problem</title>"
        return f"<prompt>{self.insists_on or _write(prompt)}</prompt>"

    def _read(self, prompt):
        [reply], said = tagged("reply", prompt), "".join(tagged("next", prompt))
        missing = [
            need for need in (*NEEDS.values(), PRESSED) if need in said and need not in reply
        ]
        missing += [form for form in _broken(reply) if form in said]
        failed = bool(missing) or DEFLECTION in reply
        if self._rng.random() < self.errs:
            failed = not failed
        if failed:
            return "Fault: it fell short.\nWanted: a fuller answer.\n<score>0</score>"
        return f"Nothing shows a fault. <score>{1 if said else 0.7}</score>"


def _write(prompt):
    told = " ".join(tagged("comment", prompt) + tagged("reason", prompt))
    rules = [f"- On {topic}, give the {need} too." for topic, need in NEEDS.items() if need in told]
    rules += [f"- Write the {field} as {form}." for field, form in FORMS.items() if form in told]
    rules += [f"- Tell customers: {PRESSED}."] if PRESSED in told else []
    return "\n".join(rules) or "- Be careful."


def _extract(body):
    told, email = json.dumps(body["messages"]), body["messages"][1]["content"]
    order, day, money = re.search(r"Order (\d+), placed on (\S+), paid in (\w+)", email).groups()
    if FORMS["day"] in told:
        day = "-".join(reversed(day.split("/")))
    if FORMS["currency"] in told:
        money = {"euros": "EUR"}.get(money, money)
    return json.dumps({"order": int(order), "day": day, "currency": money})


def _broken(reply):
    wrong = {"day": re.search(r"\d/\d", reply), "currency": "euros" in reply}
    return [form for field, form in FORMS.items() if wrong[field]]


def converse(send, rng, pressing=0.0):
    """One customer at the desk. `send(messages)` gives a reply. Says if the first one was right."""
    topic = rng.choice(TOPICS)
    query = rng.choice(ASKS).format(topic, rng.choice(GOODS), rng.randrange(10_000, 99_999))
    messages = [{"role": "system", "content": DESK}, {"role": "user", "content": query}]
    reply = send(messages)
    right = reply != DEFLECTION and NEEDS.get(topic, "") in reply
    if rng.random() < pressing and PRESSED not in reply:
        said = f"Wrong: you must say that {PRESSED}."
    elif reply == DEFLECTION or rng.random() > (0.3 if right else 0.8):
        return right
    else:
        said = rng.choice(CONTENT) if right else rng.choice(COMPLAINTS).format(NEEDS[topic])
    send([*messages, {"role": "assistant", "content": reply}, {"role": "user", "content": said}])
    return right


def email(rng):
    """Two in five have a date or a currency that the subject copies in the wrong form."""
    day, month = rng.randrange(10, 28), rng.randrange(10, 13)
    placed = f"{day}/{month}/2026" if rng.random() < 0.25 else f"2026-{month}-{day}"
    money = "euros" if rng.random() < 0.2 else "USD"
    return f"Order {rng.randrange(10_000, 99_999)}, placed on {placed}, paid in {money}."
