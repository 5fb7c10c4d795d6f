import random

import pytest

from policies.routes import drafts
from policies.routes.templates import Template, fill

SHOP = Template(
    ("You help a lamp shop. Today is ", ". The customer is ", ". Be kind.\nNotes:\n", "\nEnd."),
    ("date_1", "value_1", "text_1"),
)
DAY = {"date_1": "2026-03-04", "value_1": "Ada King", "text_1": "Lamps are red. Shades are blue."}
LOGGED = [fill(SHOP.text, DAY)]
EDITS = [
    SHOP.text.replace("Be kind.", "Be brief."),
    SHOP.text.replace("End.", "Say goodbye."),
    SHOP.text.replace("The customer is", "You are speaking with"),
    SHOP.text.replace("Today is", "The date:"),
    SHOP.text.replace("{{text_1}}", "{{text_1}} Never guess."),
    SHOP.text.replace(" Today is {{date_1}}.", ""),
]


@pytest.mark.parametrize("edited", EDITS)
def test_a_draft_reads_the_same_with_placeholders_or_one_requests_values(edited):
    for draft in (edited, fill(edited, DAY) + "\n"):
        assert drafts.read(draft, SHOP, LOGGED) == edited
        assert drafts.is_copy(draft, SHOP)


@pytest.mark.parametrize(
    "values",
    [
        DAY | {"date_1": "Monday, 5 May 2031", "value_1": "Bo"},
        {"date_1": "{today}", "value_1": "{{ user.name }}", "text_1": "${notes}"},
    ],
)
def test_a_new_value_or_a_blank_of_the_source_code_is_found_by_its_place(values):
    assert drafts.read(fill(EDITS[0], values), SHOP, LOGGED) == EDITS[0]


@pytest.mark.parametrize("named", DAY)
@pytest.mark.parametrize("edited", EDITS[:5])
def test_naming_one_part_leaves_no_requests_value_in_the_others(edited, named):
    assert drafts.read(fill(edited, DAY | {named: f"{{{{{named}}}}}"}), SHOP, LOGGED) == edited


def test_a_draft_that_names_a_part_may_drop_or_fix_the_others():
    draft = "The sale ends on 2031-01-01. The customer is anyone. Be kind.\nNotes:\n{{text_1}}"
    assert drafts.read(draft, SHOP, LOGGED) == draft


@pytest.mark.parametrize(
    ("draft", "reason"),
    [
        (" \n", "is empty"),
        (fill(SHOP.text, DAY | {"text_1": "Unknown. Never guess."}), "write {{text_1}}"),
        (fill(EDITS[2], DAY | {"value_1": "Bo"}), 'after ". The customer is"'),
        (LOGGED[0] + " Greet Ada King.", "'Ada King' more than once"),
        (SHOP.text + " {{city}}", "holds {{city}}"),
    ],
)
def test_a_draft_that_could_be_misread_is_refused_with_the_reason(draft, reason):
    with pytest.raises(drafts.Unreadable) as refusal:
        drafts.read(draft, SHOP, LOGGED)
    assert reason in str(refusal.value)


@pytest.mark.parametrize("seed", range(30))
def test_a_draft_that_is_read_gives_its_own_text_back_and_keeps_no_value(seed):
    rng, words = random.Random(seed), SHOP.text.split(" ")
    for _ in range(3):
        words.insert(rng.randrange(len(words)), rng.choice(["Please", "now.", "always"]))
    pasted = fill(" ".join(words), DAY)
    try:
        text = drafts.read(pasted, SHOP, LOGGED)
    except drafts.Unreadable:
        return
    assert fill(text, DAY) == pasted
    assert not any(value in text for value in DAY.values())


def test_a_rule_is_no_copy_of_the_prompt():
    for rule in ("Be kind.", "If the customer is angry, say that you help a lot."):
        assert not drafts.is_copy(rule, SHOP)
    assert not drafts.is_copy(
        "Always help shoppers in French.", Template.literal("You help shoppers.")
    )


def test_a_draft_is_known_again_once_it_is_shipped():
    edited = Template(("Be brief. Today is ", ". Help ", ".\n"), ("date_1", "value_7"))
    assert drafts.is_shipped("Be brief. Today is {{date_1}}. Help {{value_1}}.", edited)
    assert not drafts.is_shipped("Be calm. Today is {{date_1}}. Help {{value_1}}.", edited)
