import random
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.routes.discovery import (
    FAMILY,
    FREE_ROUTES,
    RECURRENCES,
    UNSORTED,
    Catalog,
    consolidate,
)
from policies.routes.sketches import FOUNDED_NAME, UNPROMPTED, Sketcher, sketch
from policies.routes.templates import Template
from tests.harness.prompts import BANK, CLINIC, filled, prose


def routes(prompts, catalog=None):
    catalog, sketcher = catalog or Catalog(), Sketcher()
    return [catalog.place(sketcher(prompt))[0] for prompt in prompts]


@pytest.mark.parametrize(
    "pair",
    [
        ("You are a helpful assistant.", "You are a SQL expert."),
        ("You are a Python expert.", "You are a Java expert."),
        ("You are a poet. Today is 2026-01-02.", "You are a lawyer. Today is 2026-01-02."),
        ("You are a helpful assistant. Write SQL.", "You are a helpful assistant. Write poems."),
        ("You are a helpful assistant.", f"You are a helpful assistant. {BANK}"),
        (f"You are a helpful assistant. {CLINIC}", f"You are a helpful assistant. {BANK}"),
        ("Translate the text into French.", "Summarize the text in French."),
        ("You are a poet. Answer briefly.", "You are a lawyer. Answer briefly."),
        ("你是银行客服。", "你是翻译助手。"),
        ("", "You are a helpful assistant."),
    ],
)
def test_different_applications_stay_apart(pair):
    assert len(set(routes(pair))) == 2


@pytest.mark.parametrize(
    ("layout", "values"),
    [
        ("You are a helpful assistant. Today is {}.", ["2026-01-02", "Friday, May 8, 2026"]),
        ("You work on {}.", ["Monday, March 2, 2026", "Friday, May 8, 2026"]),
        ("You are talking to {}.", ["Alice", "Bob van Dam"]),
        (
            "You answer customers' questions for a family bicycle repair shop in {}. Be brief. "
            "Be polite. Never guess. Give prices in pounds.",
            ["Leeds", "York", "Newcastle"],
        ),
        ("Help the user with order {}.", ["A-1042", "77731"]),
        ("You are a tutor. User: {}", ["alice_w", "bob@example.com"]),
        ("You are a shop assistant. Answer in one word.{}", ["", " Be polite."]),
        ("Answer from the context.\nContext: {}", [BANK, CLINIC]),
        ("<documents>{}</documents> Answer the question.", [BANK, CLINIC]),
        ("Answer the question.\n\n## Search results\n{}", [BANK, CLINIC]),
        ("你是银行的客服助手，只回答账户相关的问题。用户是{}。", ["张三", "李四"]),
    ],
)
def test_prompts_that_differ_in_a_variable_part_join(layout, values):
    assert len(set(routes(layout.format(value) for value in values))) == 1


def test_replicas_name_a_route_alike_and_keep_users_out_of_the_name():
    names = {routes([prompt])[0] for prompt, _ in filled(BANK, 20)}
    [name] = names
    assert re.fullmatch("helping-support-agent-[0-9a-f]{6}", name)


def test_a_prompt_keeps_its_route_through_edits_that_add_up_to_a_rewrite():
    founders = {sketch(BANK).name: sketch(BANK)}
    lines, replacements = BANK.split("\n"), prose(random.Random(0), 5).split(".")
    for index in range(len(lines) - 1):
        template = Template.literal("\n".join(lines))
        catalog = consolidate(founders, [(sketch(BANK).name, template)], Sketcher())
        lines[-1 - index] = replacements[index].strip() + "."
        assert catalog.find(sketch("\n".join(lines))) in founders
    assert Catalog(founders.items()).find(sketch("\n".join(lines))) is None


def test_of_two_names_for_one_application_the_older_stays():
    first, second, other = sketch(BANK), sketch(BANK + " Be kind."), sketch(CLINIC)
    catalog = consolidate({each.name: each for each in (first, second, other)}, [], Sketcher())
    assert [route for route, _ in catalog.entries] == [first.name, other.name]
    assert catalog.find(second) == first.name


def test_unlabelled_text_after_one_opening_gathers_in_one_route():
    rng = random.Random(0)
    opening = "Answer the question with the help of what follows, and nothing else."
    found = routes(f"{opening}\n{prose(rng, 20)}" for _ in range(50))
    assert len(set(found[FAMILY:])) == 1


def test_applications_that_retrieve_are_told_apart_by_how_they_open():
    rng, roles = random.Random(0), ["banker", "florist"] * 30 + ["plumber"] * 30
    prompts = (f"You are a {role}. Answer from what follows.\n{prose(rng, 20)}" for role in roles)
    pairs = Counter(zip(roles, routes(prompts), strict=True))
    busiest = dict(pairs.most_common(3))
    assert min(busiest.values()) >= 28
    assert len({route for _, route in busiest}) == 3


def test_endless_unique_prompts_neither_grow_nor_crowd_out_an_application():
    rng, catalog = random.Random(0), Catalog()
    found = routes((prose(rng, 1) for _ in range(3000)), catalog)
    assert len(catalog.entries) == FREE_ROUTES
    assert found[-1] == UNSORTED
    assert routes([BANK] * RECURRENCES, catalog)[-1] == sketch(BANK).name


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(st.characters(), max_size=80))
def test_any_prompt_has_a_name_that_a_header_can_carry(prompt):
    first, again = routes([prompt, prompt])
    assert first == again
    assert re.fullmatch(FOUNDED_NAME, first) or (first == UNPROMPTED and not prompt.strip())
