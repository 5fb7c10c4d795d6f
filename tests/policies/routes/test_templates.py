import random
import re
from itertools import cycle, islice

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.routes.templates import SETTLED, Template, fill, revise
from tests.harness.prompts import BANK, CLINIC, NAMES, filled

quick = settings(max_examples=150, derandomize=True, deadline=None)


def prompts(fixed, count, seed=0):
    return [prompt for prompt, _ in filled(fixed, count, seed)]


def greeted(layout, count=30):
    return [layout.format(name) for name in islice(cycle(NAMES), count)]


def follow(template, history, arriving, window=60):
    """Every template that a learner would hold, were it to look after each request."""
    seen = [template]
    for prompt in arriving:
        history = [*history, prompt][-window:]
        if (template := revise(template, history)) != seen[-1]:
            seen.append(template)
    return seen


def test_dates_names_and_retrieved_text_become_placeholders():
    template = revise(None, prompts(BANK, 40))
    expected = "Today is {{date_1}}. You are helping {{value_1}}.\n" + BANK + "\n\nContext:\n"
    assert template.text == expected + "{{text_1}}"
    for prompt, parts in filled(BANK, 100, seed=1):
        values = template.match(prompt)
        assert tuple(values.values()) == parts
        assert fill(template.text, values) == prompt


def test_an_id_or_an_address_is_one_value():
    layout = "The order is ORD-{}, and the customer is {}@mail.example."
    template = revise(None, [layout.format(n, name) for n, name in enumerate(["al", "bo", "cy"])])
    assert template.text == "The order is {{value_1}}, and the customer is {{value_2}}."


def test_a_constant_prompt_is_literal():
    assert revise(None, [BANK] * 3) == Template.literal(BANK)
    assert Template.literal(BANK).match(BANK) == {}
    assert Template.literal(BANK).match(BANK + " ") is None


@pytest.mark.parametrize(
    ("today", "tomorrow"),
    [
        ("2026-12-31", "2027-01-01"),
        ("2026-12-31T23:59:59Z", "2027-01-01T00:00:07Z"),
        ("Thursday, December 31, 2026", "Friday, January 1, 2027"),
        ("31 Dec 2026 at 11:59 PM", "1 Jan 2027 at 12:00 AM"),
        ("12/31/2026", "1/1/2027"),
    ],
)
def test_midnight_is_not_an_edit(today, tomorrow):
    template = revise(None, [f"{BANK} It is {today}."] * 20)
    assert template.match(f"{BANK} It is {tomorrow}.") == {"date_1": tomorrow}


@pytest.mark.parametrize(
    "edited",
    [BANK.replace("5000", "9000"), BANK + "\nBe brief.", BANK.partition("\n")[2], CLINIC],
    ids=["number", "added", "removed", "rewritten"],
)
def test_an_edit_changes_the_fixed_text_and_then_settles(edited):
    before = prompts(BANK, 60)
    *_, last = seen = follow(revise(None, before), before, prompts(edited, 70, seed=1))
    assert edited in last.parts[2]
    assert len(seen) <= 3
    assert last.placeholders == seen[0].placeholders
    assert last.version != seen[0].version


@pytest.mark.parametrize("rule", [" Always be brief.", "\nAlways be brief."])
def test_a_rule_added_beside_a_name_is_an_edit(rule):
    template = revise(None, greeted("You are helping {}."))
    after = revise(template, greeted("You are helping {}." + rule))
    assert after.text == "You are helping {{value_1}}." + rule


def test_a_rule_added_after_retrieved_text_is_an_edit():
    before = prompts(BANK, 40)
    after = [f"{prompt}\nQuote your sources." for prompt in prompts(BANK, 20, seed=1)]
    assert revise(revise(None, before), before + after).text.endswith("\nQuote your sources.")


def test_users_who_take_turns_are_a_variable_part():
    sessions = [f"{BANK}\nCustomer: {name}" for name in NAMES[:3] for _ in range(12)]
    assert revise(None, sessions).text == BANK + "\nCustomer: {{value_1}}"


