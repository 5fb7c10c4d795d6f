"""Which requests belong together, when many conversations look alike."""

import random
import zlib

import pytest
from aiohttp import web

from tests.gateway.proxy.rig import BASELINE, completion

EACH = 40
GREETING = "Hello! How can I help?"
MIXED = {"x-causeway-route": "mixed"}


def user(content):
    return {"role": "user", "content": content}


def picture(number):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{number:04}"}}
    return [{"type": "text", "text": "Hello"}, image]


async def greeter(request):
    said = (await request.json())["messages"][-1]["content"]
    return web.json_response(completion(GREETING if "Hello" in str(said) else "Noted."))


class Customer:
    """`window` is how many messages its client keeps, and `shown` what it keeps of a reply."""

    def __init__(self, rig, window=99, shown=str, headers=None, **fields):
        self._send = lambda turns: rig.chat(MIXED | (headers or {}), messages=turns, **fields)
        self._window, self._shown = window, shown
        self.history, self.responses = [], []

    def say(self, *contents):
        self.history += map(user, contents)
        system = {"role": "system", "content": BASELINE}
        self.responses.append(response := self._send([system, *self.history[-self._window :]]))
        reply = response.json()["choices"][0]["message"]["content"]
        self.history.append({"role": "assistant", "content": self._shown(reply)})

    def again(self, *contents):
        """Regenerate the last reply, or edit the last message."""
        last = self.history[-2]["content"]
        del self.history[-2:]
        self.say(*contents or [last])


def logged(rig, customers):
    sql = "SELECT id, conversation, variant, arm, follows, asked, query FROM request_log"
    rows = {row["id"]: row for row in rig.sql(sql)}
    return [[rows[r.headers["x-causeway-request-id"]] for r in c.responses] for c in customers]


def assert_whole_and_apart(conversations):
    assert len({turns[0]["conversation"] for turns in conversations}) == len(conversations)
    for turns in conversations:
        assert len({(turn["conversation"], turn["variant"]) for turn in turns}) == 1
        assert [turn["follows"] for turn in turns[1:]] == [turn["id"] for turn in turns[:-1]]
    assert len({turns[0]["variant"] for turns in conversations} - {"baseline"}) == 2


def interleave(customers, *lines):
    """Each line is a function of the customer's number. All say one before any says the next."""
    rng = random.Random(0)
    for line in lines:
        for number, customer in rng.sample(list(enumerate(customers)), len(customers)):
            customer.say(line(number))


@pytest.fixture(autouse=True)
def greeting(script):
    script.handler = greeter


def test_many_that_open_alike_stay_apart_under_a_sliding_window(rig):
    """Nothing says which nameless "Hello" is whose, but each conversation gets one of its own."""
    named = [Customer(rig, window=4, user=f"u{n}") for n in range(EACH)]
    nameless = [Customer(rig, window=4) for _ in range(EACH)]
    lines = lambda n: "Hello", "My order is {}".format, "Yes, {}".format, lambda n: "Thanks"
    interleave(named + nameless, *lines)
    assert_whole_and_apart(logged(rig, named))
    conversations = logged(rig, nameless)
    assert_whole_and_apart([turns[1:] for turns in conversations])
    openings = {turns[0]["id"]: turns[0] for turns in conversations}
    assert_whole_and_apart([[openings[turns[1]["follows"]], turns[1]] for turns in conversations])


@pytest.mark.parametrize("by", ["key", "image", "task", "label"])
def test_whatever_differs_tells_two_openings_apart(rig, by):
    def headers(n):
        name = {"key": "authorization", "label": "x-causeway-conversation"}.get(by)
        return {name: f"Bearer sk-{n}"} if name else {}

    customers = [Customer(rig, headers=headers(n)) for n in range(16)]
    for n, customer in enumerate(customers):
        customer.say(
            *{"image": [picture(n)], "task": ["Read me.", f"Hello {n}"]}.get(by, ["Hello"])
        )
    interleave(customers, lambda n: "Go on")
    assert_whole_and_apart(logged(rig, customers))


def test_long_conversations_that_differ_only_at_their_start_stay_apart(rig):
    customers = [Customer(rig) for _ in range(12)]
    interleave(customers, "I am {}".format, *[lambda n: "And then?"] * 6)
    assert_whole_and_apart(logged(rig, customers))


def test_a_client_may_drop_thinking_and_reminders_from_its_history(rig, script):
    async def thinker(request):
        thought = zlib.crc32(await request.read())
        return web.json_response(completion(f"<think>{thought}</think>\n\nSure."))

    script.handler = thinker
    customers = [Customer(rig, shown=lambda reply: "Sure.") for _ in range(12)]
    for n, customer in enumerate(customers):
        for turn in range(3):
            customer.say(f"Task {n}.{turn}\n<system-reminder>Be quick.</system-reminder>")
            customer.history[-2] = user(f"Task {n}.{turn}")
    conversations = logged(rig, customers)
    assert_whole_and_apart(conversations)
    assert conversations[0][2]["query"] == "Task 0.2"


def test_a_regenerated_reply_and_an_edit_follow_the_same_turn(rig):
    customer = Customer(rig, user="regenerates")
    customer.say("Hello"), customer.say("A lamp"), customer.again(), customer.again("A rug")
    [[first, second, regenerated, edited]] = logged(rig, [customer])
    assert {turn["follows"] for turn in (second, regenerated, edited)} == {first["id"]}
    assert second["asked"] == regenerated["asked"] != edited["asked"]
    assert edited["conversation"] == first["conversation"]


def test_a_second_nameless_answer_to_one_greeting_is_not_taken_for_the_same_person(rig):
    customer = Customer(rig)
    customer.say("Hello there"), customer.say("A lamp"), customer.again("A rug")
    [[first, second, other]] = logged(rig, [customer])
    assert first["conversation"] == second["conversation"] != other["conversation"]
    assert (other["variant"], other["arm"]) == (first["variant"], None)
