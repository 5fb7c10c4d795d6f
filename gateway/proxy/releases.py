"""Read the mirror: the splits and releases that the proxy serves from, and the known routes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gateway.config import Config, Route
from gateway.store.mirror import INDEX, Index, Listing
from policies.rollout.split import Share, Split
from policies.routes.discovery import Catalog
from policies.routes.sketches import Sketch
from policies.routes.templates import Template
from policies.variants.nearest import ExampleSet
from policies.variants.release import Release

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Plan:
    """All that the proxy needs to serve one route and requested model."""

    entry: Listing
    settings: Route
    split: Split
    template: Template
    baseline_version: str
    releases: Mapping[int, Release]
    examples: Mapping[str, ExampleSet]
    slow: bool
    """A release runs the embedder on each query, which mustn't happen on the event loop."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The mirror at one moment. It is replaced whole, so a request never sees half a change."""

    index: Index = field(default_factory=Index)
    plans: Mapping[tuple[str, str], Plan] = field(default_factory=dict)
    catalog: Catalog | None = None
    """The known routes, if they differ from those of the snapshot before."""


class Reader:
    """Loads what changed. A route whose split is damaged has no plan, so gets the baseline."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._folder: Path = config.data / "releases"
        self._stamp: tuple[int, int] | None = None

    def changed(self) -> bool:
        """One `stat`. The index is replaced and never rewritten, so its inode changes too."""
        try:
            status = (self._folder / INDEX).stat()
        except OSError:
            return False
        before, self._stamp = self._stamp, (status.st_ino, status.st_mtime_ns)
        return before != self._stamp

    def read(self, before: Snapshot) -> Snapshot:
        """Raises if the index is unreadable."""
        index = msgspec.json.decode(self._bytes(INDEX), type=Index)
        catalog = None
        if index.catalog and index.catalog != before.index.catalog:
            catalog = self._catalog(index.catalog)
        plans = {}
        for entry in index.entries:
            key = entry.route, entry.model
            old = before.plans.get(key)
            current = old and old.entry == entry and len(old.releases) == len(entry.releases)
            try:
                plans[key] = old if old and current else self._plan(entry, old)
            except (OSError, ValueError) as error:
                log.warning("route %r gets the baseline: can't load it: %s", entry.route, error)
        return Snapshot(index, plans, catalog)

    def _catalog(self, name: str) -> Catalog | None:
        try:
            return Catalog(msgspec.json.decode(self._bytes(name), type=list[tuple[str, Sketch]]))
        except (OSError, ValueError) as error:
            log.warning("can't load the known routes: %s", error)
            return None

    def _plan(self, entry: Listing, old: Plan | None) -> Plan:
        settings, releases = self._config.route(entry.route), self._releases(entry, old)
        split = _within(msgspec.json.decode(self._bytes(entry.split), type=Split), releases)
        if (settings.mode or self._config.learning.mode) == "observe" and not split.operator_mode:
            split = replace(split, shares=())  # it was published under earlier settings
        template = split.template or Template.literal("")
        slow = any(release.effects and release.effects.full for release in releases.values())
        loaded = old.examples if old else {}
        examples = {
            id: loaded.get(id) or ExampleSet.from_bytes(self._bytes(name))
            for id, name in entry.examples.items()
        }
        return Plan(entry, settings, split, template, template.version, releases, examples, slow)

    def _releases(self, entry: Listing, old: Plan | None) -> dict[int, Release]:
        loaded = {old.entry.releases[n]: each for n, each in old.releases.items()} if old else {}
        releases = {}
        for number, name in entry.releases.items():
            try:
                release = loaded.get(name) or Release.from_bytes(self._bytes(name))
                release.choose("")  # whatever loads on first use loads here, not on a request
            except (OSError, ValueError) as error:
                log.warning("release %d of %r is not served: %s", number, entry.route, error)
            else:
                releases[number] = release
        return releases

    def _bytes(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()


def _within(split: Split, releases: Mapping[int, Release]) -> Split:
    """The split without its damaged releases. No unproven prompt gains traffic by their loss."""
    served = [share.release for share in split.shares if share.arm == "serving"]
    good = next((number for number in (*served, split.fallback) if number in releases), None)

    def mended(share: Share) -> Share:
        if share.release is None or share.release in releases:
            return share
        return Share("serving" if good else "holdout", share.fraction, good)

    return replace(split, shares=tuple(map(mended, split.shares)), releases=tuple(releases))
