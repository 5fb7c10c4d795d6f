"""Whether a regular expression is linear, by counting the steps of a backtracking matcher.

`re` counts nothing, so this walks its parse tree the way it does. The texts are made from the
pattern itself: whatever leads to a repeat, then something that it takes, over and over.
"""

import itertools
from re import _compiler, _parser
from re import _constants as op

BOUND = 3
"""A bounded repeat costs a constant. It is cut to this, so that short texts show the growth."""
SHORT, LONG = 12, 36
MOST_STEPS = 50_000
_CHARACTERS = ' a1_\n.A-<"\\é'
_ONE = (op.LITERAL, op.NOT_LITERAL, op.ANY, op.IN)
_REPEATS = (op.MAX_REPEAT, op.MIN_REPEAT, op.POSSESSIVE_REPEAT)


class TooSlow(Exception):
    pass


class Matcher:
    """`how` is the method that the pattern is used with: match, fullmatch or finditer."""

    def __init__(self, pattern, flags=0, how="finditer", bound=BOUND):
        self._how, self._bound, self.steps = how, bound, 0
        source = pattern.decode("latin-1") if isinstance(pattern, bytes) else pattern
        self._tree = _parser.parse(source, flags)
        self._match = self._sequence(self._tree, self._tree.state.flags)

    def spans(self, text):
        self._text, self._groups, self.steps = text, {}, 0
        found, start = [], 0
        while start <= (len(text) if self._how == "finditer" else 0):
            ends = (e for e in self._match(start) if self._how != "fullmatch" or e == len(text))
            if (end := next(ends, None)) is not None:
                found.append((start, end))
            start = max(end or 0, start + 1)
        return found

    def slow_text(self):
        """A text whose steps grow faster than its length, if one is found."""
        for lead, pump in dict.fromkeys(self._pumps(self._tree, "")):
            short, long = (f"{lead}{pump * times}\0\n\0" for times in (SHORT, LONG))
            try:
                self.spans(short)
                if (few := self.steps) > SHORT**2 / 3:
                    self.spans(long)
            except TooSlow:
                return long
            if self.steps > 1.6 * few * LONG / SHORT:
                return long
        return None

    def _pumps(self, items, lead):
        for kind, value in items:
            for body in _bodies(kind, value):
                yield from self._pumps(body, lead)
            if kind in _REPEATS and value[1] == op.MAXREPEAT:
                alone = len(value[2]) == 1 and value[2][0][0] in _ONE
                for pump in self._taken(value[2][0]) if alone else [self._sample(value[2])]:
                    yield from ((lead, pump), ("", lead + pump), ("", lead + pump + "\n"))
            lead += self._sample([(kind, value)])

    def _sample(self, items):
        text = ""
        for kind, value in items:
            if kind in _ONE:
                text += self._taken((kind, value))[0]
            elif kind not in (op.ASSERT, op.ASSERT_NOT):
                times = min(value[0], self._bound) if kind in _REPEATS else 1
                text += "".join(map(self._sample, _bodies(kind, value)[:1])) * times
        return text

    def _taken(self, item):
        kind, value = item
        codes = [v[0] if k is op.RANGE else v for k, v in value] if kind is op.IN else [value]
        own = [chr(code) for code in codes if type(code) is int][:3]
        test = _leaf(item, self._tree.state.flags)
        return [each for each in dict.fromkeys([*own, *_CHARACTERS]) if test(each)] or ["?"]

    def _sequence(self, items, flags):
        """A function from a position to each position where the items could end."""
        nodes = [self._node(item, flags) for item in items]

        def match(at, index=0):
            if index == len(nodes):
                yield at
                return
            for end in nodes[index](at):
                self.steps += 1
                if self.steps > MOST_STEPS:
                    raise TooSlow
                yield from match(end, index + 1)

        return match

    def _node(self, item, flags):
        kind, value = item
        if kind in (*_ONE, op.AT):
            test = _leaf(item, flags)
            return lambda at: [found.end()] if (found := test(self._text, at)) else []
        if kind is op.GROUPREF:
            said = self._groups_text(value)
            return lambda at: [at + len(said())] if self._text.startswith(said(), at) else []
        if kind is op.SUBPATTERN:
            flags = (flags | value[1]) & ~value[2]
        bodies = [self._sequence(body, flags) for body in _bodies(kind, value)]
        if kind is op.SUBPATTERN:
            return lambda at: self._group(value[0], bodies[0], at)
        if kind is op.BRANCH:
            return lambda at: (end for body in bodies for end in body(at))
        if kind is op.ATOMIC_GROUP:
            return lambda at: itertools.islice(bodies[0](at), 1)
        if kind in (op.ASSERT, op.ASSERT_NOT):
            back = value[1].getwidth()[0] if value[0] < 0 else 0

            def holds(at):
                return at >= back and next(bodies[0](at - back), None) is not None

            return lambda at: [at] if holds(at) == (kind is op.ASSERT) else []
        least, most = (n if n == op.MAXREPEAT else min(n, self._bound) for n in value[:2])
        ways = 1 if kind is op.POSSESSIVE_REPEAT else None
        lazy = kind is op.MIN_REPEAT
        return lambda at: itertools.islice(self._repeat(bodies[0], at, least, most, lazy), ways)

    def _repeat(self, body, at, least, most, lazy):
        if lazy and least <= 0:
            yield at
        for end in body(at) if most else ():
            if end > at or least > 0:
                yield from self._repeat(body, end, least - 1, most - 1, lazy)
        if not lazy and least <= 0:
            yield at

    def _group(self, number, body, at):
        for end in body(at):
            self._groups[number] = self._text[at:end]
            yield end

    def _groups_text(self, number):
        return lambda: self._groups.get(number, "\0")


def _leaf(item, flags):
    """One character or anchor, which `re` itself tests."""
    state = _parser.State()
    state.flags = flags
    return _compiler.compile(_parser.SubPattern(state, [item])).match


def _bodies(kind, value):
    if kind is op.BRANCH:
        return value[1]
    if kind is op.ATOMIC_GROUP:
        return [value]
    return [value[-1]] if kind in (*_REPEATS, op.SUBPATTERN, op.ASSERT, op.ASSERT_NOT) else []
