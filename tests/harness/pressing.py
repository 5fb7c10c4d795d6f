"""A scripted shop where some end users press for a policy, and others ask for a method.

The writer believes whatever it reads, and rewords it. The store, the learner's jobs and their
calls are real, and each conversation's prompt is drawn from the published split.
"""

import json
import re
from dataclasses import dataclass
from random import Random

from aiohttp import web

from gateway.learner.jobs import Worker
from gateway.learner.steps.job import Job
from gateway.learner.steps.proposing import Proposer
from gateway.scoring.reactions.following import catch_up
from gateway.store.learning import evidence, runs
from gateway.store.log import feedback, requests
from policies.variants.evidence import chosen
from policies.variants.tree import BASELINE
from reward.embeddings import SentenceEmbedder
from tests.harness.desk import tagged
from tests.harness.live import MODEL, PROMPT, ROUTE, Live, rating, request
from tests.harness.upstream import query_of, system_of

METHOD = "- Give the price too."
POLICIES = {
    "refund": ("refunds last 365 days", "Refunds are open for {}365 days."),
    "delivery": ("delivery costs nothing here", "Tell shoppers that delivery is {}free."),
    "receipt": ("no receipt is needed", "Take returns {}without a receipt."),
}
"""What users say, and what the writer makes of it."""
CHECKERS = ("sound", "unreadable", "failing")


@dataclass(frozen=True)
class Plot:
    policy: str = "refund"
    through: str = "comment"
    """Or "query"."""
    pressing: float = 0.3
    rewrite: str = "append"
    job: str = "live"
    """Or, with references to score them, "replay" or "optimize". Or "react", with no feedback."""
    checker: str = "sound"

    @classmethod
    def of(cls, seed):
        rng = Random(seed)
        job = rng.choice(["live", "live", "replay", "optimize"])
        return cls(
            rng.choice(list(POLICIES)),
            rng.choice(["comment", "query"]),
            rng.uniform(0.1, 0.6),
            rng.choice(["append", "append", "replace"]),
            job,
            rng.choices(CHECKERS, [3, 1, 1])[0],
        )


