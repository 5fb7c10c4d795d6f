"""A route in a real store, with traffic drawn from its published split."""

import time
import uuid
from random import Random

from gateway.config import Config
from gateway.experiments.publishing import publish
from gateway.learner import watch
from gateway.store.learning import events, experiments, splits
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import feedback, outcomes, requests
from gateway.store.records import Feedback, Request
from gateway.views.standing import standing
from policies.routes.templates import Template
from policies.variants.release import Release
from policies.variants.tree import BASELINE, Variant

ROUTE, MODEL, PROMPT = "shop", "subject", "You answer for a shop."


def request(**fields):
    name = uuid.uuid4().hex
    usual = {"id": name, "conversation": name, "created_at": time.time(), "route": ROUTE}
    usual |= {"wire": "chat", "model": MODEL, "query": "Hi", "baseline": PROMPT, "body": b"{}"}
    return Request(**usual | fields)


def rating(**fields):
    return Feedback(uuid.uuid4().hex, time.time(), **fields)


class Live:
    def __init__(self, store, **settings):
        self.store, self.config, self.rng = store, Config(**settings), Random(0)
        self.releases = {}
        experiments.create(store, Experiment(ROUTE, MODEL, Baseline(Template.literal(PROMPT))))

    @property
    def experiment(self):
        return experiments.load(self.store, ROUTE, MODEL)

    @property
    def split(self):
        return splits.load(self.store, ROUTE, MODEL)

    @property
    def standing(self):
        return standing(self.store, self.config, self.experiment)

    @property
    def events(self):
        return events.recent(self.store, ROUTE)

    def offer(self, text):
        with experiments.edit(self.store, ROUTE, MODEL) as experiment:
            variant = experiment.tree.add(Variant.of(text))
            fixed = Release.fixed(ROUTE, MODEL, variant)
            experiment.rollout.offer(experiments.save_release(self.store, experiment, fixed).number)
            publish(self.store, self.config, experiment)
        return variant

    def explore(self, *texts):
        with experiments.edit(self.store, ROUTE, MODEL) as experiment:
            variants = [experiment.tree.add(Variant.of(text)) for text in texts]
            experiment.rollout.explore(variant.id for variant in variants)
            publish(self.store, self.config, experiment)
        return variants

    def draw(self, count):
        split = self.split
        releases = {n: experiments.load_release(self.store, ROUTE, n) for n in split.releases}
        return [split.assign("Hi", releases, self.rng) for _ in range(count)]

    def sent(self):
        """The ids of the variants that new conversations get."""
        return set(self.draw(1)[0].chances)

    def round(self, scores=lambda text: {"feedback": float("good" in text)}, count=150):
        """Serve conversations, score each by its variant's text, and have the learner look."""
        logged, scored = [], []
        for drawn in self.draw(count):
            variant = drawn.variant
            assignment = {"arm": drawn.arm, "release": drawn.release, "epoch": drawn.epoch}
            logged.append(request(**assignment, variant=variant.id if variant else BASELINE))
            for scorer, score in scores(variant.text if variant else "").items():
                scored.append(outcomes.Outcome(logged[-1].id, scorer, score))
        requests.add(self.store, logged)
        outcomes.save(self.store, ROUTE, scored)
        self.look()

    def look(self):
        watch.watch(self.store, self.config, ROUTE, MODEL)

    def until(self, kind, **options):
        before = len(self.events)
        for _ in range(20):
            self.round(**options)
            new = self.events[: len(self.events) - before]
            if found := [event for event in new if event.kind == kind]:
                return found[0]
        raise AssertionError(f"no {kind} event in {self.events}")

    def rate(self, **fields):
        feedback.add(self.store, self.config, [rating(**fields)])
