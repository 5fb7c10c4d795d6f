import pytest

from policies.budgetapo import Trial
from policies.variants import rules
from policies.variants.evidence import chosen
from policies.variants.nearest import ExampleSet


def test_a_child_keeps_its_parents_rules_and_may_drop_one():
    [child] = rules.draft("- One.\n- Two.", "DROP 1\n- Three.").readings
    assert child == "- Two.\n- Three."


def test_joining_adds_only_what_is_new():
    assert rules.joined("- One.\n- Two.", "- two\n- Three.") == "- One.\n- Two.\n- Three."


def test_the_latest_rules_make_room_for_new_ones():
    text = "- One.\n- Two.\n- New.\n- End."
    assert rules.fitted(text, 21, ["- New."]) == "- One.\n- New.\n- End."


@pytest.mark.parametrize(
    ("new", "restates"),
    [
        ("- If the customer asks about lost cards, the label is lost_card.", True),
        ("- When the customer asks about a lost card, the label is lost_card.", True),
        ("- If the customer asks about a stolen card, the label is lost_card.", False),
        ("- If the customer asks about a lost card, the label is theft.", False),
    ],
)
def test_a_rule_in_nearly_the_same_words_replaces_the_old_unless_cases_taught_it(new, restates):
    old = "- If the customer asks about a lost card, the label is lost_card."
    [child] = rules.draft(old, new, ["theft"], "My card was stolen").readings
    assert rules.of(child) == ([new] if restates else [old, new])


def test_evidence_is_varied_and_has_a_few_successes():
    failures = [Trial(0, f"Query {n}", "No", reference="same") for n in range(30)]
    rare = Trial(0, "Another", "No", reference="rare")
    shown = chosen([*failures, rare, *(Trial(1, f"Fine {n}", "Yes") for n in range(9))])
    assert rare in shown
    assert [each.outcome for each in shown] == [0] * 6 + [1] * 2


def test_only_failures_with_a_stated_cause_are_evidence():
    middling = [Trial(0.6, f"Query {n}", "Fine", ("could be warmer",)) for n in range(20)]
    unexplained, wrong = Trial(0, "Why?", "Hm"), Trial(0.1, "When?", "No", ("no date",))
    assert chosen(middling) == []
    assert chosen([*middling, unexplained]) == [unexplained]
    assert chosen([*middling, unexplained, wrong]) == [wrong]


def test_the_nearest_example_comes_last_and_a_querys_own_can_be_left_out():
    queries = ["my card is lost", "my card was stolen", "what is the exchange rate"]
    examples = ExampleSet(queries, queries)
    assert examples.nearest("My card is lost!")[-2:] == [1, 0]
    assert 0 not in examples.nearest("My card is lost!", own=False)


def test_the_form_of_a_reply_stays_last_as_rules_accumulate():
    [child] = rules.draft("- One.\n- Be brief.", "- Two.\n- Be brief.").readings
    assert child == "- One.\n- Two.\n- Be brief."


def test_a_list_that_adds_nothing_reorders_nothing():
    assert rules.draft("- One.\n- Two.", "- Two.\n- One.").readings == []
