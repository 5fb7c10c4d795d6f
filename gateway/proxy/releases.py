"""Read the mirror: the splits and releases that the proxy serves from, and the known routes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from gateway.config import Config, Route
from gateway.store.mirror import INDEX, Entry, Index
from policies.discovery import Catalog
from policies.release import Release
from policies.sketches import Sketch
from policies.split import Split
from policies.templates import Template

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Plan:
    """All that the proxy needs to serve one route and requested model."""

    entry: Entry
    settings: Route
    split: Split
    template: Template
    baseline_version: str
    releases: Mapping[int, Release]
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
    """Loads what changed. A route whose files are damaged has no plan, so gets the baseline."""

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
            try:
                plans[key] = old if old and old.entry == entry else self._plan(entry, old)
            except (OSError, ValueError) as error:
                log.warning("route %r gets the baseline: can't load it: %s", entry.route, error)
        return Snapshot(index, plans, catalog)

    def _catalog(self, name: str) -> Catalog | None:
        try:
            return Catalog(msgspec.json.decode(self._bytes(name), type=list[tuple[str, Sketch]]))
        except (OSError, ValueError) as error:
            log.warning("can't load the known routes: %s", error)
            return None

    def _plan(self, entry: Entry, old: Plan | None) -> Plan:
        split = msgspec.json.decode(self._bytes(entry.split), type=Split)
        loaded = {name: old.releases[n] for n, name in old.entry.releases.items()} if old else {}
        releases = {
            n: loaded.get(name) or self._release(name) for n, name in entry.releases.items()
        }
        template = split.template or Template.literal("")
        slow = any(release.effects and release.effects.full for release in releases.values())
        settings = self._config.route(entry.route)
        return Plan(entry, settings, split, template, template.version, releases, slow)

    def _release(self, name: str) -> Release:
        release = Release.from_bytes(self._bytes(name))
        release.choose("")  # whatever loads on first use loads here, not on a request
        return release

    def _bytes(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()
