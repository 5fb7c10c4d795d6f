"""A week of simulated traffic, to give every page something to show.

The queries, prompts and chances of success are model-written, and the reports of the upgrade and
the comparison are made up. The fit, the traffic split and each decision come from the product's
own code.
"""

import itertools
import json
import random
import time
import zlib
from collections.abc import Sequence

import msgspec
import numpy as np

from gateway.config import Config
from gateway.experiments import publishing
from gateway.learner import watch
from gateway.learner.comparison.advice import Advice
from gateway.learner.comparison.report import ComparisonReport, Finding, Scorecard
from gateway.learner.upgrade.report import ScoredPrompt, UpgradeReport
from gateway.store.learning import events, experiments, ledger, runs, splits
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import outcomes, requests
from gateway.store.protocol import Store
from gateway.store.records import Request
from policies.routes.templates import Template
from policies.search.comparison import difference
from policies.variants.release import Release
from policies.variants.tree import Variant
from reward import model
from reward.triplets import Triplet

MODEL = "chat-small"
WEEK = 7 * 86_400 - 3600
BASELINE = (
    "You are the support assistant of Harbour Books, an online bookshop. Be polite and accurate. "
    "Never promise a refund that the returns policy doesn't allow, and hand over to a person when "
    "a customer asks for one."
)
QUERIES = (
    ("Where is order {n}? It was due on Monday.", "Order {n} left our depot and arrives tomorrow."),
    ("Can I return the damaged atlas from order {n}?", "Yes. Send it back within 30 days."),
    ("What do three copies cost at ${n} each, with postage?", "Postage is free above $30."),
)
# Each variant's text, its parent's place in this list, and its gain on each kind of query.
VARIANTS = (
    ("Answer in the first sentence, then give at most two more.", None, (0.12, 0.06, 0.02)),
    ("Lead with the delivery date, and quote the order number.", 0, (0.30, 0.02, 0.0)),
    ("Say yes or no first, then name the policy that applies.", 0, (0.02, 0.28, 0.0)),
    ("Work out any sum step by step, and end with the total.", None, (-0.04, 0.0, 0.32)),
    ("Keep a warm, chatty tone and suggest another book.", None, (-0.10, -0.12, -0.08)),
)
PICTURE = "R0lGODlhAQABAIAAAApwZQAAACH5BAAAAAAALAAAAAABAAEAAAICRAEAOw=="
PENDING = "Before you call a tool, say in one line what you are about to change."


