from policies.budgetapo import Trial
from policies.variants import rules
from policies.variants.evidence import chosen
from policies.variants.nearest import ExampleSet


def test_a_child_keeps_its_parents_rules_and_may_drop_one():
    [child] = rules.draft("- One.\n- Two.", "DROP 1\n- Three.").readings
    assert child == "- Two.\n- Three."


def test_joining_adds_only_what_is_new():
    assert rules.joined("- One.\n- Two.", "- two\n- Three.") == "- One.\n- Two.\n- Three."


def test_the_rules_that_earned_least_make_room():
    earned = {"- One.": 0.3, "- Two.": 0.0}
    assert rules.fitted("- One.\n- Two.\n- New.", 14, earned, ["- New."]) == "- One.\n- New."


def test_evidence_is_varied_and_has_a_few_successes():
    failures = [Trial(0, f"Query {n}", "No", reference="same") for n in range(30)]
    rare = Trial(0, "Another", "No", reference="rare")
    shown = chosen([*failures, rare, *(Trial(1, f"Fine {n}", "Yes") for n in range(9))])
    assert rare in shown
    assert [each.outcome for each in shown] == [0] * 6 + [1] * 2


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