def test_strays_change_nothing():
    usual = prompts(BANK, 200)
    template = revise(None, usual)
    for position in (0, 100, 198):
        window = [*usual[:position], CLINIC, "Testing.", *usual[position + 2 :]]
        assert revise(template, window) == template


def test_a_stray_does_not_erase_a_template_that_is_widened():
    window = greeted(BANK + "\nCustomer: {}", 50)
    window[20] = "Testing."
    assert revise(Template.literal(window[0]), window).text == BANK + "\nCustomer: {{value_1}}"


def test_a_finished_rolling_deploy_is_an_edit():
    new = BANK.replace("Never", "Do not")
    window = [BANK] * 20 + [new, BANK] * 10 + [new] * SETTLED
    template = revise(Template.literal(BANK), window)
    assert template == Template.literal(new)
    assert revise(template, window) == template


def test_a_prompts_own_braces_are_not_placeholders():
    template = revise(None, greeted("Leave {{{{value_1}}}} as it is. The customer: {}"))
    prompt = "Leave {{value_1}} as it is. The customer: {{value_2}} \\1"
    assert template.placeholders == ("value_2",)
    assert fill(template.text, template.match(prompt)) == prompt


def test_a_template_survives_encoding():
    template = revise(None, prompts(BANK, 10))
    assert msgspec.json.decode(msgspec.json.encode(template), type=Template) == template


@quick
@given(st.lists(st.text("ab", max_size=3), min_size=1, max_size=4), st.text("ab", max_size=10))
def test_matching_agrees_with_a_regular_expression(parts, prompt):
    template = Template(tuple(parts), tuple(f"text_{n}" for n in range(1, len(parts))))
    values = template.match(prompt)
    assert (values is not None) == bool(re.fullmatch(".*".join(parts), prompt))
    assert values is None or fill(template.text, values) == prompt


PIECES = ["Rules follow", " ", ". ", "\n", "name:", "Bo", "2026-01-02", "7", "{{text_1}}", "\ufdd0"]


@quick
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), min_size=1, max_size=9))
def test_any_prompts_give_a_template_that_loses_nothing(window):
    template = revise(None, window)
    matches = [(prompt, template.match(prompt)) for prompt in window]
    assert any(values is not None for _, values in matches)
    assert all(v is None or fill(template.text, v) == prompt for prompt, v in matches)


def test_a_phrase_that_every_retrieved_text_holds_is_not_fixed():
    rng = random.Random(0)

    def sentence():
        return " ".join(rng.randbytes(4).hex() for _ in range(4))

    found = [f"{sentence()}. {sentence()} how many {sentence()}? {sentence()}" for _ in range(20)]
    template = revise(None, [f"Use this context:\n{text}" for text in found])
    assert template.text == "Use this context:\n{{text_1}}"


@pytest.mark.parametrize(
    ("today", "tomorrow"),
    [
        ("Today is Friday the 25th.", "Today is Saturday the 26th."),
        ("Heute ist Freitag, 25. Dezember 2026.", "Heute ist Samstag, 26. Dezember 2026."),
        ("Stand: 31.12.2026.", "Stand: 1.1.2027."),
        ("今天是2026年12月25日，星期五。", "今天是2026年12月26日，星期六。"),
    ],
)
def test_midnight_is_no_edit(today, tomorrow):
    before, after = (f"You help a bank's customers. {date} Be kind." for date in (today, tomorrow))
    template = revise(None, [before] * 50)
    assert template.match(after) is not None
    assert revise(template, [before] * 50 + [after] * 50) == template


def test_any_count_of_tagged_documents_fits_one_template():
    def prompt(count):
        blocks = (f'<doc id="{n}">Passage {count * 7 + n} of many.</doc>' for n in range(count))
        return "You answer from these.\n" + "\n".join(blocks) + "\nCite what you use."

    template = revise(None, [prompt(2 + n % 3) for n in range(60)])
    assert all(template.match(prompt(count)) is not None for count in (1, 2, 5, 9))
