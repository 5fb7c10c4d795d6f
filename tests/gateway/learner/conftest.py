import itertools
import json
import time
from types import SimpleNamespace

import pytest

from gateway.config import Config
from gateway.experiments.publishing import publish
from gateway.learner.jobs import Worker
from gateway.learner.upgrade import detection
from gateway.store.learning import experiments, runs
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import feedback, requests
from gateway.store.records import Feedback, Request
from policies.rollout.livetest import LiveTest
from policies.routes.templates import Template
from policies.variants.release import Release
from policies.variants.tree import Variant
from tests.harness import query_of, system_of

BASELINE = "You add numbers for a shop."


class Shop:
    """One route's log and learner. The subject is right when its prompt has the `magic` word."""

    def __init__(self, store, upstream):
        self.store, self.upstream = store, upstream
        self.magic = "digits"
        self.deck = ["Be polite.", "Be warm.", "Reply in digits.", "Be slow."]
        self._numbers = itertools.count(1000)
        upstream.answer = self.answer
        self.configure()

    def configure(self, writer="writer", **learning):
        self.config = Config(
            upstream={"url": self.upstream.url},
            writer={"model": writer},
            learning={"calls_per_minute": 10**6, "upgrade_budget": 60} | learning,
        )

    def answer(self, body):
        if body["model"] == "writer":
            dealt, self.deck = self.deck[:2], self.deck[2:]
            return "".join(f"<prompt>{text}</prompt>" for text in dealt)
        total = int(query_of(body).split()[-1]) + 1
        return (
            str(total) if self.magic in system_of(body) else f"Hm, {self.magic}: perhaps {-total}"
        )

    def log(self, served, model="chat", *, reference=False, score=None, **fields):
        """Log a request for each served name."""
        logged, told = [], []
        for version, number in zip(served, self._numbers, strict=False):
            name, query, now = f"req_{number}", f"Add 1 to {number}", time.time()
            messages = [{"role": "system", "content": BASELINE}, {"role": "user", "content": query}]
            body = json.dumps({"model": model, "messages": messages}).encode()
            facts = (name, now, "shop", "chat", model, query, BASELINE, body, name)
            logged.append(Request(*facts, model_version=version, **fields))
            if reference or score is not None:
                right = str(number + 1) if reference else None
                told.append(Feedback(f"fb_{number}", now, name, score=score, reference=right))
        requests.add(self.store, logged)
        feedback.add(self.store, self.config, told)
        experiments.create(
            self.store, Experiment("shop", model, Baseline(Template.literal(BASELINE)))
        )

    def look(self):
        for experiment in experiments.find(self.store, "shop"):
            detection.detect(self.store, self.config, "shop", experiment.model)
            detection.check_behaviour(self.store, self.config, "shop", experiment.model)

    def work(self):
        worker = Worker(self.store, self.config)
        while worker.work():
            pass

    def serve(self, text, model="chat"):
        with experiments.edit(self.store, "shop", model) as experiment:
            release = Release.fixed("shop", model, experiment.tree.add(Variant.of(text)))
            number = experiments.save_release(self.store, experiment, release).number
            experiment.rollout.served = LiveTest(number, 1, 1)
            publish(self.store, self.config, experiment)

    def experiment(self, model="chat"):
        return experiments.load(self.store, "shop", model)

    def runs(self, kind="budgetapo"):
        return runs.recent(self.store, "shop", kind)[::-1]


@pytest.fixture
def shop(store, upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-background")
    return Shop(store, upstream)


@pytest.fixture
def any_shop(any_store, upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-background")
    return Shop(any_store, upstream)


@pytest.fixture
def clock(monkeypatch):
    """Sets the wall clock `ahead` by so many seconds."""
    real, clock = time.time, SimpleNamespace(ahead=0.0)
    monkeypatch.setattr(time, "time", lambda: real() + clock.ahead)
    return clock
