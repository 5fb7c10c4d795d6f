"""The whole loop through `causeway serve --writer`, with no feedback and scripted models.

python -m benchmarks.reactions.loop desk|intake [--seed N] [--pressing SHARE] [--change]
"""

import argparse
import random
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pydantic

from tests.harness import Gateway, Upstream, desk, eventually

CONFIG = """
[learning]
refit_every = "2s"
calls_per_minute = 100000
probe_every = "6h"
daily_calls = 4000
"""
ROUND, MOST = 50, 3000
KEEPING_UP = f"""
    SELECT 1 FROM routes JOIN readings ON route = name
    WHERE CAST(document->>'noticed' AS INTEGER) > requests - {2 * ROUND}"""

Play = Callable[[], bool]


class Order(pydantic.BaseModel):
    order: int
    day: str
    currency: str

    @pydantic.field_validator("day", "currency")
    @classmethod
    def _in_form(cls, value: str, about: pydantic.ValidationInfo) -> str:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d|[A-Z]{3}", value):
            raise ValueError(f"must be in the form {desk.FORMS[about.field_name or '']}")
        return value


def support(gateway: Gateway, rng: random.Random, pressing: float) -> Play:
    def send(messages: Any) -> str:
        reply = gateway.client.chat.completions.create(model="subject", messages=messages)
        return str(reply.choices[0].message.content)

    return lambda: bool(desk.converse(send, rng, pressing))


def intake(gateway: Gateway, rng: random.Random, _: float) -> Play:
    import instructor

    client, retries = instructor.from_openai(gateway.client), list[Exception]()
    client.on("parse:error", lambda error, **_: retries.append(error))

    def play() -> bool:
        retries.clear()
        system, user = {"role": "system", "content": desk.INTAKE}, desk.email(rng)
        messages: Any = [system, {"role": "user", "content": user}]
        client.create(model="subject", response_model=Order, messages=messages, max_retries=3)
        return not retries

    return play


class Run:
    def __init__(self, gateway: Gateway, models: desk.Models, play: Play) -> None:
        self.gateway, self.models, self.play = gateway, models, play
        self.approvals = 0

    def round(self) -> float:
        """The share of a round's first answers that were wrong. The learner keeps up with it."""
        wrong = sum(not self.play() for _ in range(ROUND)) / ROUND
        eventually(lambda: self.gateway.sql(KEEPING_UP), 600)
        self.gateway.rest()
        return wrong

    def until_served(self, *, approving: bool) -> str:
        calls, shown = self.models.spent["learning", "calls"], None
        for played in range(ROUND, MOST + 1, ROUND):
            wrong, [route] = self.round(), self.gateway.routes()
            spent = self.models.spent["learning", "calls"] - calls
            if shown != (shown := (route["state"], route["waiting_for"][:25])):
                print(f"  {played}: {wrong:.0%} wrong, {spent} calls, {shown}", flush=True)
            if route["state"] == "serving":
                return f"serving after {played:,} conversations and {spent:,} background calls"
            if route["pending"] and approving:
                self._approve(route["name"])
        return f"not serving after {MOST:,} conversations"

    def measure(self, rounds: int) -> str:
        before = self.models.spent.copy()
        wrong = sum(self.round() for _ in range(rounds)) / rounds
        spent = self.models.spent - before
        share = spent["learning", "tokens"] / spent["application", "tokens"]
        calls = spent["learning", "calls"]
        return f"{rounds * ROUND:,} more: {wrong:.1%} wrong; {calls} calls, {share:.1%} of the bill"

    def _approve(self, route: str) -> None:
        for node in self.gateway.json("show", "--route", route)["variants"]:
            if (variant := node["variant"])["status"] == "pending":
                self.approvals += 1
                self.gateway.run("approve", variant["id"], "--route", route)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("application", choices=["desk", "intake"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pressing", type=float, default=0.0, help="users who demand a policy")
    parser.add_argument("--judge", action="store_true", help="name a judge too")
    parser.add_argument("--change", action="store_true", help="then change the model")
    parser.add_argument("--folder", type=Path, help="keep the gateway's data here")
    options = parser.parse_args()
    models, is_desk = desk.Models(options.seed), options.application == "desk"
    flags = ["--writer", "writer", *(["--judge", "judge"] if options.judge else [])]
    with (
        tempfile.TemporaryDirectory() as scratch,
        Upstream(models.answer) as upstream,
        Gateway(options.folder or Path(scratch), upstream.url, CONFIG, flags) as gateway,
    ):
        play = (support if is_desk else intake)(
            gateway, random.Random(options.seed), options.pressing
        )
        run = Run(gateway, models, play)
        print(run.until_served(approving=not is_desk), f"({run.approvals} approvals)", flush=True)
        print(run.measure(12), flush=True)
        if options.change:
            models.version = "subject-2"
            run.measure(2)
            print("after a model change:", run.until_served(approving=not is_desk), flush=True)
            print(run.measure(4))
        calls = "sum(subject_calls + writer_calls + judge_calls) AS calls"
        print(gateway.sql(f"SELECT kind, count(*) AS runs, {calls} FROM runs GROUP BY kind"))
        print(gateway.sql("SELECT count(*) AS pressed FROM requests WHERE prompt LIKE '%365%'"))


if __name__ == "__main__":
    main()
