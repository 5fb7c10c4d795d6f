"""A route's scorer: a reference, the judge, a free check, the team's own code, or a mix of them."""

import functools
import hashlib
import json
import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

from gateway.config import CHECKS, PICKED, Config
from gateway.llm import prompts
from gateway.llm.client import CallFailed, Calls
from gateway.scoring import custom, judge
from gateway.scoring.answers import Answer, check
from gateway.scoring.verdicts import Verdict
from gateway.store.log import feedback, marking
from gateway.store.protocol import Store
from reward.embeddings import SentenceEmbedder
from reward.picking import pick
from reward.records import field_matches
from reward.scorers import REFERENCE_SCORERS, REVISION, accepted, mark, version

log = logging.getLogger(__name__)

WELL_RATED = 0.8
FIELDS_NAMED = 20


class Score(NamedTuple):
    """`outcome` is None where the scorer failed. `missed` is what the writer may be told of it."""

    outcome: float | None
    missed: tuple[str, ...] = ()


@dataclass(frozen=True)
class RouteScorer:
    config: Config
    route: str
    picked: str | None = None
    labels: tuple[str, ...] = ()

    def for_references(self, store: Store) -> "RouteScorer":
        """The scorer of cases that have a reference, which outranks the judge's opinion."""
        scorer = self
        if marking.is_picked(self.config, self.route):
            found = feedback.marker(store, self.config, self.route)
            scorer = replace(self, picked=found.scorer if found else None)
        [name, *mixed] = scorer.weights
        labels = () if mixed else marking.labels_of(store, self.route, name)
        return replace(scorer, labels=labels)

    @property
    def weights(self) -> dict[str, float]:
        score = self.picked or self.config.score(self.route)
        return {score: 1.0} if isinstance(score, str) else score

    @property
    def names(self) -> list[str]:
        """Its parts, for people. A webhook's URL may hold a secret."""
        return ["a webhook" if custom.is_webhook(name) else name for name in self.weights]

    @property
    def version(self) -> str:
        """The name that its outcomes are stored under, which changes with whatever they mean."""
        versions = {self._version(name): weight for name, weight in self.weights.items()}
        if len(versions) == 1:
            return next(iter(versions))
        total = sum(versions.values())
        return (
            f"mix:{_digest({name: round(weight / total, 9) for name, weight in versions.items()})}"
        )

    @property
    def needs_reference(self) -> bool:
        return any(
            name in (*REFERENCE_SCORERS, PICKED, "similar")
            or (custom.is_function(name) and custom.load(name).needs_reference)
            for name in self.weights
        )

    @property
    def follows_feedback(self) -> bool:
        """Whether the store itself scores a live reply, as soon as its reference arrives."""
        score = self.config.score(self.route)
        return score in (*REFERENCE_SCORERS, PICKED)

    @property
    def calls_per_score(self) -> int:
        return int("judge" in self.weights)

    @property
    def well_rated(self) -> float | None:
        """The feedback at which a logged reply becomes the reference for its replays."""
        chosen = self.config.route(self.route).well_rated
        return WELL_RATED if chosen is None and "similar" in self.weights else chosen

    def problem(self) -> str | None:
        """What it lacks before it can score anything."""
        if "judge" in self.weights and not self.config.judge.model:
            return 'a judge, since score is "judge": pass --judge MODEL'
        if "regex" in self.weights and not self.config.route(self.route).regex:
            return f'a pattern, since score is "regex": set routes.{self.route}.regex'
        for name in filter(custom.is_function, self.weights):
            if fault := custom.load(name).fault:
                return f"a working scorer: {fault}"
        return None

    def score(self, answer: Answer, calls: Calls) -> Score:
        """The weighted mean. If any part fails there is none: the rest would be another scorer.

        Raises `BudgetSpent` and `Unreachable`, which say nothing about this reply.
        """
        total, missed = 0.0, list[str]()
        for name in sorted(self.weights, key=lambda name: name == "judge"):  # pay last
            outcome, why = self._part(name, answer, calls)
            if outcome is None:
                return Score(None)
            total += self.weights[name] * outcome
            missed += [why] if why and outcome < 1 else []
        return Score(min(1.0, total / sum(self.weights.values())), tuple(missed))

    def _part(self, name: str, answer: Answer, calls: Calls) -> tuple[float | None, str]:
        if name == "judge":
            return self._judged(answer, calls)
        if name in CHECKS:
            fault = check(name, answer, self.config.route(self.route))
            return (None, "") if fault is None else (float(not fault), fault)
        if custom.is_function(name) or custom.is_webhook(name):
            return custom.score(name, answer)
        if answer.reference is None:
            return None, ""
        given, reference = answer.compared, answer.reference
        if name == PICKED:  # The route's first reference came after this job began.
            name = pick([reference], [given]).scorer
        missed = criterion(name, given, reference)
        if name in REFERENCE_SCORERS:
            return mark(name, given, reference, self.labels), missed
        return self._similarity(given, reference), missed

    def _judged(self, answer: Answer, calls: Calls) -> Verdict:
        try:
            return judge.grade(calls, self.config.route(self.route), answer)
        except CallFailed as error:
            log.warning("a reply of route %r went unscored: %s", self.route, error)
            return Verdict(None)

    def _similarity(self, reply: str, reference: str) -> float:
        """The cosine of the two embeddings, with a negative one as 0."""
        a, b = _embedder(self.config.learning.embedder).embed([reply, reference])
        return min(1.0, max(0.0, float(a @ b / (((a @ a) * (b @ b)) ** 0.5 or 1))))

    def _version(self, name: str) -> str:
        route = self.config.route(self.route)
        settings: dict[str, object] = {
            "judge": [self.config.judge.model, route.task, route.rubric],
            "similar": self.config.learning.embedder,
            "schema": route.json_schema,
            "regex": route.regex,
        }
        if custom.is_webhook(name):  # a URL may hold a secret
            return f"webhook:{_digest(name)}"
        if custom.is_function(name):
            return f"function:{name}:{custom.load(name).digest}"
        if name == PICKED:
            return name
        if settings.get(name):
            return f"{name}:{_digest([REVISION, settings[name]])}"
        return version(name)


@functools.cache
def _embedder(name: str) -> SentenceEmbedder:
    return SentenceEmbedder(name, cache_size=2000)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def criterion(scorer: str, reply: str, reference: str) -> str:
    """What a scorer of references asked of a reply. It never gives the right answer."""
    matches = field_matches(reply, accepted(reference)[0]) if scorer == "fields" else {}
    wrong = [path for path, right in matches.items() if not right][:FIELDS_NAMED]
    return prompts.render("criterion", scorer=scorer, wrong=wrong)
