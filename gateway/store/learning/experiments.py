"""What the learner knows about each route under each requested model, and its releases."""

import copy
import dataclasses
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec import Struct, field

from gateway.errors import NotFound
from gateway.store.log import versions
from gateway.store.log.traffic import unknown_route
from gateway.store.protocol import Store
from policies.detection.detector import WINDOW, Detector, successor
from policies.rollout.lifecycle import Rollout
from policies.routes.templates import Template, fill
from policies.variants.release import Release
from policies.variants.tree import BASELINE, Tree
from reward.report import Report

MAX_MODELS = 16
"""Experiments of one route."""
MAX_FOREBEARS = 12
MAX_SHELVED = 3


class Baseline(Struct, frozen=True):
    """The client's own prompt. It lasts until an edit that is not a small one."""

    template: Template
    edited_at: float = 0.0
    forebears: tuple[Template, ...] = ()
    """What it was before each small edit, oldest first. What was learned then still counts."""

    def edited(self, template: Template) -> "Baseline":
        return Baseline(template, time.time(), (*self.forebears, self.template)[-MAX_FOREBEARS:])

    def as_of_today(self, logged: str) -> str | None:
        """A logged baseline with the small edits made since. None if it has another form."""
        if self.template.match(logged) is not None:
            return logged
        for forebear in reversed(self.forebears):
            values = forebear.match(logged)
            if values is not None and values.keys() >= set(self.template.placeholders):
                return fill(self.template.text, values)
        return None


class Cycle(Struct):
    """What one learning cycle leaves for the next. It lasts until the experiment starts over."""

    latest_fit: int | None = None
    """The release made from the latest fit, whether or not it was admitted."""
    waiting_for: str = ""
    tested_on: int = 0
    """How much data the last fit had that was put to the test on unseen queries."""
    writer_flaw: str | None = None
    """Set once the writer has nothing new for the pool: what was wrong with its reply, if any."""


class Shelved(Struct, frozen=True):
    """What was proved under a model version that no longer answers, in case it comes back."""

    rollout: Rollout
    known_since: float
    baseline_version: str


class Experiment(Struct):
    """One route under one requested model, which is "" for an import that names none.

    Its parts have separate lifetimes. The tree outlives a model, the rollout and the cycle
    outlive a small edit, and what the detector knows of the model's behaviour outlives neither.
    """

    route: str
    model: str
    baseline: Baseline
    model_version: str | None = None
    tree: Tree = field(default_factory=Tree)
    rollout: Rollout = field(default_factory=Rollout)
    detector: Detector = field(default_factory=Detector)
    cycle: Cycle = field(default_factory=Cycle)
    known_since: float = 0.0
    """When it last started over."""
    shelved: dict[str, Shelved] = {}
    """By model version, oldest first."""

    @property
    def template(self) -> Template:
        return self.baseline.template

    @property
    def since(self) -> float:
        """When the model version or the baseline's text last changed."""
        return max(self.known_since, self.baseline.edited_at)

    def prompts(self) -> dict[str, str]:
        """The whole prompt, placeholders unfilled, of the baseline and each variant, by id."""
        baseline = self.template.text
        return {BASELINE: baseline} | {v.id: v.render(baseline) for v in self.tree}

    def carry_over(self, template: Template) -> None:
        """Take a slightly edited baseline, and keep what has been proved."""
        self.baseline = self.baseline.edited(template)
        self.tree.rebase()
        self.detector.forget_behaviour()

    def adopt(self, variant_id: str) -> None:
        """The application now sends this variant's text itself."""
        self.tree.mark(variant_id, "adopted")
        if self.rollout.pinned == variant_id:
            self.rollout.pinned = None

    def start_over(self, reason: str) -> None:
        """Return to the baseline. Every variant is untried again, and must earn its place."""
        self.rollout.reset(reason)
        self.tree.revive()
        self.detector.forget_behaviour()
        self.cycle, self.known_since = Cycle(), time.time()

    def shelve(self) -> None:
        """Keep what the model version that is leaving has served or begun to test."""
        if self.model_version and (self.rollout.in_play or self.rollout.pinned):
            kept = Shelved(copy.deepcopy(self.rollout), self.known_since, self.template.version)
            latest = [*self.shelved.items(), (self.model_version, kept)][-MAX_SHELVED:]
            self.shelved = dict(latest)

    def resume(self) -> bool:
        """After `start_over`, take up what this model version proved under this same baseline."""
        kept = self.shelved.pop(self.model_version or "", None)
        if kept is None or kept.baseline_version != self.template.version:
            return False
        self.rollout.resume(kept.rollout)
        self.known_since = kept.known_since
        return True

    def backdate(self, now: float) -> None:
        """Undo the work of a clock that was ahead, or no new row would count until its time."""
        self.known_since = min(self.known_since, now)
        edited_at = min(self.baseline.edited_at, now)
        self.baseline = msgspec.structs.replace(self.baseline, edited_at=edited_at)


