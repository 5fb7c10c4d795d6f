"""Erasing requests, and with them every copy of their words that learning has made."""

import re
import secrets
import time
from collections.abc import Collection, Sequence
from contextlib import nullcontext

from msgspec import Struct, structs

from gateway.config import Config
from gateway.experiments.editing import change
from gateway.store import retention
from gateway.store.engines import drafts
from gateway.store.engines.engine import Engine
from gateway.store.folder import Folder
from gateway.store.journal.appending import SEGMENT_SECONDS, SUFFIX
from gateway.store.learning import experiments, splits, traces
from gateway.store.learning.experiments import Experiment
from gateway.store.log import erasures, texts
from gateway.store.log.erasures import Erasure
from gateway.store.mirror import Mirror
from gateway.store.protocol import Store
from policies.routes.sketches import FOUNDED_NAME, FRAMED_NAME, sketch
from policies.routes.templates import PLACEHOLDER, Template

PROMPTS_LOOKED_AT = 200


class Written(Struct, frozen=True):
    route: str
    variant: str
    text: str


class Forgotten(Struct):
    requests: int
    variants: list[Written] = []
    """Their writer had read the erased rows. They passed the checks, and are left in place."""
    routes: list[str] = []
    """What became of each route that had taken its name or its template from those rows."""


def forget(
    store: Engine, config: Config, *, users: Sequence[str] = (), requests: Sequence[str] = ()
) -> Forgotten:
    """Erase these, after whatever an earlier call left unfinished."""
    folder, done = Folder.create(config.data), Forgotten(0)
    with folder.try_lock("forget", shared=True) or nullcontext():
        if config.store is None:
            drafts.require_room(folder.root, store.size(), "erasing")
        _wait_for_the_journal(folder)
        for erasure in erasures.unfinished(store):
            _erase(store, config, erasure, done)
        if users or requests:
            _erase(store, config, erasures.begin(store, users, requests), done)
        deleted = erasures.blanked(store)
        retention.sweep(store)
        if folder.releases.is_dir():
            Mirror(store, folder.releases).sync()
        store.purge()
        erasures.close(store, deleted)
    return done


def _erase(store: Store, config: Config, erasure: Erasure, done: Forgotten) -> None:
    retention.erase(store, Folder(config.data), erasure)
    done.requests += erasure.count
    for route in list(erasure.baselines):
        with store.transaction("log"), store.transaction(f"route:{route}"):
            if name := _clear_route(
                store, config, route, erasure.baselines.pop(route), done.routes
            ):
                done.variants += _written(store, name, erasure.variants.get(route, ()))
            erasures.save(store, erasure)
    erasures.blank(store, erasure)


def _wait_for_the_journal(folder: Folder) -> None:
    """A running gateway closes each segment within seconds, and its keeper then deletes it."""
    segments, deadline = list(folder.journal.glob(f"*{SUFFIX}")), time.time() + 4 * SEGMENT_SECONDS
    while any(path.exists() for path in segments) and time.time() < deadline:
        time.sleep(0.1)


def _clear_route(
    store: Store, config: Config, route: str, erased: Collection[str], said: list[str]
) -> str | None:
    """Returns the route's name from now on, or None if nothing is left of it."""
    left, filed = traces.baselines(store, route, PROMPTS_LOOKED_AT), traces.has_files(store, route)
    discovered = bool(re.fullmatch(FOUNDED_NAME, route))
    if not (left or filed):
        traces.delete_route(store, route, controls=discovered or bool(FRAMED_NAME.fullmatch(route)))
        said.append(f"{route} had no other request, and is gone.")
        return None
    theirs = _Private(store, route, erased)
    for experiment in experiments.find(store, route):
        from_a_file = filed and not experiment.known_since
        if not from_a_file and theirs(experiment.template.text):
            traces.delete_experiment(store, route, experiment.model)
            said.append(f"{route} had their prompt as its baseline, and starts over.")
        elif not from_a_file:
            _clear_past(store, config, experiment, theirs)
    for run, baseline in list(traces.searched_baselines(store, route)):
        if not filed and theirs(baseline):
            traces.delete_report(store, run)
    traces.prune_words(store, route)
    if discovered and left and (name := _new_name(store, route, erased, left)):
        traces.rename_route(store, route, name)
        said.append(f"{route} was named after their prompt, and is now {name}.")
        return name
    return route


class _Private:
    """Says whether a template has fixed text that only the erased requests had.

    The replays that were made under such a template go as it is found.
    """

    def __init__(self, store: Store, route: str, erased: Collection[str]) -> None:
        self._store, self._route, self._erased = store, route, erased
        self._known: dict[str, bool] = {}

    def __call__(self, template: str) -> bool:
        if template not in self._known:
            parts = filter(str.strip, PLACEHOLDER.split(template)[::2])
            self._known[template] = any(map(self._only_theirs, parts))
            if self._known[template]:
                traces.delete_replays(self._store, self._route, Template.literal(template).version)
        return self._known[template]

    def _only_theirs(self, text: str) -> bool:
        store = self._store
        return traces.occurs(store, text, self._erased) and not traces.still_sent(store, text)


def _clear_past(store: Store, config: Config, experiment: Experiment, theirs: _Private) -> None:
    """Their prompt may have been the baseline for a while, and a fit of that time holds it."""
    with change(store, config, experiment):
        kept = tuple(each for each in experiment.baseline.forebears if not theirs(each.text))
        experiment.baseline = structs.replace(experiment.baseline, forebears=kept)
        for number in traces.fitted_releases(store, experiment.route):
            release = experiments.load_release(store, experiment.route, number)
            ours = release.model == experiment.model
            if ours and release.effects and theirs(release.effects.prompts[0]):
                experiment.rollout.discard(number, "it was fitted on a prompt that was forgotten")
                experiment.rollout.lingering = [
                    n for n in experiment.rollout.lingering if n != number
                ]
                if experiment.cycle.latest_fit == number:
                    experiment.cycle.latest_fit = None
                traces.delete_release(store, experiment.route, number)


def _new_name(store: Store, route: str, erased: Collection[str], left: list[str]) -> str | None:
    """A name from the commonest prompt that is left, if only the erased ones give the old words."""

    def names(hashes: Sequence[str]) -> list[str]:
        found = texts.load(store, hashes)
        return [sketch(found[key]).name for key in hashes if key in found]

    def gives_the_words(candidates: list[str]) -> bool:
        return any(name.rpartition("-")[0] == route.rpartition("-")[0] for name in candidates)

    others = names(left)
    if gives_the_words(others) or not gives_the_words(names(list(erased)[:PROMPTS_LOOKED_AT])):
        return None
    return f"route-{secrets.token_hex(3)}" if splits.seen(store, others[0]) else others[0]


def _written(store: Store, route: str, variants: Collection[str]) -> list[Written]:
    """Those variants and their descendants, which inherit their rules."""
    found = {
        variant.id: Written(route, variant.id, variant.text)
        for experiment in experiments.find(store, route)
        for variant in experiment.tree
        if not set(variants).isdisjoint(experiment.tree.lineage(variant.id))
    }
    return list(found.values())
