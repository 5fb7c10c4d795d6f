"""Find a request's route: by its header, else by the config's patterns, else by its prompt."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import quote

import regex

from gateway.config import Config
from gateway.proxy.recent import Recent
from gateway.wire.request import Parsed
from policies.routes import boilerplate
from policies.routes.discovery import Catalog
from policies.routes.frames import Frame, Frames, labelled_question
from policies.routes.sketches import UNPROMPTED, Sketcher
from policies.routes.templates import Template

log = logging.getLogger(__name__)

MAX_NAME_CHARS = 128
MATCH_SECONDS = 0.1
"""An operator's pattern may backtrack, and every client would wait for it."""

_CACHE_BYTES = 4 << 20
_ENTRY_BYTES = 160  # the prompt itself is not kept, only its hash
_EDGE = 16
_TELLING_CHARS = 200  # a template with less fixed text might match another application's prompt


class Router:
    """Tries the cheap ways first: a prompt seen before, then a known template, then a sketch."""

    def __init__(self, config: Config) -> None:
        self._patterns = [
            (name, regex.compile(each.match)) for name, each in config.routes.items() if each.match
        ]
        self._seen: Recent[str] = Recent(_CACHE_BYTES)
        self._catalog = Catalog()
        self._sketch = Sketcher()
        self._frames = Frames()
        self._published: dict[str, int] = {}  # each route's place in the catalog
        self._by_edge: dict[str, list[tuple[str, Template]]] = {}

    def read(self, request: Parsed, named: str | None = None) -> tuple[str, str]:
        """The request's route and its query. `named` is the route that the client gave."""
        route, query = self.find(request.baseline, named, request.signature), request.query
        if not request.history.has_user and request.entries:
            query = boilerplate.last_asked(request.entries[-1].text)
        if not request.baseline.strip() and (frame := self._frame(request)):
            route = frame.route if route == UNPROMPTED and not named else route
            if self._frames.find(query) is frame:
                return route, labelled_question(query) or frame.query(query)
        return route, labelled_question(query) or query

    def find(self, prompt: str, named: str | None = None, signature: str = "") -> str:
        if named:
            return printable(named)
        key = hash(prompt), hash(signature)
        if route := self._seen.get(key):
            return route
        if route := self._by_pattern(prompt) or self._by_template(prompt, signature):
            final = True
        else:
            route, final = self._catalog.place(self._sketch(prompt, signature))
        if final:
            self._seen.put(key, route, _ENTRY_BYTES)
        return route

    def adopt(self, catalog: Catalog) -> None:
        """Take the store's routes as the truth, keeping ours that haven't reached it yet."""
        published = {route: index for index, (route, _) in enumerate(catalog.entries)}
        for route, example in self._catalog.entries:
            if route not in self._published and catalog.find(example) is None:
                catalog.add(route, example)
        self._catalog, self._published, self._seen = catalog, published, Recent(_CACHE_BYTES)

    def expect(self, templates: Iterable[tuple[str, Template]]) -> None:
        """Index the discovered routes' templates by how they begin, or failing that, end."""
        by_edge = defaultdict(list)
        for route, template in templates:
            if route in self._published and sum(map(len, template.parts)) >= _TELLING_CHARS:
                first, last = template.parts[0], template.parts[-1]
                edge = first[:_EDGE] if len(first) >= _EDGE else last[-_EDGE:]
                by_edge[edge if len(edge) == _EDGE else ""].append((route, template))
        self._by_edge = dict(by_edge)

    def _by_pattern(self, prompt: str) -> str | None:
        for name, pattern in self._patterns:
            try:
                if pattern.search(prompt, timeout=MATCH_SECONDS):
                    return name
            except TimeoutError:
                log.warning("routes.%s.match took too long on a prompt, and was skipped", name)
        return None

    def _by_template(self, prompt: str, signature: str) -> str | None:
        for edge in (prompt[:_EDGE], prompt[-_EDGE:], ""):
            for route, template in self._by_edge.get(edge, ()):
                if template.match(prompt) is not None:
                    marks = frozenset((*signature.splitlines(), *boilerplate.strip(prompt)[1]))
                    if self._catalog.suits(self._published[route], marks):
                        return route
        return None

    def _frame(self, request: Parsed) -> Frame | None:
        """A conversation stays in the frame of its first message."""
        frames, query = self._frames, request.query
        return frames.find(request.history.opening) or frames.find(query) or frames.learn(query)


def printable(name: str) -> str:
    """A client's name for a route or conversation, as bounded ASCII that a header can carry."""
    if not (name.isascii() and name.isprintable()):
        name = quote(name, errors="backslashreplace")
    if len(name) > MAX_NAME_CHARS:
        digest = hashlib.blake2b(name.encode(), digest_size=8).hexdigest()
        return f"{name[: MAX_NAME_CHARS - len(digest) - 1]}~{digest}"
    return name
