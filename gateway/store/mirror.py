"""A copy on local disk of what the proxy serves from, so that it never waits on the store.

Files are named by their content and never change. `index.json` lists them, and replacing it is
the one step that publishes.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from gateway.store.learning import labelled, splits
from gateway.store.log import routes
from gateway.store.protocol import Store
from policies.rollout.split import Split
from policies.routes.discovery import consolidate
from policies.routes.sketches import Sketch, Sketcher
from policies.routes.templates import Template

INDEX = "index.json"


class Listing(msgspec.Struct, frozen=True):
    """The files of one route and requested model."""

    route: str
    model: str
    split: str
    releases: dict[int, str]
    examples: dict[str, str] = {}
    """The sets that its variants carry, by their ids."""


class Index(msgspec.Struct, frozen=True):
    catalog: str | None = None
    """A file of (route, sketch) pairs, oldest route first."""
    entries: tuple[Listing, ...] = ()


class Mirror:
    """Keeps `folder` level with the store. The first `sync` also repairs damaged files."""

    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder = store, folder
        self._cursor: splits.Cursor | None = None
        self._entries: dict[tuple[str, str], Listing] = {}
        self._templates: dict[tuple[str, str], Template] = {}
        self._sketches: dict[str, Sketch | None] = {}
        self._sketch = Sketcher()
        self._catalog: str | None = None
        self._catalog_of: object = None
        self._mark: object = None
        self._published: Index | None = None

    def sync(self) -> None:
        """Publish whatever changed. When nothing did, this is one small query."""
        if (mark := routes.mark(self._store)) != self._mark:
            with self._turn():
                self._publish()
            self._mark = mark

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """`forget` publishes here too, and sweeps away files that this mirror counts on."""
        self._folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            index = self._folder / INDEX
            if not index.exists() or index.read_bytes() != msgspec.json.encode(self._published):
                self._cursor = self._catalog_of = self._published = None
                self._entries = {}
            yield
        finally:
            os.close(descriptor)

    def _publish(self) -> None:
        changed, cursor = splits.changed_since(self._store, self._cursor)
        for key, split in changed.items():
            self._entries[key] = self._write_split(*key, split)
            if split.template:
                self._templates[key] = split.template
        self._cursor = cursor
        self._entries = {key: entry for key, entry in self._entries.items() if key in cursor}
        self._templates = {key: each for key, each in self._templates.items() if key in cursor}
        self._write_catalog()
        index = Index(self._catalog, tuple(self._entries.values()))
        if index != self._published:
            self._replace(INDEX, msgspec.json.encode(index))
            self._sweep(index)
            self._published = index

    def _write_split(self, route: str, model: str, split: Split) -> Listing:
        before = self._entries.get((route, model))
        written = before.releases if before else {}
        releases = {
            number: written.get(number)
            or self._write("release", routes.release_bytes(self._store, route, number))
            for number in split.releases
        }
        sets = before.examples if before else {}
        examples = {
            id: sets.get(id) or self._write("examples", labelled.set_bytes(self._store, id))
            for id in split.examples
        }
        document = self._write("split", msgspec.json.encode(split))
        return Listing(route, model, document, releases, examples)

    def _write_catalog(self) -> None:
        names = routes.discovered(self._store)
        if new := [name for name in names if name not in self._sketches]:
            self._sketches |= dict.fromkeys(new) | routes.sketches(self._store, new)
        self._sketches = {name: self._sketches[name] for name in names}
        sources = (list(self._sketches), dict(self._templates))
        if sources != self._catalog_of:
            founders = {name: first for name, first in self._sketches.items() if first}
            today = [(route, template) for (route, _), template in self._templates.items()]
            catalog = consolidate(founders, today, self._sketch)
            self._catalog = self._write("catalog", msgspec.json.encode(catalog.entries))
            self._catalog_of = sources

    def _write(self, kind: str, data: bytes) -> str:
        name = f"{kind}-{hashlib.blake2b(data, digest_size=10).hexdigest()}.json"
        self._replace(name, data)
        return name

    def _replace(self, name: str, data: bytes) -> None:
        partial = self._folder / f"{os.getpid()}.partial"
        partial.write_bytes(data)
        partial.replace(self._folder / name)

    def _sweep(self, index: Index) -> None:
        listed = {INDEX, index.catalog}
        for entry in index.entries:
            listed |= {entry.split, *entry.releases.values(), *entry.examples.values()}
        for path in self._folder.glob("*.json"):
            if path.name not in listed:
                path.unlink(missing_ok=True)