def find(store: Store, route: str | None = None) -> list[Experiment]:
    """Every experiment, or a route's, the most recently changed first."""
    where, params = ("", []) if route is None else ("WHERE route = ?", [route])
    rows = store.query(f"SELECT document FROM experiments {where} ORDER BY updated_at DESC", params)
    return [msgspec.json.decode(row["document"], type=Experiment) for row in rows]


def with_whole_prompts(store: Store) -> list[Experiment]:
    """Those whose tree may hold a variant that replaces the baseline."""
    rows = store.query(
        "SELECT document FROM experiments WHERE strpos(document, ?) > 0", ['"replace"']
    )
    return [msgspec.json.decode(row["document"], type=Experiment) for row in rows]


def load(store: Store, route: str, model: str) -> Experiment:
    sql = "SELECT document FROM experiments WHERE route = ? AND model = ?"
    if not (rows := store.query(sql, [route, model])):
        raise NotFound(f"route {route!r} has no traffic for the model {model!r}")
    return msgspec.json.decode(rows[0]["document"], type=Experiment)


def current(store: Store, route: str) -> Experiment:
    """What a route's name alone means: its busiest model of late, or one that has taken over."""
    known = {experiment.model: experiment for experiment in find(store, route)}
    if not known:
        if store.query("SELECT 1 FROM routes WHERE name = ?", [route]):
            raise NotFound(f"route {route!r} has too little traffic to act on yet")
        raise unknown_route(store, route)
    if len(known) > 1:
        asked = [model for model in versions.requested(store, route, WINDOW) if model in known]
        for busiest, _ in Counter(sorted(asked)).most_common(1):
            return known[successor(busiest, asked) or busiest]
    return next(iter(known.values()))


def create(store: Store, experiment: Experiment) -> None:
    """Add an experiment, unless its route and model already have one."""
    row = {"route": experiment.route, "model": experiment.model, "updated_at": time.time()}
    with store.transaction(f"route:{experiment.route}"):
        store.insert("experiments", [row | {"document": _encode(experiment)}])


@contextmanager
def edit(store: Store, route: str, model: str) -> Iterator[Experiment]:
    """Read, change and write an experiment atomically, for `gateway.experiments.editing` alone."""
    with store.transaction(f"route:{route}"):
        experiment = load(store, route, model)
        before = _encode(experiment)
        yield experiment
        if (after := _encode(experiment)) != before:
            store.execute(
                "UPDATE experiments SET document = ?, updated_at = ? WHERE route = ? AND model = ?",
                [after, time.time(), route, model],
            )


def save_release(
    store: Store, experiment: Experiment, release: Release, report: Report | None = None
) -> Release:
    """Give a release the route's next number, and store it."""
    with store.transaction(f"route:{release.route}"):
        sql = "SELECT coalesce(max(number), 0) + 1 AS number FROM releases WHERE route = ?"
        release = dataclasses.replace(
            release, number=store.query(sql, [release.route])[0]["number"]
        )
        row = {
            "route": release.route,
            "number": release.number,
            "model": release.model,
            "model_version": experiment.model_version,
            "baseline_version": experiment.template.version,
            "created_at": time.time(),
            "data": release.to_bytes(),
            "report": report and _encode(report),
        }
        store.insert("releases", [row])
    return release


def load_release(store: Store, route: str, number: int) -> Release:
    rows = store.query("SELECT data FROM releases WHERE route = ? AND number = ?", [route, number])
    if not rows:
        raise NotFound(f"route {route!r} has no release {number}")
    return Release.from_bytes(bytes(rows[0]["data"]))


def load_report(store: Store, route: str, number: int) -> Report | None:
    sql = "SELECT report FROM releases WHERE route = ? AND number = ? AND report IS NOT NULL"
    rows = store.query(sql, [route, number])
    return msgspec.json.decode(rows[0]["report"], type=Report) if rows else None


def fitted_at(store: Store, experiment: Experiment) -> float:
    """When its latest fit was made, or 0."""
    sql = "SELECT created_at FROM releases WHERE route = ? AND number = ?"
    rows = store.query(sql, [experiment.route, experiment.cycle.latest_fit or 0])
    return float(rows[0]["created_at"]) if rows else 0.0


def discard_release(store: Store, route: str, number: int) -> None:
    """Delete a superseded release, unless it was ever offered to live traffic."""
    sql = """
        DELETE FROM releases WHERE route = ? AND number = ?
        AND NOT EXISTS (SELECT 1 FROM events WHERE route = ? AND release = ?)"""
    with store.transaction(f"route:{route}"):
        store.execute(sql, [route, number] * 2)


def _encode(document: Experiment | Report) -> str:
    return msgspec.json.encode(document).decode()
