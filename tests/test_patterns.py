"""No text can make one of our regular expressions take more than linear time."""

import ast
import re
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from random import Random

import pytest

from tests.gateway.proxy.rig import Rig, Script, messages
from tests.harness.backtracking import Matcher

ROOT = Path(__file__).parents[1]
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text()
    for package in ("gateway", "policies", "reward")
    for path in sorted((ROOT / package).rglob("*.py"))
}
EVERYTHING = "\n".join(SOURCES.values())
ANCHORED = ("match", "fullmatch")


def patterns(module):
    """Each compiled pattern of a module and each literal one, with the way that it is used."""
    for name, value in vars(import_module(module)).items():
        if re.search(rf"^{name}\b", SOURCES[module], re.MULTILINE):
            for found in compiled(value):
                users = SOURCES[module] if name.startswith("_") else EVERYTHING
                uses = set(re.findall(rf"\b{name}\.(\w+)", users))
                how = min(uses) if uses and uses <= set(ANCHORED) else "finditer"
                yield found.pattern, found.flags, how
    for node in ast.walk(ast.parse(SOURCES[module])):
        match node:
            case ast.Call(ast.Attribute(ast.Name("re"), how), [ast.Constant(pattern), *_]):
                if how != "compile":
                    yield pattern, 0, how if how in ANCHORED else "finditer"


def compiled(value):
    if isinstance(value, tuple | list):
        return [found for each in value for found in compiled(each)]
    return [value] if isinstance(value, re.Pattern) else []


def test_every_pattern_is_linear(request):
    request.addfinalizer(partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(5000)  # The matcher goes a level deeper for each character.
    modules = [name for name, source in SOURCES.items() if "\nimport re\n" in source]
    found = [(module, *each) for module in modules for each in patterns(module)]
    assert len(found) > 100
    slow = [(*each[:2], text) for each in found if (text := Matcher(*each[1:]).slow_text())]
    assert not slow, "\n".join(map(repr, slow))


@pytest.mark.parametrize(
    "pattern", [r"\s*x", r"<a>.*?</a>", r"^[# ]*(?:\w+[ _]){0,3}text", r"\w+@", r"(?:a|aa)+b$"]
)
def test_the_count_finds_a_slow_pattern(pattern):
    assert Matcher(pattern).slow_text()


def test_the_counting_matcher_finds_what_re_finds():
    rng = Random(0)
    for pattern in (r"(?<![a ])b+?(?=\s|$)", r"(?m)^(a|ab)\1*+ ?b{2,3}", r"(?i:A)(?>b*)\b|\n+"):
        matcher = Matcher(pattern)
        for text in ("".join(rng.choices("aabb \n", k=30)) for _ in range(100)):
            assert matcher.spans(text) == [each.span() for each in re.finditer(pattern, text)]


def test_a_pasted_form_and_an_operators_slow_pattern_stall_nobody(store, tmp_path, caplog):
    """Either would take hours, were it not linear or cut short."""
    slow = {"slow": {"match": "(a|aa)+$"}}
    with Script() as script, Rig(tmp_path, store, script.url, routes=slow) as rig:
        assert rig.chat(messages=messages(f"Name:\n{'_' * 5000}\nThanks")).is_success
        assert rig.chat(messages=messages(system="a" * 80 + "!")).is_success
    assert "routes.slow.match took too long" in caplog.text