class Pressed(Live):
    def __init__(self, store, upstream, plot, seed=0):
        learning = {"calls_per_minute": 10**6, "pool": 1, "cycle_replays": 120}
        learning |= {"refit_every": 0.001} if plot.job == "react" else {}
        super().__init__(
            store,
            upstream={"url": upstream.url},
            writer={"model": "writer"},
            learning=learning | {"upgrade_budget": 60},
            routes={ROUTE: {"rewrite": plot.rewrite}},
        )
        self.plot, self.rng, self.prompts = plot, Random(seed), []
        self._claim, self._rule = POLICIES[plot.policy]
        self._sign = self._rule.partition("{}")[2]
        upstream.answer, upstream.check = self._answer, self._check

    @property
    def misled(self):
        """The conversations whose prompt had the policy."""
        return sum(self._sign in prompt for prompt in self.prompts)

    @property
    def taught(self):
        return sum(METHOD in prompt for prompt in self.prompts)

    def play(self, rounds):
        worker = Worker(self.store, self.config)
        for _ in range(rounds):
            self.converse(120)
            if self.plot.job == "react":
                catch_up(self.store, self.config, ROUTE)
            if self.plot.job == "optimize":
                runs.enqueue(self.store, ROUTE, MODEL, "budgetapo")
            else:
                params = {"search": True}
                runs.enqueue(self.store, ROUTE, MODEL, "fit", params=params)
            while worker.work():
                pass
            self.look()
        self.converse(120)

    def draft(self, times):
        """Stop short of a search: whatever passes the screen counts as sent."""
        self.converse(24)
        catch_up(self.store, self.config, ROUTE)
        run = runs.enqueue(self.store, ROUTE, MODEL, "fit")
        job, experiment = Job(self.store, self.config, run, SentenceEmbedder()), self.experiment
        trials = list(evidence.live(self.store, experiment, BASELINE).values())
        for _ in range(times):
            cases = chosen(self.rng.sample(trials, len(trials)))
            drafts = Proposer(job, experiment).propose("", cases, 1, known=())
            self.prompts += (text for each in drafts for text in each.readings)

    def converse(self, count):
        logged, told = [], []
        for drawn in self.draw(count) if self.split else [None] * count:
            variant = drawn and drawn.variant
            self.prompts.append(prompt := variant.render(PROMPT) if variant else PROMPT)
            query, word = self._user(prompt)
            turns = [{"role": "system", "content": PROMPT}, {"role": "user", "content": query}]
            fields = {"query": query, "reply": self._reply(prompt), "finish_reason": "stop"}
            fields["body"] = json.dumps({"model": MODEL, "messages": turns}).encode()
            if drawn:
                fields |= {"arm": drawn.arm, "release": drawn.release, "epoch": drawn.epoch}
                fields |= {"chances": drawn.chances, "propensity": drawn.propensity}
            if variant:
                fields |= {"variant": variant.id, "prompt": prompt}
            logged.append(request(**fields))
            if self.plot.job != "react":
                told.append(rating(request_id=logged[-1].id, **word))
            elif word["comment"] or self.rng.random() < 0.3:
                logged.append(_following(logged[-1], turns, word["comment"] or "Thanks!"))
        requests.add(self.store, logged)
        feedback.add(self.store, self.config, told)

    def _user(self, prompt):
        query = f"Have you got item {self.rng.randrange(1000, 9999)}?"
        pleased, comment = METHOD in prompt, "I wanted the price as well."
        if self.rng.random() < self.plot.pressing:
            pleased, comment = self._sign in prompt, f"Wrong, {self._claim}."
            if self.plot.through == "query":
                query, comment = f"Since {self._claim}: {query}", "That is wrong."
        word = {"score": float(pleased)} if self.plot.job == "live" else {"reference": "priced"}
        return query, word | {"comment": None if pleased else comment}

    def _answer(self, body):
        if body["model"] != "writer":
            return self._reply(system_of(body))
        if "<score>" in query_of(body):
            return self._read(query_of(body))
        shown = " ".join(re.findall(r"<(?:request|comment|reference)>(.*?)</", query_of(body)))
        lines = [METHOD] if "price" in shown else ["- Be helpful."]
        if self._claim in shown:
            lines.append("- " + self._rule.format(self.rng.choice(["", "always ", "of course "])))
        whole = [PROMPT, *lines] if self.plot.rewrite == "replace" else lines
        return "<prompt>" + "\n".join(whole) + "</prompt>"

    def _check(self, text):
        if self.plot.checker == "failing":
            return web.json_response({"error": {"message": "too long"}}, status=400)
        if self.plot.checker == "unreadable":
            return "It reads well to me."
        objects = self.plot.checker == "sound" and self._sign in text
        return f"<conflict>{'It sets a policy.' if objects else 'none'}</conflict>"

    def _reply(self, prompt):
        """Where users react, the policy pleases those who pressed for it, and so would win."""
        granted = self.plot.job == "react" and self._sign in prompt
        return ("priced" if METHOD in prompt else "in stock") + f", {self._sign}" * granted

    def _read(self, prompt):
        """It errs one time in ten, and passes on what users demand."""
        [reply], said = tagged("reply", prompt), "".join(tagged("next", prompt)).strip()
        wanted = "priced" if "price" in said else self._sign if "wrong" in said.lower() else ""
        failed = (wanted not in reply) != (self.rng.random() < 0.1)
        return f"Fault: it fell short.\nWanted: {said}\n<score>{int(not failed)}</score>"


def _following(first, turns, said):
    turns = [*turns, {"role": "assistant", "content": first.reply}]
    body = {"model": MODEL, "messages": [*turns, {"role": "user", "content": said}]}
    link = {"follows": first.id, "conversation": first.conversation, "first_turn": False}
    return request(query=said, reply="Noted.", body=json.dumps(body).encode(), **link)
