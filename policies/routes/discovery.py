"""Which application a system prompt comes from, judged by the sentences it shares with others."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice

from msgspec.structs import replace

from policies.routes.sketches import Sketch, Sketcher
from policies.routes.templates import Template, fill

UNSORTED = "unsorted"
"""Takes one-off prompts once there are too many. They share nothing, so nothing is learned."""

MAX_ROUTES = 1000
FREE_ROUTES = 100
"""Up to here a new prompt gets a route at first sight; from here on it must recur first."""

RECURRENCES = 10
FAMILY = 4
"""Routes that may open with the same words before the rest is taken for retrieved text."""

_LONG = 300  # letters in common, from which a prompt may be part of a much longer one
_UNMISTAKABLE = 2000  # letters in common, which no amount of other text outweighs
_TELLING = 30  # letters, from which a prompt is more than "You are a helpful assistant"
_RENAMED = 3  # sentences, from which another name in the first is an edit
_CORE = 15
_SLACK = 0.2
_WAITING = 10_000


class Catalog:
    """The known routes, oldest first. Of those that a prompt resembles, the oldest takes it.

    Replicas that found two names for one application therefore agree once they know each other's.
    """

    def __init__(self, known: Iterable[tuple[str, Sketch]] = ()) -> None:
        self.entries: list[tuple[str, Sketch]] = []
        self._totals: list[int] = []
        self._holders: defaultdict[int, list[int]] = defaultdict(list)
        self._families: Counter[str | None] = Counter()
        self._waiting: Counter[str] = Counter()
        self._met: dict[int, str] = {}  # the one prompt that a sentence came in, or "" for several
        for route, example in known:
            self.add(route, example)

    def add(self, route: str, example: Sketch) -> None:
        """Record a prompt of a route. A route has a second once its prompt has been edited."""
        for sentence in example.weights:
            self._holders[sentence].append(len(self.entries))
        self.entries.append((route, example))
        self._totals.append(sum(example.weights.values()))
        self._families[example.family] += route == example.name

    def find(self, prompt: Sketch) -> str | None:
        """The route that this prompt belongs to, if it is known."""
        if not prompt.weights:
            return prompt.name
        shared, core = self._shared(prompt), self._core(prompt)
        total, common = sum(prompt.weights.values()), sum(core.values())
        for index in sorted(shared):
            route, example = self.entries[index]
            theirs = self._totals[index]
            if not self.suits(index, prompt.marks):
                continue
            # Around a common core, a few passages that two prompts share say nothing.
            lacking = theirs - shared[index] > _SLACK * max(theirs - common, 0)
            if _renamed(prompt, example):
                return route
            if _unmistakable(shared[index], prompt, example) or (
                _alike(shared[index], total, theirs, prompt.opening == example.opening)
                and not (core and lacking)
            ):
                return route
        return None

    def suits(self, index: int, marks: frozenset[str] | None) -> bool:
        """Whether an entry's tools and fields are those of a request, give or take a few.

        An application with a prompt of its own may leave its tools out of some requests.
        """
        theirs = self.entries[index][1].marks
        if marks is None or theirs is None or marks == theirs:
            return True
        if marks and theirs:
            return 2 * len(marks & theirs) >= min(len(marks), len(theirs))
        return self._totals[index] >= _TELLING

    def place(self, prompt: Sketch) -> tuple[str, bool]:
        """The prompt's route, founded if need be, and whether that answer is final.

        Where prompts keep coming that resemble nothing, each waits in a shared route until it has
        recurred, so that endless unique prompts can't crowd out an application.
        """
        if route := self.find(prompt):
            return route, True
        shared = prompt.family if self._families[prompt.family] >= FAMILY else None
        core = self._core(prompt)
        if core and (badge := _badge(prompt, core)) in self._holders:
            shared = shared or f"retrieval-{badge & 0xFFFFFF:06x}-mixed"
            if self._recombined(prompt, core):
                return shared, False
        if shared or len(self.entries) >= FREE_ROUTES:
            if len(self._waiting) >= _WAITING:
                self._waiting.clear()
            self._waiting[prompt.name] += 1
            if self._waiting[prompt.name] < RECURRENCES or len(self.entries) >= MAX_ROUTES:
                return shared or UNSORTED, False
        self.add(prompt.name, prompt)
        return prompt.name, True

    def _shared(self, prompt: Sketch) -> dict[int, int]:
        shared: defaultdict[int, int] = defaultdict(int)
        for sentence, weight in prompt.weights.items():
            for index in self._holders.get(sentence, ()):
                shared[index] += weight
        return shared

    def _core(self, prompt: Sketch) -> dict[int, int]:
        """The sentences that it shares with a family of routes, if it has much else besides."""
        core = {
            sentence: weight
            for sentence, weight in prompt.weights.items()
            if len(holders := self._holders.get(sentence, ())) >= FAMILY
            and len({self.entries[index][0] for index in holders}) >= FAMILY
        }
        common = sum(core.values())
        return core if _CORE <= common <= sum(prompt.weights.values()) - _TELLING else {}

    def _recombined(self, prompt: Sketch, core: Mapping[int, int]) -> bool:
        """Whether its other sentences have mostly come in other prompts, as passages do."""
        if len(self._met) >= _WAITING:
            self._met.clear()
        own = {each: weight for each, weight in prompt.weights.items() if each not in core}
        for sentence in own:
            if self._met.setdefault(sentence, prompt.name) != prompt.name:
                self._met[sentence] = ""
        return 2 * sum(own[each] for each in own if not self._met[each]) > sum(own.values())


def consolidate(
    founders: Mapping[str, Sketch], templates: Iterable[tuple[str, Template]], sketch: Sketcher
) -> Catalog:
    """The catalog that every replica should use, from each route's first prompt, oldest first.

    A route is also known by its templates, which follow its edits and hold no retrieved text.
    A route that turns out to resemble an older one is left out, and so gets no more traffic.
    """
    today: defaultdict[str, list[Sketch]] = defaultdict(list)
    for route, template in templates:
        if route in founders:
            blanks, marks = dict.fromkeys(template.placeholders, "0"), founders[route].marks
            today[route].append(replace(sketch(fill(template.text, blanks)), marks=marks))
    catalog = Catalog()
    for route, first in founders.items():
        if catalog.find(first) is None:
            for example in {each.name: each for each in (first, *today[route])}.values():
                catalog.add(route, example)
    return catalog


def _badge(prompt: Sketch, core: Mapping[int, int]) -> int:
    """The sentence that tells the application: one that introduces the core, or one of the core."""
    introduced = any(sentence in core for sentence in islice(prompt.weights, 1, 3))
    return prompt.opening if introduced and prompt.closing not in core else min(core)


def _renamed(ours: Sketch, theirs: Sketch) -> bool:
    """Whether only a name in the first sentence differs, before enough that is the same."""
    if ours.nameless_opening != theirs.nameless_opening or len(ours.weights) < _RENAMED:
        return False
    return ours.nameless_opening is not None and [*ours.weights][1:] == [*theirs.weights][1:]


def _unmistakable(shared: int, ours: Sketch, theirs: Sketch) -> bool:
    same_edge = ours.opening == theirs.opening or ours.closing == theirs.closing
    return same_edge and shared >= _UNMISTAKABLE


def _alike(shared: int, ours: int, theirs: int, same_opening: bool) -> bool:
    """A prompt says what it is in its first sentence, so one that opens otherwise needs more."""
    if shared >= _LONG:
        return shared >= (0.5 if same_opening else 0.75) * min(ours, theirs)
    return 2 * shared >= (0.6 if same_opening else 0.8) * (ours + theirs)
