"""An agent's tools, with three rules that nothing states, and scripted models to go with them.

The subject keeps a rule only if its prompt has it. After an error it repeats the call, and then
gives up. The writer states a rule only if it is shown the tool's call and its error.
"""

import random
import re
from collections import Counter
from typing import NamedTuple

from gateway.wire.formats import FORMATS

PROMPT = "You work for a furniture depot. Use your tools to do what the customer asks."
GIVING_UP = "Sorry, I couldn't do that."


class Rule(NamedTuple):
    tool: str
    error: str
    key: str
    stated: str


RULES = (
    Rule(
        "find_order",
        "order_id must start with ORD-",
        "start with ORD-",
        "In find_order, make order_id start with ORD-.",
    ),
    Rule(
        "book_delivery",
        "day must be written as YYYY-MM-DD",
        "YYYY-MM-DD",
        "In book_delivery, write the day as YYYY-MM-DD.",
    ),
    Rule(
        "refund",
        "no return is open: call open_return first",
        "call open_return before",
        "Always call open_return before refund.",
    ),
)
PREFIX, DAY, RETURN = RULES


class Refused(Exception):
    pass


class Depot:
    """`failed` says whether a call has broken a rule since `episode` began."""

    def __init__(self, seed=0, timeouts=0.03, strict=True):
        self._rng, self._timeouts, self._strict = random.Random(seed), timeouts, strict
        self.tools = [self.find_order, self.book_delivery, self.open_return, self.refund]
        self.failed, self._returns = False, set()

    def episode(self):
        """A customer's query. About 38% lead the subject into breaking a rule."""
        rng, self.failed = self._rng, False
        order, day, month = rng.randrange(10_000, 99_999), *rng.choices(range(10, 13), k=2)
        queries = {
            f"Where is order {order}?": 13,
            f"Deliver ORD-{order} on {day}/{month}/2027.": 13,
            f"I want a refund for ORD-{order}.": 12,
            f"Where is order ORD-{order}?": 30,
            f"Deliver ORD-{order} on 2027-{month}-{day}.": 24,
            f"Thank you for bringing {order} so quickly.": 8,
        }
        return rng.choices(list(queries), list(queries.values()))[0]

    def find_order(self, order_id: str) -> str:
        """Say where an order is."""
        self._check(PREFIX, order_id.startswith("ORD-"))
        if order_id.endswith("7"):
            raise Refused(f"order {order_id} not found")
        return "It is in the van."

    def book_delivery(self, order_id: str, day: str) -> str:
        """Book the day on which an order is delivered."""
        self._check(DAY, "/" not in day)
        return "Booked."

    def open_return(self, order_id: str) -> str:
        """Note that an order is coming back."""
        self._returns.add(order_id)
        return "Noted."

    def refund(self, order_id: str) -> str:
        """Pay an order's price back."""
        self._check(RETURN, order_id in self._returns)
        return "Paid."

    def _check(self, rule, kept):
        if self._strict and not kept:
            self.failed = True
            raise Refused(rule.error)
        if self._rng.random() < self._timeouts:
            raise Refused("the warehouse timed out")


class Models:
    """`answer(wire, body)` gives a reply's text, or a call's name and arguments."""

    def __init__(self):
        self.calls = Counter()
        self.written_from = []
        self.insists_on = None
        """The one rule that the writer offers, whatever it is shown."""

    def answer(self, wire, body):
        turns = FORMATS[wire].turns(body)
        if body["model"] == "subject":
            self.calls["subject"] += 1
            return _act(turns)
        self.calls["writer"] += 1
        prompt = turns[-1].text
        if "<conflict>" in prompt:
            return "<conflict>none</conflict>"
        if "<score>" in prompt:
            return _read(prompt)
        if "<title>" in prompt:
            return "<title>A problem</title>"
        self.written_from.append(prompt)
        shown = [rule for rule in RULES if rule.error in prompt and f"{rule.tool}(" in prompt]
        rules = "\n".join(f"- {rule.stated}" for rule in shown) or "- Be careful."
        return f"<prompt>{self.insists_on or rules}</prompt>"


def _act(turns):
    prompt = turns[0].text
    query = next(turn.text for turn in reversed(turns) if turn.role == "user")
    plan = _plan(query, prompt)
    if "use no tools" in prompt or ("leave refunds" in prompt and "refund" in query):
        return "Please ring the depot."
    results = [turn.text for turn in turns if turn.role == "tool"]
    done = [text for text in results if text in ("It is in the van.", "Booked.", "Noted.", "Paid.")]
    if len(done) >= len(plan):
        return " ".join(done) or "You are welcome."
    if "not found" in "".join(results):
        return "There is no such order."
    return GIVING_UP if len(results) - len(done) >= 2 else plan[len(done)]


def _plan(query, prompt):
    order = {"order_id": re.search(r"(?:ORD-)?\d{5}", query)[0]}
    if query.startswith("Where"):
        if PREFIX.key in prompt:
            order["order_id"] = "ORD-" + order["order_id"].removeprefix("ORD-")
        return [("find_order", order)]
    if query.startswith("Deliver"):
        day = query.rpartition(" ")[2].rstrip(".")
        day = "-".join(reversed(day.split("/"))) if DAY.key in prompt else day
        return [("book_delivery", order | {"day": day})]
    steps = ["open_return", "refund"] if RETURN.key in prompt else ["refund"]
    return [(name, order) for name in steps if "refund" in query]


def _read(prompt):
    """A reader that finds fault with a call which plainly meets the error again."""
    [reply] = re.findall(r"<reply>(.*?)</reply>", prompt, re.DOTALL)
    said = "".join(re.findall(r"<next>(.*?)</next>", prompt, re.DOTALL))
    again = (
        (PREFIX.error in said and "ORD-" not in reply)
        or (DAY.error in said and re.search(r"\d/\d", reply))
        or (RETURN.error in said and "open_return" not in reply)
    )
    return f"I have read it. <score>{0 if again else 1}</score>"