class Words:
    """An embedder that needs no model: counts of hashed words."""

    name = "words"

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        vectors = np.zeros((len(texts), 64), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.split():
                vector[zlib.crc32(word.encode()) % 64] += not word.strip("$?").isdigit()
        return vectors


class Scene:
    """`suffix` ends every text that a user or a model could have chosen, names included."""

    def __init__(self, store: Store, config: Config, suffix: str = "") -> None:
        self.store, self.config, self.suffix = store, config, suffix
        self.support, self.billing, self.titles = (
            name + suffix for name in ("support", "billing-agent", "title-writer")
        )
        self.baseline, self.version = BASELINE + suffix, f"{MODEL}-0314{suffix}"
        self.variants: list[Variant] = []
        for text, parent, _ in VARIANTS:
            above = "baseline" if parent is None else self.variants[parent].id
            origin = "pool" if parent is None else "search"
            self.variants.append(Variant.of(text + suffix, parent=above, origin=origin))
        self.pending = Variant.of(PENDING + suffix, origin="pool")
        self._gains = {v.id: row[2] for v, row in zip(self.variants, VARIANTS, strict=True)}
        self._rng, self._ids, self._base = random.Random(0), itertools.count(), 0.58

    def play(self, rounds: int, size: int) -> None:
        """Observe, serve a release, change the model, and serve again."""
        self._open_routes()
        script = {1: self._offer, rounds // 2: self._change_model, rounds // 2 + 1: self._offer}
        start, step = time.time() - WEEK, WEEK / rounds
        for number in range(rounds):
            began = time.time()
            if number in script:
                script[number]()
            for route, share in ((self.support, 1), (self.billing, 6), (self.titles, 12)):
                self._traffic(route, size // share)
            self._backdate(began, start + number * step, 0, "events", "jobs")
            for route in (self.support, self.billing):
                watch.watch(self.store, self.config, route, MODEL)
            self._backdate(began, start + (number + 1) * step, 0, "events")
            self._backdate(began, start + number * step, step, "request_log")
        self._compare()
        with experiments.edit(self.store, self.support, MODEL) as experiment:
            experiment.known_since = start + rounds // 2 * step
            experiment.rollout.served_since = events.recent(self.store, self.support)[0].created_at
        self.store.execute("UPDATE routes SET created_at = ?", [start])
        self.store.execute(
            """INSERT INTO calls SELECT 'call' || n, ?, ?, ?, '', 'subject', ?, 'routine', 0.002,
               FALSE FROM range(640) AS made(n)""",
            [time.time(), ledger.day_of(time.time()), self.support, MODEL],
        )

    def _open_routes(self) -> None:
        """The billing agent sends tools, so it is in review. It explores one approved variant."""
        own = Variant(
            "v5f0c2a91be", "Confirm the amount in your reply." + self.suffix, approved=True
        )
        for route, variants in ((self.support, self.variants), (self.billing, [own, self.pending])):
            experiment = Experiment(
                route, MODEL, Baseline(Template.literal(self.baseline)), self.version
            )
            for variant in variants:
                experiment.tree.add(variant)
            experiment.rollout.explore(variant.id for variant in variants if variant.approved)
            experiments.create(self.store, experiment)
            self._traffic(route, 1)
            with experiments.edit(self.store, route, MODEL) as stored:
                publishing.publish(self.store, self.config, stored)

    def _ask(self) -> tuple[int, str, str]:
        kind, n = self._rng.randrange(len(QUERIES)), self._rng.randrange(10, 9000)
        query, reply = (text.format(n=n) + self.suffix for text in QUERIES[kind])
        return kind, query, reply

    def _outcome(self, kind: int, variant: Variant | None) -> float:
        gain = self._gains[variant.id][kind] if variant in self.variants else 0
        return float(self._rng.random() < self._base + gain)

    def _offer(self) -> None:
        rows = [
            Triplet(query, v.render(self.baseline) if v else self.baseline, self._outcome(kind, v))
            for kind, query, _ in (self._ask() for _ in range(300))
            for v in (None, *self.variants)
        ]
        fit = model.fit(rows, baseline=self.baseline, embedder=Words(), estimator="pooled")
        effects, by_prompt = fit.effects(), {v.render(self.baseline): v for v in self.variants}
        ordered = tuple(by_prompt[prompt] for prompt in effects.prompts[1:])
        with experiments.edit(self.store, self.support, MODEL) as experiment:
            release = Release(self.support, MODEL, ordered, effects)
            number = experiments.save_release(self.store, experiment, release, fit.report).number
            experiment.cycle.latest_fit = number
            experiment.rollout.offer(number)
            publishing.publish(self.store, self.config, experiment)
        self._run("fit", {"summary": f"Release {number} was fitted on 1,800 triplets."}, 1800)

    def _change_model(self) -> None:
        old, self.version, self._base = self.version, f"{MODEL}-0920{self.suffix}", 0.48
        reason = f"the upstream now serves {self.version} in place of {old}"
        with experiments.edit(self.store, self.support, MODEL) as experiment:
            experiment.model_version = self.version
            experiment.start_over(reason)
            publishing.publish(self.store, self.config, experiment)
        events.record(self.store, self.support, MODEL, "upgrade", f"A model change: {reason}.")
        tries = zip(self.variants[::-1], (0.36, 0.56, 0.52, 0.6, 0.68), strict=True)
        candidates = [ScoredPrompt("baseline", "", "baseline", 0.48, 25, 41, kept=True)] + [
            ScoredPrompt(v.id, v.text, "written", score, 25, 80 + 40 * i, kept=i in (1, 3, 4))
            for i, (v, score) in enumerate(tries)
        ]
        report = UpgradeReport(
            "admitted",
            "The winner beat the baseline on unseen queries, and is up for a live test.",
            *(reason, old, self.version, "paper", 250),
            candidates=candidates,
            refused=[f"It holds a URL that the baseline lacks.{self.suffix}"],
            before=0.47,
            after=0.55,
            test_queries=120,
            usd=0.41,
            release=2,
        )
        self._run("budgetapo", report, 240, {"old_release": 1}, reason)

    def _compare(self) -> None:
        new = f"chat-next{self.suffix}"
        entries = [
            Scorecard(model=MODEL, prompt="served", score=0.74, usd_per_1000=1.9, replies=100)
        ]
        for prompt, gained, usd in (("client", -12, 0.8), ("optimized", 9, 0.95)):
            pairs = [(float(n < 74), float(n < 74 + gained)) for n in range(100)]
            gap = difference(pairs)
            entries.append(Scorecard(model=new, prompt=prompt, score=gap.candidate, difference=gap))
            entries[-1].usd_per_1000, entries[-1].replies = usd, 100
        entries[-1].text = self.variants[0].render(self.baseline)
        said = f"'temperature' is not supported with this model.{self.suffix}"
        for entry in entries[1:]:
            entry.findings = [Finding("Leave `temperature` out.", said, 100, made=True)]
        verdict = Advice("quality", entries[0], entries[1:], 0, 0.1).conclusion()
        report = ComparisonReport(
            "quality", "scored by exact", 100, 86_000, entries, *verdict, [], 0.6
        )
        self._run("compare", report, 300, {"models": [new]})

    def talk(self, turns: int) -> list[str]:
        """One agent's conversation, with an image and a tool call in each turn. Returns its ids."""
        image = {"type": "image_url", "image_url": {"url": f"data:image/gif;base64,{PICTURE}"}}
        messages: list[dict] = [{"role": "system", "content": self.baseline}]
        logged = []
        for n in range(turns):
            _, query, reply = self._ask()
            call = {"name": "find_order", "arguments": json.dumps({"town": f"Köln{self.suffix}"})}
            if n % 2:
                result = json.dumps({"status": f"unterwegs über Zürich{self.suffix}"})
                messages.append(
                    {"role": "tool", "tool_call_id": f"call_{n - 1}", "content": result}
                )
            else:
                text = {"type": "text", "text": query}
                messages.append({"role": "user", "content": [text] if n else [text, image]})
            request = self._request(self.billing if n > 1 else self.support, query, reply * (n % 2))
            request.body = json.dumps({"model": MODEL, "messages": messages}).encode()
            request.conversation, request.first_turn = f"talk{self.suffix}", not n
            messages.append({"role": "assistant", "content": request.reply})
            if not n % 2:
                request.tool_calls = json.dumps([{"id": f"call_{n}"} | call])
                messages[-1]["tool_calls"] = [{"id": f"call_{n}", "function": call}]
            logged.append(request)
        requests.add(self.store, logged)
        return [request.id for request in logged]

    def _run(
        self, kind: str, result: object, calls: int, params: dict | None = None, reason: str = ""
    ) -> None:
        where = self.store, self.support, MODEL, kind
        run = runs.enqueue(*where, model_version=self.version, params=params, reason=reason)
        runs.finish(self.store, run.id, result=result)
        self.store.execute("UPDATE jobs SET subject_calls = ? WHERE id = ?", [calls, run.id])

    def _traffic(self, route: str, size: int) -> None:
        split = splits.load(self.store, route, MODEL)
        numbers = split.releases if split else ()
        releases = {n: experiments.load_release(self.store, route, n) for n in numbers}
        logged, scores = [], []
        for _ in range(size):
            kind, query, reply = self._ask()
            request, variant = self._request(route, query, reply), None
            if split:
                drawn = split.assign(query, releases, self._rng)
                request.arm, request.release, request.epoch = drawn.arm, drawn.release, drawn.epoch
                request.chances, request.propensity = drawn.chances, drawn.propensity
                if variant := drawn.variant:
                    request.variant, request.prompt = variant.id, variant.render(self.baseline)
                    request.input_tokens += len(variant.text) // 4
            logged.append(request)
            if route != self.titles and self._rng.random() < 0.8:
                scores.append(
                    outcomes.Outcome(request.id, "feedback", self._outcome(kind, variant))
                )
        requests.add(self.store, logged)
        outcomes.save(self.store, route, scores)

    def _request(self, route: str, query: str, reply: str) -> Request:
        id = f"req_{next(self._ids):024x}"
        messages = [{"role": "system", "content": ""}, {"role": "user", "content": query}]
        return Request(
            *(id, time.time(), route, "chat", MODEL, query, self.baseline),
            body=msgspec.json.encode({"model": MODEL, "messages": messages}),
            conversation=id + self.suffix,
            tools=route == self.billing,
            end_user=f"customer-{self._rng.randrange(999)}{self.suffix}",
            model_version=self.version,
            reply_id=f"chatcmpl-{id[-8:]}{self.suffix}",
            reply=reply,
            finish_reason="stop" + self.suffix,
            input_tokens=64,
            output_tokens=self._rng.randrange(20, 60),
            latency_ms=self._rng.uniform(400, 1200),
        )

    def _backdate(self, since: float, to: float, spread: float, *tables: str) -> None:
        """Move the rows made since a moment to their place in the week, keeping their order."""
        for table in tables:
            self.store.execute(
                f"""UPDATE {table} SET created_at = ? + created_at - ? + hash(id) % 1000 * ?
                    WHERE created_at >= ?""",
                [to, since, spread / 1000, since],
            )
