"""A whole gateway in this process, whose learner takes its turn when a test says so."""

import itertools
import shutil
import time
from collections import Counter
from contextlib import ExitStack, closing

import httpx
import msgspec
from aiohttp import web

from benchmarks.console.screenshots import served
from gateway.config import Config
from gateway.experiments.editing import change
from gateway.learner.main import Patrol
from gateway.server.app import create_app
from gateway.store.engines.duckdb import DuckStore
from gateway.store.folder import Folder
from gateway.store.journal.appending import Journal
from gateway.store.journal.ingest import Ingest
from gateway.store.learning import experiments
from gateway.store.log import feedback, traffic
from gateway.store.mirror import INDEX, Index, Mirror
from gateway.store.records import Feedback
from gateway.views import status
from policies.rollout.livetest import LiveTest
from policies.variants.release import Release
from policies.variants.tree import Variant
from tests.harness import Upstream, eventually, system_of

BASELINE = (
    "You answer customers' questions for a family bicycle repair shop in Leeds. "
    "Be brief. Be polite. Never guess. Give prices in pounds."
)
GOOD = "Answer in digits."
LONG = "Use digits, and say why. " * 30 + "Always."
TOKEN = "a-token-for-the-stage"
USD_A_MILLION = {"small": 10, "large": 40}


class Stage:
    """One route. A reply is right if its prompt asks for digits, until that no longer `helps`."""

    def __init__(self, empty_store, folder):
        self.prompt, self.model, self.version = BASELINE, "small", "small-1"
        self.helps, self.words, self.refusal = True, 20, None
        self._numbers, self._stack = itertools.count(), ExitStack()
        enter, root = self._stack.enter_context, Folder.create(folder)
        self.upstream = enter(Upstream(self._answer))
        self.store = enter(DuckStore(shutil.copy(empty_store, folder)))
        self.config = Config(
            data=folder,
            upstream={"url": self.upstream.url},
            server={"admin_token": TOKEN},
            models={m: {"input_usd": usd, "output_usd": usd} for m, usd in USD_A_MILLION.items()},
        )
        self._app = create_app(self.config, enter(closing(Journal(root.journal))), self.store)
        self.url = enter(served(self._app, lifespan=True))
        self._http = enter(httpx.Client(base_url=self.url, timeout=60, verify=False))
        self._ingest, self._releases = Ingest(self.store, self.config, root), root.releases
        self._mirror = Mirror(self.store, root.releases)

    def close(self):
        self._stack.close()

    @property
    def route(self):
        [only] = traffic.routes(self.store)
        return only.name

    @property
    def where(self):
        return self.store, self.config, self.route

    @property
    def status(self):
        return status.routes(self.store, self.config)[0]

    def send(self, count, *, scored=True):
        """Returns how often the upstream got each system prompt, and its bill for 1,000 such."""
        self.settle()
        self._bill, first, ratings = 0.0, len(self.upstream.received), []
        for number in itertools.islice(self._numbers, count):
            turns = {"system": self.prompt, "user": f"What is {number} and one?"}
            messages = [{"role": role, "content": text} for role, text in turns.items()]
            body = {"model": self.model, "messages": messages}
            reply = self._http.post("/v1/chat/completions", json=body)
            if scored:
                name, right = reply.headers["x-causeway-request-id"], "right" in reply.text
                ratings.append(Feedback(f"fb_{number}", time.time(), name, score=float(right)))
        self._ingest.catch_up()
        feedback.add(self.store, self.config, ratings)
        self.learn()
        return Counter(map(system_of, self.upstream.received[first:])), 1000 * self._bill / count

    def learn(self):
        """A round of a learner that has just started, and so looks at everything."""
        Patrol(self.store, self.config).go_round()
        self.settle()

    def settle(self):
        """Wait for the proxy to serve what has been published."""
        self._mirror.sync()
        published = msgspec.json.decode((self._releases / INDEX).read_bytes(), type=Index)
        eventually(lambda: self._app._chooser._snapshot.index == published, patience=30)

    def add(self, text, *, served=False, offered=False):
        """The learner finds a variant, and perhaps makes a release of it."""
        with change(self.store, self.config, it := experiments.current(self.store, self.route)):
            variant = it.tree.add(Variant.of(text, origin="search"))
            if served or offered:
                fixed = Release.fixed(it.route, it.model, Variant.of(text, origin="search"))
                number = experiments.save_release(self.store, it, fixed).number
                if served:
                    it.rollout.served = LiveTest(number, it.rollout.epoch + 1, 1)
                else:
                    it.rollout.offer(number)
        return variant

    def _answer(self, body):
        if self.refusal:
            return web.json_response({"error": {"message": self.refusal}}, status=401)
        prompt = system_of(body)
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": self.words}
        self._bill += sum(usage.values()) * USD_A_MILLION[body["model"]] / 1e6
        message = {"content": "right" if self.helps and "digits" in prompt else "wrong"}
        choice = {"message": message | {"role": "assistant"}, "finish_reason": "stop"}
        version = self.version if body["model"] == "small" else "large-1"
        return web.json_response({"model": version, "choices": [choice], "usage": usage})
