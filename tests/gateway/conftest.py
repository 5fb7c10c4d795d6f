import itertools
import json
import time

import pytest

from gateway.config import Config
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Replayer
from gateway.llm.client import Calls
from gateway.store.learning import experiments, runs
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import feedback, requests
from gateway.store.records import Feedback, Request
from policies.routes.templates import Template
from reward.embeddings import SentenceEmbedder


class Bench:
    """A store and an upstream, with one route, `shop`, that has a running job."""

    baseline = "You help shoppers."

    def __init__(self, store, upstream):
        self.store, self.upstream = store, upstream
        self._ids = itertools.count()
        self.experiment = Experiment("shop", "subject", Baseline(Template.literal(self.baseline)))
        experiments.create(store, self.experiment)
        self.run = self.start("shop")
        self.configure()

    def configure(self, learning=None, route=None, **sections):
        settings = {
            "upstream": {"url": self.upstream.url},
            "writer": {"model": "writer"},
            "learning": {"calls_per_minute": 100_000} | (learning or {}),
            "routes": {"shop": route or {}},
        }
        self.config = Config.model_validate(settings | sections)
        return self.config

    def start(self, route, kind="fit"):
        runs.enqueue(self.store, route, "subject", kind)
        return runs.claim(self.store, "test", route)

    def calls(self):
        return Calls(self.store, self.config, self.run)

    def replayer(self, model=None):
        job = Job(self.store, self.config, self.run, SentenceEmbedder())
        return Replayer(job, self.experiment, model)

    def log(self, query, body=None, *, reference=None, score=None, **fields):
        """Log a request, with `body` laid over a plain one, and any feedback on it."""
        id, baseline = f"r{next(self._ids)}", fields.pop("baseline", self.baseline)
        if fields.get("wire") == "responses":
            plain = {"model": "subject", "instructions": baseline, "input": query}
        else:
            turns = [{"role": "system", "content": baseline}, {"role": "user", "content": query}]
            plain = {"model": "subject", "messages": turns}
        defaults = {"id": id, "created_at": time.time(), "route": "shop", "wire": "chat"}
        defaults |= {"model": "subject", "conversation": id, "finish_reason": "stop"}
        encoded = json.dumps(plain | (body or {})).encode()
        request = Request(query=query, baseline=baseline, body=encoded, **defaults | fields)
        requests.add(self.store, [request])
        if reference is not None or score is not None:
            self.tell(id, reference=reference, score=score)
        return id

    def tell(self, id, **word):
        said = Feedback(f"f{next(self._ids)}", time.time(), id, **word)
        feedback.add(self.store, self.config, [said])

    def outcomes(self, scorer):
        rows = self.store.query("SELECT * FROM outcomes WHERE scorer = ?", [scorer])
        return {row["request_id"]: row["outcome"] for row in rows}


@pytest.fixture
def bench(store, upstream):
    return Bench(store, upstream)


@pytest.fixture
def any_bench(any_store, upstream):
    return Bench(any_store, upstream)
